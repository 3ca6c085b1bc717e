#pragma once

// Data parallelism for libtorch modules on the CPU. torch_cuda.hpp adds GPUs.

#include <allsync/adapt/torch/data_parallel.hpp>
#include <allsync/adapt/torch/module_optimizer.hpp>
#include <allsync/adapt/torch/tensor.hpp>
#include <allsync/allsync.hpp>
