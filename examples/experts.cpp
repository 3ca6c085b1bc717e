// Expert-style sharing with a sparse embedding: `experts [ranks]`.
//
// An image is a bag of tokens, one for each inked pixel and its shade. All ranks share the tokens' embedding, of which
// a batch touches only some rows. A fixed gate sends each image to one of two experts, and every second rank holds the
// same one. A rank trains on the images of its batch that are its expert's, so ranks count by their samples.
#include "digits/dataset.hpp"

#include <allsync/allsync.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

namespace as = allsync;

namespace {

struct expert : as::scope<"expert"> {};

constexpr int experts = 2;
constexpr int shades = 3;
constexpr int width = 24;
constexpr int classes = 10;

std::vector<std::int64_t> tokens_of(const digits::image& image) {
  std::vector<std::int64_t> tokens;
  for (int pixel = 0; pixel < digits::pixels; ++pixel) {
    if (image.shades[pixel] > 0) {
      tokens.push_back(pixel * shades + std::min(static_cast<int>(image.shades[pixel] * shades), shades - 1));
    }
  }
  return tokens;
}

int gate(const digits::image& image) { return image.shades[36] > 0.7F ? 1 : 0; } // a pixel in the middle

struct prediction {
  std::array<float, width> features{};
  std::array<float, classes> probabilities{};
};

prediction predict(const std::vector<std::int64_t>& tokens, const std::vector<float>& embedding, const float* weights) {
  prediction out;
  for (const std::int64_t token : tokens) {
    std::transform(out.features.begin(), out.features.end(), &embedding[token * width], out.features.begin(),
                   std::plus<>());
  }
  for (std::size_t c = 0; c < classes; ++c) {
    out.probabilities[c] = std::inner_product(out.features.begin(), out.features.end(), weights + c * width, 0.0F);
  }
  const float top = *std::max_element(out.probabilities.begin(), out.probabilities.end());
  float total = 0;
  for (float& value : out.probabilities) {
    total += value = std::exp(value - top);
  }
  for (float& value : out.probabilities) {
    value /= total;
  }
  return out;
}

void train(const as::threads::communicator& world, const digits::dataset& data) {
  const as::topology topo(world, as::by_stride<expert>(experts));
  const auto is_mine = [&](const digits::image& image) {
    return world.size() == 1 || gate(image) == world.rank() % experts;
  };
  std::mt19937 random(world.rank());
  std::vector<float> embedding(std::size_t{digits::pixels} * shades * width);
  std::generate(embedding.begin(), embedding.end(), [&] { return std::normal_distribution(0.0F, 0.02F)(random); });

  as::model model(topo);
  const auto table = as::sparse_parameter(
      model, "embedding", as::shared<as::global>(as::view(embedding.data(), {digits::pixels * shades, width})));
  const auto head = as::parameter<expert, float>(model, "expert", {classes, width});
  model.commit();
  model.broadcast();
  as::optimizer optimizer(model, as::adam{.weight_decay = 1e-3});
  const as::cosine_schedule schedule{.lr = 0.01, .steps = 400};

  while (optimizer.steps() < schedule.steps) {
    std::vector<digits::image> batch;
    std::sample(data.training.begin(), data.training.end(), std::back_inserter(batch), 32, random);
    std::erase_if(batch, std::not_fn(is_mine));
    model.set_sample_count(static_cast<double>(batch.size()));

    const auto weights = head.value();
    const auto gradient = head.gradient();
    std::fill(gradient.begin(), gradient.end(), 0.0F);
    std::vector<std::int64_t> rows;
    std::vector<float> row_gradients;
    for (const digits::image& image : batch) {
      const std::vector<std::int64_t> tokens = tokens_of(image);
      const prediction guess = predict(tokens, embedding, weights.data());
      std::array<float, width> feature_gradients{};
      for (int at = 0; at < classes * width; ++at) {
        const float slope = (guess.probabilities[at / width] - (at / width == image.digit ? 1.0F : 0.0F)) /
                            static_cast<float>(batch.size());
        gradient[at] += slope * guess.features[at % width];
        feature_gradients[at % width] += slope * weights[at];
      }
      for (const std::int64_t token : tokens) {
        rows.push_back(token);
        row_gradients.insert(row_gradients.end(), feature_gradients.begin(), feature_gradients.end());
      }
    }
    table.add_gradient(rows, row_gradients); // rows repeat, and are merged
    optimizer.rule().lr = schedule(optimizer.steps());
    optimizer.step();
  }

  const auto right = std::count_if(data.held_out.begin(), data.held_out.end(), [&](const digits::image& image) {
    const auto odds = predict(tokens_of(image), embedding, head.value().data()).probabilities;
    return is_mine(image) && std::max_element(odds.begin(), odds.end()) - odds.begin() == image.digit;
  });
  const auto total = as::allreduce_value(world, as::group<expert>(topo).rank() == 0 ? right : 0, as::sum);
  if (world.rank() == 0) {
    std::printf("%s%sheld-out accuracy %.4f\n", to_string(topo).c_str(), to_string(model.plan()).c_str(),
                static_cast<double>(total) / static_cast<double>(data.held_out.size()));
  }
}

} // namespace

int main(int argc, char** argv) try {
  const digits::dataset data = digits::load_dataset();
  as::threads::run(argc > 1 ? std::stoi(argv[1]) : 4, [&](auto& world) { train(world, data); });
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return EXIT_FAILURE;
}
