#pragma once

#include "world.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

namespace test {

using space = world_type::space_type;

/// std::vector<bool> has no data().
template <class T>
using values = std::vector<std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>>;

template <class T>
values<T> read(const world_type& world, const as::tensor_view<T, space>& source) {
  values<T> out(source.size());
  copy(world, out.data(), source.data(), source.size() * sizeof(T));
  return out;
}

template <class T>
void write(const world_type& world, const as::tensor_view<T, space>& target, const values<T>& source) {
  REQUIRE(source.size() == target.size());
  copy(world, target.data(), source.data(), source.size() * sizeof(T));
}

/// A user's own memory, in the space of the engine under test.
template <class T>
class buffer {
public:
  buffer(const world_type& world, const values<T>& initial)
      : world_(world), memory_(world.allocate_local(initial.size() * sizeof(T)), {initial.size()}) {
    write(initial);
  }

  T* data() { return memory_.data(); }
  as::tensor_view<T, space> view() { return memory_.view(); }
  as::tensor_view<T, space> view(std::ptrdiff_t first, const as::extents& shape) { return {data() + first, shape}; }
  as::tensor_view<T, space, as::layout_strided> view(std::ptrdiff_t first, const as::extents& shape,
                                                     const as::extents& strides) {
    return {data() + first, shape, {strides}};
  }

  values<T> read() { return test::read(world_, view()); }
  void write(const values<T>& source) { test::write(world_, view(), source); }

private:
  world_type world_;
  as::array<T, space> memory_;
};

/// `count` distinct values: first, first + step, ...
template <class T>
values<T> ramp(std::size_t count, double first, double step = 1) {
  values<T> out(count);
  for (std::size_t i = 0; i < count; ++i) {
    out[i] = static_cast<T>(first + step * static_cast<double>(i));
  }
  return out;
}

/// The sum of 1 to n, which is what ranks that hold `rank + 1` add up to.
inline int triangle(int n) { return n * (n + 1) / 2; }

} // namespace test

template <class T>
struct allsync::tensor_traits<test::buffer<T>> {
  static auto view(test::buffer<T>& source) { return source.view(); }
};
