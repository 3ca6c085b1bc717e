#pragma once

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

/// The models of ddp.py. Each takes images of 3 x 32 x 32, and has 10 classes.
class classifier : public torch::nn::Module {
public:
  explicit classifier(const std::string& kind) {
    if (kind == "cnn") {
      layers_ = {convolution(3, 16, 3, 1), relu, pool,           convolution(16, 32, 3, 1), relu, pool, flatten,
                 linear(2048, 128),        relu, linear(128, 10)};
    } else if (kind == "mlp") {
      layers_ = {flatten, linear(3072, 1024), relu, linear(1024, 1024), relu, linear(1024, 10)};
    } else if (kind == "resnet18") {
      layers_ = {convolution(3, 64, 7, 2), relu, pool, block(64, 64), block(64, 64)};
      for (const std::int64_t width : {128, 256, 512}) {
        layers_.insert(layers_.end(), {block(width / 2, width), block(width, width)});
      }
      layers_.insert(layers_.end(), {flatten, linear(512, 10)});
    } else {
      throw std::runtime_error("there is no model " + kind);
    }
  }

  torch::Tensor forward(torch::Tensor x) const {
    for (const layer& next : layers_) {
      x = next(x);
    }
    return x;
  }

private:
  using layer = std::function<torch::Tensor(const torch::Tensor&)>;

  static torch::Tensor relu(const torch::Tensor& x) { return x.relu(); }
  static torch::Tensor pool(const torch::Tensor& x) { return torch::max_pool2d(x, 2); }
  static torch::Tensor flatten(const torch::Tensor& x) { return x.flatten(1); }

  template <class Holder>
  layer add(Holder module) {
    register_module(std::to_string(children().size()), module);
    return [module](const torch::Tensor& x) mutable { return module(x); };
  }

  layer linear(std::int64_t from, std::int64_t to) { return add(torch::nn::Linear(from, to)); }

  layer convolution(std::int64_t from, std::int64_t to, std::int64_t size, std::int64_t stride) {
    return [filter = add(torch::nn::Conv2d(
                torch::nn::Conv2dOptions(from, to, size).stride(stride).padding(size / 2).bias(false))),
            norm = add(torch::nn::BatchNorm2d(to))](const torch::Tensor& x) { return norm(filter(x)); };
  }

  layer block(std::int64_t from, std::int64_t to) {
    const layer first = convolution(from, to, 3, to / from);
    const layer second = convolution(to, to, 3, 1);
    const layer shortcut = from == to ? layer(std::identity()) : convolution(from, to, 1, 2);
    return [=](const torch::Tensor& x) { return (second(first(x).relu()) + shortcut(x)).relu(); };
  }

  std::vector<layer> layers_;
};

} // namespace bench
