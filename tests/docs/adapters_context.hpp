#pragma once

#include "context.hpp"

#include <allsync/adapt/dlpack.hpp>
#include <allsync/adapt/eigen.hpp>
#include <allsync/adapt/mdspan.hpp>

extern Eigen::MatrixXf matrix;
extern DLManagedTensor* managed;
