#include "../../examples/digits/train.hpp"
#include "../support/world.hpp"

#include <map>
#include <numbers>

namespace {

/// One process that holds every part once, and gives each the mean gradient of the batches that pass through it.
class whole_model {
public:
  explicit whole_model(int ranks) {
    for (int rank = 0; rank < ranks; ++rank) {
      const digits::task_spec& task = digits::task_of(rank);
      paths_.emplace_back(digits::cpu{},
                          std::array{use("backbone", digits::pixels, digits::backbone_width, true, rank),
                                     use(task.family, digits::backbone_width, digits::neck_width, true, rank),
                                     use(task.name, digits::neck_width, task.classes, false, rank)});
    }
  }

  void step(const digits::dataset& data, int step, const digits::settings& options) {
    for (std::size_t rank = 0; rank < paths_.size(); ++rank) {
      paths_[rank].forward_pass(digits::draw_batch(data, static_cast<int>(rank), step));
      paths_[rank].backward_pass();
    }
    const auto rate = static_cast<float>(options.rule.lr * (1 + std::cos(std::numbers::pi * step / options.steps)) / 2);
    for (auto& [name, layer] : parts_) {
      for (std::size_t i = 0; i < layer.weights.size(); ++i) {
        layer.velocity[i] *= static_cast<float>(options.rule.momentum);
        for (const std::vector<float>& gradient : layer.gradients) {
          layer.velocity[i] += gradient[i] / static_cast<float>(layer.gradients.size());
        }
        layer.weights[i] -= rate * layer.velocity[i];
      }
    }
  }

  std::vector<float> weights_of(int rank) const { return paths_[rank].weights(); }

private:
  struct part {
    std::vector<float> weights;
    std::vector<float> velocity;
    std::vector<std::vector<float>> gradients;
  };

  digits::layer<> use(const std::string& name, int inputs, int outputs, bool has_relu, int rank) {
    part& used = parts_.try_emplace(name, part{digits::first_weights(inputs, outputs, rank), {}, {}}).first->second;
    used.velocity.resize(used.weights.size());
    return {inputs, outputs, has_relu, used.weights.data(), used.gradients.emplace_back(used.weights.size()).data()};
  }

  std::map<std::string, part> parts_;
  std::vector<digits::network<digits::cpu>> paths_;
};

} // namespace

TEST_CASE("the digits example ends with the weights of one process that trains the same model") {
  const digits::dataset data = digits::load_dataset();
  const digits::settings options{.steps = 10, .prints = false};
  test::on_every_world([&](test::world_type& world) {
    const std::vector<float> trained = digits::train(world, data, options, test::processor_of(world)).weights;
    whole_model reference(world.size());
    const std::vector<float> untrained = reference.weights_of(world.rank());
    for (int step = 0; step < options.steps; ++step) {
      reference.step(data, step, options);
    }
    const auto distance_to = [&](const std::vector<float>& other) {
      return std::transform_reduce(
          trained.begin(), trained.end(), other.begin(), 0.0F, [](float a, float b) { return a >= b ? a : b; },
          [](float a, float b) { return std::abs(a - b); });
    };
    CHECK(distance_to(reference.weights_of(world.rank())) < 1e-5F);
    CHECK(distance_to(untrained) > 1e-2F);
  });
}
