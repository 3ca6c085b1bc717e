#pragma once

#include "dataset.hpp"

#include <array>
#include <cmath>
#include <cstddef>
#include <random>
#include <span>
#include <vector>

namespace digits {

struct task_spec {
  const char* name;
  const char* family; ///< Tasks of one family share a neck.
  int classes;
  int (*label_of)(int digit);
};

inline constexpr std::array<task_spec, 3> tasks{{
    {"digit", "ten-way", 10, [](int digit) { return digit; }},
    {"parity", "two-way", 2, [](int digit) { return digit % 2; }},
    {"5 or more", "two-way", 2, [](int digit) { return digit >= 5 ? 1 : 0; }},
}};

inline const task_spec& task_of(int rank) { return tasks[static_cast<std::size_t>(rank) % tasks.size()]; }

inline constexpr int backbone_width = 96;
inline constexpr int neck_width = 48;
inline constexpr int batch_size = 32;

/// Rows of pixels, and one task's label for each.
struct batch {
  std::vector<float> inputs;
  std::vector<int> labels;

  void add(const image& sample, const task_spec& task) {
    inputs.insert(inputs.end(), sample.shades.begin(), sample.shades.end());
    labels.push_back(task.label_of(sample.digit));
  }
};

inline batch draw_batch(const dataset& data, const task_spec& task, std::mt19937& random) {
  batch drawn;
  for (int row = 0; row < batch_size; ++row) {
    drawn.add(data.training[random() % data.training.size()], task);
  }
  return drawn;
}

/// What `rank` trains on in one step. It depends on nothing else, so a run can be repeated.
inline batch draw_batch(const dataset& data, int rank, int step) {
  std::seed_seq seed{rank, step};
  std::mt19937 random(seed);
  return draw_batch(data, task_of(rank), random);
}

inline batch held_out_batch(const dataset& data, const task_spec& task) {
  batch all;
  for (const image& sample : data.held_out) {
    all.add(sample, task);
  }
  return all;
}

/// A layer's first weights, in rows of `inputs` weights and a bias. Each rank draws others, until they are broadcast.
inline std::vector<float> first_weights(int inputs, int outputs, int rank) {
  std::seed_seq seed{inputs, outputs, rank};
  std::mt19937 random(seed);
  const float bound = std::sqrt(3.0F / static_cast<float>(inputs));
  std::vector<float> weights(static_cast<std::size_t>(outputs) * (inputs + 1));
  for (float& weight : weights) {
    weight = bound * (static_cast<float>(random() % 2001) / 1000 - 1);
  }
  return weights;
}

} // namespace digits
