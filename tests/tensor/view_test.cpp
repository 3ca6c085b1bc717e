#include "../support/world.hpp"

#include <array>
#include <list>
#include <random>
#include <set>
#include <span>

static_assert(std::is_trivially_copyable_v<as::tensor_view<float>> && sizeof(as::tensor_view<float>) == 80);
static_assert(as::tensor<std::vector<int>> && as::tensor<std::span<const float>> && as::tensor<std::array<bool, 2>>);
static_assert(!as::tensor<std::list<int>> && !as::tensor<std::vector<bool>> && !as::tensor<float*>);
static_assert(as::borrowed<std::span<int>> && as::borrowed<std::vector<int>&> && !as::borrowed<std::vector<int>> &&
              !as::borrowed<as::array<int>>);
static_assert(as::element<long long> && as::element<char> && as::element<std::complex<float>> &&
              !as::element<long double>);
static_assert(as::dtype_of<unsigned long long> == as::dtype::uint64 &&
              as::dtype_of<const as::bfloat16> == as::dtype::bfloat16);
static_assert(as::op_for<as::logical_or_t, bool> && !as::op_for<as::mean_t, bool> && !as::op_for<as::bit_and_t, float>);
static_assert(!as::op_for<as::max_t, std::complex<float>> && as::op_for<std::plus<>, short> &&
              !as::op_for<std::plus<int>, double>);
static_assert(as::communicator<as::threads::communicator> && as::selector<as::by_host<test::task>>);
static_assert(as::extents{std::size_t{2}, 3, short{4}}.product() == 24 && as::extents{}.product() == 1);

namespace {

/// The offsets of a view's elements, by brute force.
std::multiset<std::int64_t> offsets_of(const as::tensor_view<int, as::host_space, as::layout_strided>& view,
                                       const int* origin) {
  std::multiset<std::int64_t> offsets;
  for (std::int64_t i = 0; i < view.shape()[0]; ++i) {
    for (std::int64_t j = 0; j < view.shape()[1]; ++j) {
      offsets.insert(view.data() - origin + i * view.strides()[0] + j * view.strides()[1]);
    }
  }
  return offsets;
}

} // namespace

TEST_CASE("overlap is decided exactly") {
  std::array<int, 200> memory{};
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const auto random_view = [&] {
    return as::view(&memory[90 + below(20)], {below(5), 1 + below(4)}, {below(15) - 7, below(15) - 7});
  };
  for (int round = 0; round < 3000; ++round) {
    const auto a = random_view();
    const auto b = random_view();
    const auto in_a = offsets_of(a, memory.data());
    const auto in_b = offsets_of(b, memory.data());
    CHECK((as::detail::flaw_in(a) != nullptr) == (std::set(in_a.begin(), in_a.end()).size() != in_a.size()));
    if (as::detail::flaw_in(a) == nullptr && as::detail::flaw_in(b) == nullptr) {
      CHECK(share_memory(as::detail::tensor_ref(a), as::detail::tensor_ref(b)) ==
            std::any_of(in_a.begin(), in_a.end(), [&](std::int64_t offset) { return in_b.contains(offset); }));
    }
  }
}

TEST_CASE("absurd shapes are refused, and do not overflow") {
  int value = 0;
  constexpr std::int64_t huge = std::int64_t{1} << 62;
  CHECK(as::detail::flaw_in(as::view(&value, {huge, 4})) != nullptr);
  CHECK(as::detail::flaw_in(as::view(&value, {3}, {huge})) != nullptr);
  CHECK(as::detail::flaw_in(as::view(&value, std::vector<int>(9, 1))) != nullptr);
  CHECK(as::detail::flaw_in(as::view(&value, std::vector<int>(8, 1))) == nullptr);
}

TEST_CASE("a user's text stays text on a terminal") {
  CHECK(as::detail::quote("a\x1b[2J\n\xc2\x9b \xc3\xa9") == "\"a\\x1b[2J\\x0a\\xc2\\x9b \xc3\xa9\"");
}
