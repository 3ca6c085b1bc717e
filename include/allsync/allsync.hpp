#pragma once

#if __cplusplus < 202002L
#error "allsync needs C++20: compile with -std=c++20"
#endif

// The core and the threads engine. They need only the standard library.

#include <allsync/collective/allgather.hpp>
#include <allsync/collective/allocate.hpp>
#include <allsync/collective/allreduce.hpp>
#include <allsync/collective/barrier.hpp>
#include <allsync/collective/broadcast.hpp>
#include <allsync/collective/gather.hpp>
#include <allsync/collective/mistakes.hpp>
#include <allsync/collective/nonblocking.hpp>
#include <allsync/collective/reduce.hpp>
#include <allsync/collective/reduce_scatter.hpp>
#include <allsync/engine/threads/run.hpp>
#include <allsync/scope/device_scope.hpp>
#include <allsync/scope/name_scope.hpp>
#include <allsync/scope/selectors.hpp>
#include <allsync/scope/topology.hpp>
#include <allsync/train/library_tensor.hpp>
#include <allsync/train/model.hpp>
#include <allsync/train/optim/adam.hpp>
#include <allsync/train/optim/optimizer.hpp>
#include <allsync/train/optim/rmsprop.hpp>
#include <allsync/train/optim/schedules.hpp>
#include <allsync/train/optim/sgd.hpp>
#include <allsync/train/optim/stages.hpp>
#include <allsync/train/sparse_parameter.hpp>
#include <allsync/train/task_weights.hpp>
