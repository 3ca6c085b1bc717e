#pragma once

#include "model_file.hpp"

#include <allsync/mpi.hpp>

#include <cstdint>
#include <span>
#include <vector>

namespace bench {

namespace as = allsync;

using tensors = std::vector<std::span<float>>;

enum class memory : std::uint8_t { library, ordinary };

struct timed_model {
  timed_model(const as::host::communicator& world, const std::vector<parameter_spec>& parameters, memory kind,
              const as::model_options& options = {})
      : model(as::topology(world), options) {
    std::vector<as::library_tensor<float, float, as::host::communicator>> handles;
    for (const auto& [name, size] : parameters) {
      if (kind == memory::library) {
        handles.push_back(as::parameter<as::global, float>(model, name, {size}));
      } else { // one allocation for each tensor, as a framework would make
        weights.emplace_back(storage.emplace_back(size));
        model.parameter(name, as::shared<as::global>(weights.back()),
                        gradients.emplace_back(storage.emplace_back(size)));
      }
    }
    model.commit();
    for (const auto& handle : handles) {
      weights.emplace_back(handle.value().data(), handle.value().size());
      gradients.emplace_back(handle.gradient().data(), handle.gradient().size());
    }
  }

  as::model<as::topology<as::host::communicator>> model;
  std::vector<std::vector<float>> storage;
  tensors weights;
  tensors gradients;
};

} // namespace bench
