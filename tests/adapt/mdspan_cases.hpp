#pragma once

#include "../support/buffer.hpp"

#include <cmath>
#include <span>

namespace test {

/// Reduces mdspans of each layout. `Library` names the standard's types, or CUDA's.
template <class Library>
void check_mdspans(const world_type& world) {
  using matrix = typename Library::template extents<int, 2, std::dynamic_extent>;
  const auto size = static_cast<float>(world.size());

  const bool is_row_major = world.rank() % 2 == 0;
  const values<float> start = is_row_major ? values<float>{1, 2, 3, 4, 5, 6} : values<float>{1, 4, 2, 5, 3, 6};
  buffer<float> data(world, start);
  if (is_row_major) {
    const auto by_rows =
        Library::make(data.data(), typename Library::layout_right::template mapping<matrix>(matrix(3)));
    static_assert(as::view_t<decltype(by_rows)>::is_always_contiguous);
    as::allreduce(world, by_rows, as::max);
  } else {
    as::allreduce(world, Library::make(data.data(), typename Library::layout_left::template mapping<matrix>(matrix(3))),
                  as::max);
  }
  CHECK(data.read() == start);

  data.write({1, 2, 3, 4, 5, 6});
  const typename Library::layout_stride::template mapping<matrix> gaps(matrix(2),
                                                                       typename Library::template array<int, 2>{3, 1});
  as::allreduce(as::topology<world_type>(world), as::shared<as::global>(Library::make(data.data(), gaps)), as::sum);
  using point = typename Library::template extents<int>;
  as::allreduce(world, Library::make(data.data() + 5, typename Library::layout_left::template mapping<point>()),
                as::prod);
  CHECK(data.read() == values<float>{size, 2 * size, 3, 4 * size, 5 * size, std::pow(6.0F, size)});
}

} // namespace test
