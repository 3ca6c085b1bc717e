#include "../support/world.hpp"

#include <random>

namespace {

/// Any bit pattern, NaNs included, in one source; adding two NaNs may give either.
template <class T, class Op>
void check_instruction_sets_agree(Op op) {
  using namespace as::detail;
  constexpr std::size_t count = 65536;
  std::vector<T> any(count);
  std::vector<T> finite(count);
  for (std::size_t i = 0; i < count; ++i) {
    any[i] = bit_cast<T>(static_cast<unsigned_integer<sizeof(T)>>(sizeof(T) == 2 ? i : i * 0x9e3779b1U));
    finite[i] = static_cast<T>(static_cast<float>(i % 1001) / 7 - 70);
  }
  const auto fold_with = [&](auto kernel, std::size_t at_a_time) {
    std::vector<std::byte> out(count * sizeof(T));
    for (std::size_t at = 0; at < count; at += at_a_time) {
      const auto* const other = reinterpret_cast<const std::byte*>(&finite[at]);
      const std::array sources{reinterpret_cast<const std::byte*>(&any[at]), other, other};
      const std::array targets{&out[at * sizeof(T)]};
      kernel(&op, fold_task{sources, targets, at_a_time * sizeof(T), 3});
    }
    return out;
  };
  const auto scalar = fold_with(fold_narrow<arithmetic_t<T, Op>, Op>, 1);
  CHECK(fold_with(fold_narrow<arithmetic_t<T, Op>, Op>, count) == scalar);
  if (has_wide_registers()) {
    CHECK(fold_with(fold_wide<arithmetic_t<T, Op>, Op>, count) == scalar);
  }
}

} // namespace

TEST_CASE("scalar, narrow and wide kernels give the same bits") {
  check_instruction_sets_agree<as::float16>(as::mean);
  check_instruction_sets_agree<as::bfloat16>(as::mean);
  check_instruction_sets_agree<as::bfloat16>(as::sum);
  check_instruction_sets_agree<as::bfloat16>(as::prod);
  check_instruction_sets_agree<as::bfloat16>(as::min);
  check_instruction_sets_agree<float>(as::mean);
  check_instruction_sets_agree<float>(as::max);
}

TEST_CASE("copies are exact at any alignment, cached or streamed") {
  std::vector<std::byte> from(9000);
  std::generate(from.begin(), from.end(),
                [random = std::mt19937(2)]() mutable { return static_cast<std::byte>(random()); });
  for (const auto how : {as::detail::stores::cached, as::detail::stores::streamed}) {
    for (std::size_t shift = 0; shift < 70; ++shift) {
      std::vector<std::byte> to(from.size());
      std::vector<std::byte> expected(from.size());
      std::copy_n(&from[3], 8000 + 2 * shift, &expected[shift]);
      as::detail::copy_bytes(&to[shift], &from[3], 8000 + 2 * shift, how);
      CHECK(to == expected);
    }
  }
}
