#pragma once

#include "buffer.hpp"

#include <string>
#include <vector>

namespace test {

/// A committed model of 0-d parameters that start at 0: "a" and "b" are shared by all ranks, and "head" by one task.
/// Each rank is a task, unless `task_key` says otherwise.
template <class T = float, class Gradient = T>
class scalars {
public:
  explicit scalars(const world_type& world) : scalars(world, world.rank()) {}
  scalars(const world_type& world, int task_key)
      : model(as::topology(world, as::by_key<task>(task_key))),
        a(as::parameter<as::global, T, Gradient>(model, "a", {})),
        b(as::parameter<as::global, T, Gradient>(model, "b", {})),
        head(as::parameter<task, T, Gradient>(model, "head", {})), world_(world) {
    model.commit();
  }

  void set_gradients(float of_a, float of_b, float of_head) const {
    write(world_, a.gradient(), {Gradient(of_a)});
    write(world_, b.gradient(), {Gradient(of_b)});
    write(world_, head.gradient(), {Gradient(of_head)});
  }

  std::vector<float> gradients() const { return {get(a.gradient()), get(b.gradient()), get(head.gradient())}; }
  std::vector<float> weights() const { return {get(a.value()), get(b.value()), get(head.value())}; }

  as::model<as::topology<world_type, task>> model;
  as::library_tensor<T, Gradient, world_type> a;
  as::library_tensor<T, Gradient, world_type> b;
  as::library_tensor<T, Gradient, world_type> head;

private:
  template <class View>
  float get(const View& scalar) const {
    return static_cast<float>(read(world_, scalar)[0]);
  }

  world_type world_;
};

/// Whether all values are within `tolerance` of those expected, relative to `scale` or to their own size.
template <class Actual, class Expected = std::vector<double>>
bool is_near(const Actual& actual, const Expected& expected, double tolerance = 1e-6, double scale = 0) {
  for (std::size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    if (!(std::abs(actual[i] - expected[i]) <= tolerance * std::max<double>(scale, std::abs(expected[i])))) {
      MESSAGE("element " << i << " is " << actual[i] << " and not " << expected[i]);
      return false;
    }
  }
  return actual.size() == expected.size();
}

/// Plain descent at rate 1, which leaves minus the gradient in a weight that was 0.
inline constexpr as::sgd descent{.lr = 1};

inline float by_rank(const world_type& world, std::initializer_list<float> values) {
  return values.begin()[world.rank()];
}

} // namespace test
