// A real 64-rank layout on 8 hosts, with every value checked against the layout's own table.
#include "../support/simulated_hosts.hpp"
#include "../support/world.hpp"

#include <allsync/layout.hpp>

#include <array>
#include <vector>

namespace {

struct decoder : as::scope<"decoder"> {};

constexpr std::array<std::string_view, 4> real_scopes{"backbone", "neck", "decoder", "task"};

float real_gradient(int rank, std::size_t index) {
  return static_cast<float>((static_cast<std::size_t>(rank) * 7 + index) % 23) + 1;
}

} // namespace

TEST_CASE("the 25 tasks of PATH ViT-B get their weighted gradients and their groups' weights") {
  std::vector<int> hosts(64);
  std::generate(hosts.begin(), hosts.end(), [rank = 0]() mutable { return rank++ / 8; });
  test::network(hosts).run([](test::world_type& world) {
    const auto placed = as::load_layout<test::backbone, test::neck, decoder, test::task>(world, ALLSYNC_DATA_DIR
                                                                                         "/layouts/path_vit_b.yaml");
    as::model model(placed.topology);
    const std::array tensors{as::parameter<test::backbone, float>(model, "backbone", {3001}),
                             as::parameter<test::neck, float>(model, "neck", {1201}),
                             as::parameter<decoder, float>(model, "decoder", {301}),
                             as::parameter<test::task, float>(model, "head", {7 + placed.task_index})};
    model.commit();
    as::weigh_tasks<test::task>(model, placed.task.weight);
    for (const auto& tensor : tensors) {
      for (std::size_t i = 0; i < tensor.value().size(); ++i) {
        tensor.value()[i] = static_cast<float>(world.rank());
        tensor.gradient()[i] = real_gradient(world.rank(), i);
      }
    }
    model.broadcast();

    std::vector<const as::layout_task*> task_of;
    double all_weights = 0;
    for (const as::layout_task& entry : placed.layout.tasks) {
      task_of.insert(task_of.end(), entry.ratio, &entry);
      all_weights += entry.weight;
    }
    const auto shares = [&](int rank, std::size_t scope) {
      return task_of[rank]->key_in(real_scopes[scope]).encoded() == placed.task.key_in(real_scopes[scope]).encoded();
    };
    for (std::size_t scope = 0; scope < tensors.size(); ++scope) {
      int first = 0;
      while (!shares(first, scope)) {
        ++first;
      }
      const auto value = tensors[scope].value();
      CHECK(std::count(value.begin(), value.end(), static_cast<float>(first)) == value.end() - value.begin());
      std::fill(value.begin(), value.end(), 0.0F);
    }
    as::optimizer(model, as::sgd{.lr = 1}).step();
    for (std::size_t scope = 0; scope < tensors.size(); ++scope) {
      std::array<double, 23> expected{};
      for (int rank = 0; rank < world.size(); ++rank) {
        for (std::size_t i = 0; i < expected.size() && shares(rank, scope); ++i) {
          expected[i] -=
              task_of[rank]->weight / all_weights * real_gradient(rank, i) / static_cast<double>(task_of[rank]->ratio);
        }
      }
      double worst = 0;
      for (std::size_t i = 0; i < tensors[scope].value().size(); ++i) {
        worst = std::max(worst, std::abs(tensors[scope].value()[i] / expected[i % expected.size()] - 1));
      }
      CHECK(worst < 2e-6);
    }
  });
}
