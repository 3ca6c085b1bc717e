#pragma once

#include "layer.hpp"
#include "tasks.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

namespace digits {

/// Where a network runs. The GPU example has another.
struct cpu {
  template <class T>
  using buffer = std::vector<T>;

  template <class T>
  static void copy(const T* from, std::size_t count, T* to) {
    std::copy_n(from, count, to);
  }

  template <class Work>
  static void for_each(int count, Work work) {
    for (int at = 0; at < count; ++at) {
      work(at);
    }
  }
};

/// Backbone, neck and head, with weights that live elsewhere.
template <class Processor, class Weight = float>
class network {
public:
  static constexpr int most_rows = 512;

  network(Processor processor, const std::array<layer<Weight>, 3>& layers)
      : processor_(processor), layers_(layers), inputs_(std::size_t{most_rows} * pixels), labels_(most_rows),
        scores_(most_rows) {
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      const auto size = static_cast<std::size_t>(most_rows) * layers_[i].outputs;
      layers_[i].out = activations_.emplace_back(size).data();
      layers_[i].out_gradients = activations_.emplace_back(size).data();
      layers_[i].in = i == 0 ? inputs_.data() : layers_[i - 1].out;
      layers_[i].in_gradients = i == 0 ? nullptr : layers_[i - 1].out_gradients;
    }
  }

  void set_first_weights(int rank) {
    for (const layer<Weight>& l : layers_) {
      const std::vector<float> drawn = first_weights(l.inputs, l.outputs, rank);
      processor_.copy(std::vector<Weight>(drawn.begin(), drawn.end()).data(), drawn.size(), l.weights);
    }
  }

  void forward_pass(const batch& rows) {
    processor_.copy(rows.inputs.data(), rows.inputs.size(), inputs_.data());
    processor_.copy(rows.labels.data(), rows.labels.size(), labels_.data());
    for (layer<Weight>& l : layers_) {
      l.rows = static_cast<int>(rows.labels.size());
      processor_.for_each(l.rows * l.outputs, forward<Weight>{l});
    }
    processor_.for_each(layers_.back().rows, cross_entropy<Weight>{layers_.back(), labels_.data(), scores_.data()});
  }

  void backward_pass() {
    for (auto l = layers_.rbegin(); l != layers_.rend(); ++l) {
      processor_.for_each(l->weight_count(), backward_to_weights<Weight>{*l});
      if (l->in_gradients != nullptr) {
        processor_.for_each(l->rows * l->inputs, backward_to_inputs<Weight>{*l});
      }
    }
  }

  /// The mean loss and the accuracy of the last forward pass.
  score mean_score() const {
    std::vector<score> rows(layers_.back().rows);
    processor_.copy(scores_.data(), rows.size(), rows.data());
    score total{};
    for (const score& row : rows) {
      total = {total.loss + row.loss, total.is_right + row.is_right};
    }
    return {total.loss / static_cast<float>(rows.size()), total.is_right / static_cast<float>(rows.size())};
  }

  /// All weights, layer after layer.
  std::vector<Weight> weights() const {
    std::vector<Weight> all;
    for (const layer<Weight>& l : layers_) {
      all.resize(all.size() + l.weight_count());
      processor_.copy(l.weights, l.weight_count(), all.data() + all.size() - l.weight_count());
    }
    return all;
  }

private:
  template <class T>
  using buffer = typename Processor::template buffer<T>;

  Processor processor_;
  std::array<layer<Weight>, 3> layers_;
  buffer<float> inputs_;
  buffer<int> labels_;
  buffer<score> scores_;
  std::vector<buffer<float>> activations_;
};

} // namespace digits
