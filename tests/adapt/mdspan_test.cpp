#include <allsync/adapt/mdspan.hpp>

#include "mdspan_cases.hpp"

#include <array>

namespace {

struct standard_library {
  template <class Index, std::size_t... Sizes>
  using extents = std::extents<Index, Sizes...>;
  template <class T, std::size_t Size>
  using array = std::array<T, Size>;
  using layout_right = std::layout_right;
  using layout_left = std::layout_left;
  using layout_stride = std::layout_stride;
  static auto make(auto* data, auto mapping) { return std::mdspan(data, mapping); }
};

} // namespace

TEST_CASE("std::mdspan: every layout is combined by logical index") {
  as::threads::run(3, test::check_mdspans<standard_library>);
}
