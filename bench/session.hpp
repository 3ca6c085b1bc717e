#pragma once

#include "options.hpp"
#include "race.hpp"
#include "report.hpp"

#include <allsync/mpi.hpp>

#include <cstddef>
#include <string>

namespace bench {

/// What the benchmarks beside MPI share.
struct session {
  as::mpi::communicator world;
  report results;
  as::seconds budget; ///< For each row.
  options chosen;
};

// These add rows.
void time_allreduce(session& current, std::size_t bytes);
void time_broadcast(session& current, std::size_t bytes);
void time_direct_allreduce(session& current, std::size_t bytes);
void time_direct_broadcast(session& current, std::size_t bytes);
void time_gradients(session& current, const std::string& model);
void time_step(session& current, const std::string& model);
void time_optimizers(session& current, const std::string& model);
void time_sparse(session& current, std::size_t bytes);
void time_set_up(session& current);
void time_sweep(session& current, std::size_t bytes);
void time_threads(session& current, std::size_t bytes);
void time_network(session& current, std::size_t bytes);

// These print their own lines.
void count_link_bytes(session& current, std::size_t bytes);
void time_overlap(session& current, const std::string& model);
void count_messages(session& current);
void time_commit(session& current);

} // namespace bench
