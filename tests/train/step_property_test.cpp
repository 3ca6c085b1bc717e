// Random partly shared models against an unsharded AdamW in float64.
#include "../support/scalars.hpp"

#include <list>
#include <random>

namespace {

class random_training {
public:
  random_training(test::world_type& world, int seed)
      : world_(world), seed_(seed), random_(seed),
        topo_(world, as::by_block<test::neck>(2), as::by_key<test::task>((world.rank() + 1) / 2)),
        model_(topo_, {.bucket_bytes = std::size_t{1000} << (random_() % 10)}) {
    const std::uint64_t largest = seed % 3 == 0 ? 60000 : 900;
    for (int index = 0; index < 9; index += 3) {
      add<as::global>(index, 0, random_() % largest);
      add<test::neck>(index + 1, world.rank() / 2, random_() % largest);
      add<test::task>(index + 2, (world.rank() + 1) / 2, random_() % largest);
    }
    model_.commit();
  }

  void run() {
    const int way = seed_ % 5;
    const as::clipping clip = way == 1 ? as::clip_global_norm(2) : way == 4 ? as::clip_tensor_norm(2) : as::clipping{};
    as::optimizer optimizer(model_, as::adamw{.lr = 0.1, .eps = 0.01}, {.step = {.clip = clip}, .overlap = way == 2});
    for (int step = 1; step <= 3; ++step) {
      for (tensor& t : tensors_) {
        test::values<float> values(t.expected.size());
        for (std::size_t i = 0; i < values.size(); ++i) {
          values[t.is_reversed ? values.size() - 1 - i : i] = gradient(t, world_.rank(), step, i);
        }
        test::write(world_, t.gradient(), values);
      }
      std::shuffle(order_.begin(), order_.end(), std::mt19937(world_.rank() + step));
      for (const std::size_t index : order_) {
        is_absent(tensors_[index], world_.rank(), step) ? model_.mark_absent(as::parameter_id{index})
                                                        : model_.mark_ready(as::parameter_id{index});
      }
      if (way == 3) {
        model_.allreduce_gradients(as::mean);
      }
      optimizer.step();
      reference_step(step, clip);
    }
    for (const tensor& t : tensors_) {
      test::values<float> weights = test::read(world_, t.value());
      std::reverse(weights.begin(), t.is_reversed ? weights.end() : weights.begin());
      CHECK(test::is_near(weights, t.expected, 2e-5, 1));
    }
  }

private:
  using floats_view = as::tensor_view<float, test::space>;

  struct tensor {
    int index;
    std::vector<int> ranks;
    bool is_reversed;
    std::function<floats_view()> value;
    std::function<floats_view()> gradient;
    std::vector<double> expected;
    std::vector<double> mean = expected;
    std::vector<double> mean_square = expected;
    int updates = 0;
  };

  template <class Scope>
  void add(int index, int key, std::size_t size) {
    const int rank = world_.rank();
    std::vector<int> ranks;
    for (int other = 0; other < world_.size(); ++other) {
      if (std::array{0, other / 2, (other + 1) / 2}[index % 3] == key) {
        ranks.push_back(other);
      }
    }
    order_.push_back(index);
    const int kind = seed_ % 2 == 0 ? 0 : (index + rank + seed_) % 3;
    if (kind == 0) {
      const auto handle = as::parameter<Scope, float>(model_, std::to_string(index), {size});
      tensors_.push_back({index, ranks, false, [=] { return handle.value(); }, [=] { return handle.gradient(); },
                          std::vector<double>(size)});
      return;
    }
    auto& value = memory_.emplace_back(world_, test::values<float>(size));
    auto& gradient = memory_.emplace_back(world_, test::values<float>(size));
    const bool is_reversed = kind == 2 && size > 0;
    const auto strided = [&](auto& data) {
      return data.view(is_reversed ? size - 1 : 0, {size}, {is_reversed ? -1 : 1});
    };
    model_.parameter(std::to_string(index), as::shared<Scope>(strided(value)), strided(gradient));
    tensors_.push_back({index, ranks, is_reversed, [&] { return value.view(); }, [&] { return gradient.view(); },
                        std::vector<double>(size)});
  }

  static float gradient(const tensor& t, int rank, int step, std::size_t i) {
    return static_cast<float>((i * 31 + static_cast<std::size_t>(rank * 17 + step * 101 + t.index * 7)) % 97) / 48 - 1;
  }
  bool is_absent(const tensor& t, int rank, int step) const {
    return (t.index + step + seed_) % 7 == 0 || (t.index + rank * 3 + step) % 5 == 0;
  }

  std::vector<double> mean_gradient(const tensor& t, int step) const {
    std::vector<double> mean(t.expected.size());
    for (const int rank : t.ranks) {
      for (std::size_t i = 0; i < mean.size() && !is_absent(t, rank, step); ++i) {
        mean[i] += gradient(t, rank, step, i) / static_cast<double>(t.ranks.size());
      }
    }
    return mean;
  }

  void reference_step(int step, as::clipping clip) {
    const auto square = [](const std::vector<double>& values) {
      return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    };
    double total = 0;
    for (const tensor& t : tensors_) {
      total += t.ranks.front() == world_.rank() ? square(mean_gradient(t, step)) : 0;
    }
    total = as::allreduce_value(world_, total, as::sum);
    for (tensor& t : tensors_) {
      if (std::all_of(t.ranks.begin(), t.ranks.end(), [&](int rank) { return is_absent(t, rank, step); })) {
        continue;
      }
      const std::vector<double> slopes = mean_gradient(t, step);
      const double norm = std::sqrt(clip.by == as::clipping::measure::global_norm ? total : square(slopes));
      const double shrinking = clip.by == as::clipping::measure::none ? 1 : std::min(1.0, clip.limit / (norm + 1e-6));
      const double first_correction = 1 - std::pow(0.9, ++t.updates);
      const double second_correction = 1 - std::pow(0.999, t.updates);
      for (std::size_t i = 0; i < slopes.size(); ++i) {
        const double slope = slopes[i] * shrinking;
        t.mean[i] = 0.9 * t.mean[i] + 0.1 * slope;
        t.mean_square[i] = 0.999 * t.mean_square[i] + 0.001 * slope * slope;
        t.expected[i] -= 0.1 * (0.01 * t.expected[i] + t.mean[i] / first_correction /
                                                           (std::sqrt(t.mean_square[i] / second_correction) + 0.01));
      }
    }
  }

  test::world_type world_;
  int seed_;
  std::mt19937_64 random_;
  as::topology<test::world_type, test::neck, test::task> topo_;
  as::model<decltype(topo_)> model_;
  std::list<test::buffer<float>> memory_;
  std::vector<tensor> tensors_;
  std::vector<std::size_t> order_;
};

} // namespace

TEST_CASE("a sharded step equals an unsharded one: in one pass, clipped, overlapped and after an allreduce") {
  test::on_every_world([](test::world_type& world) {
    for (int seed = 0; seed < test::property_cases / 8; ++seed) {
      INFO("seed " << seed);
      random_training(world, seed).run();
    }
  });
}
