#pragma once

#include <allsync/tensor/host_device.hpp>

#include <cmath>

// The network's arithmetic, one output at a time, so that a CPU loop and a GPU kernel can both run it.
namespace digits {

/// A fully connected layer over a batch. Each row of `weights` has one weight for each input, and then a bias.
template <class Weight = float>
struct layer {
  int inputs;
  int outputs;
  bool has_relu;
  Weight* weights;
  float* weight_gradients;
  int rows = 0;
  const float* in = nullptr;
  float* out = nullptr;
  float* in_gradients = nullptr;
  float* out_gradients = nullptr;

  ALLSYNC_HOST_DEVICE int weight_count() const { return outputs * (inputs + 1); }
  ALLSYNC_HOST_DEVICE float weight(int at) const { return static_cast<float>(weights[at]); }
  ALLSYNC_HOST_DEVICE float slope(int at) const { return has_relu && out[at] <= 0 ? 0.0F : out_gradients[at]; }
};

template <class Weight>
struct forward {
  layer<Weight> l;
  ALLSYNC_HOST_DEVICE void operator()(int at) const {
    const int first_weight = at % l.outputs * (l.inputs + 1);
    float total = l.weight(first_weight + l.inputs);
    for (int i = 0; i < l.inputs; ++i) {
      total += l.weight(first_weight + i) * l.in[at / l.outputs * l.inputs + i];
    }
    l.out[at] = l.has_relu && total < 0 ? 0.0F : total;
  }
};

template <class Weight>
struct backward_to_weights {
  layer<Weight> l;
  ALLSYNC_HOST_DEVICE void operator()(int at) const {
    const int input = at % (l.inputs + 1);
    float total = 0;
    for (int row = 0; row < l.rows; ++row) {
      total +=
          l.slope(row * l.outputs + at / (l.inputs + 1)) * (input == l.inputs ? 1.0F : l.in[row * l.inputs + input]);
    }
    l.weight_gradients[at] = total;
  }
};

template <class Weight>
struct backward_to_inputs {
  layer<Weight> l;
  ALLSYNC_HOST_DEVICE void operator()(int at) const {
    float total = 0;
    for (int output = 0; output < l.outputs; ++output) {
      total += l.slope(at / l.inputs * l.outputs + output) * l.weight(output * (l.inputs + 1) + at % l.inputs);
    }
    l.in_gradients[at] = total;
  }
};

struct score {
  float loss;
  float is_right;
};

/// Softmax cross-entropy of one row of the last layer, and its gradient for the mean over the batch.
template <class Weight>
struct cross_entropy {
  layer<Weight> l;
  const int* labels;
  score* scores;

  ALLSYNC_HOST_DEVICE void operator()(int row) const {
    const int first = row * l.outputs;
    int best = 0;
    for (int c = 1; c < l.outputs; ++c) {
      best = l.out[first + c] > l.out[first + best] ? c : best;
    }
    float total = 0;
    for (int c = 0; c < l.outputs; ++c) {
      total += expf(l.out[first + c] - l.out[first + best]);
    }
    for (int c = 0; c < l.outputs; ++c) {
      const float probability = expf(l.out[first + c] - l.out[first + best]) / total;
      l.out_gradients[first + c] = (probability - (c == labels[row] ? 1.0F : 0.0F)) / static_cast<float>(l.rows);
    }
    scores[row] = {logf(total) + l.out[first + best] - l.out[first + labels[row]], best == labels[row] ? 1.0F : 0.0F};
  }
};

} // namespace digits
