#pragma once

#include "context.hpp"

#include <allsync/adapt/boost_probe.hpp>
#include <allsync/checkpoint.hpp>
#include <allsync/hdf5.hpp>
#include <allsync/layout.hpp>
#include <allsync/nccl.hpp>
#include <allsync/probe.hpp>

namespace optimizers_page {
extern as::mpi::communicator::stream_type stream;
} // namespace optimizers_page

namespace gpus_page {
extern cudaStream_t stream;
extern ncclComm_t comm;
} // namespace gpus_page

namespace probes_page {
struct prediction_type {
  void serialize(auto& archive, unsigned /*version*/) { archive& score; }
  double score;
};
extern prediction_type prediction;
extern as::probes probes;
extern as::probe_report report;
} // namespace probes_page
