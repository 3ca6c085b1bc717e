#include "../support/world.hpp"

#include <allsync/ops/sum_of_squares.hpp>

#include <numeric>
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

/// The mean of `ranks` rows of random values, many of them extreme, against `exact_mean(column)`.
template <class T, class Bits, class ExactMean>
void check_means(std::initializer_list<Bits> extremes, Bits mask, ExactMean exact_mean) {
  constexpr std::size_t count = 203;
  for (const int ranks : {1, 2, 3, 4, 7, 64, 1000}) {
    std::mt19937_64 random(ranks);
    std::vector<std::vector<T>> columns(count);
    std::vector<std::array<T, count>> rows(ranks);
    std::vector<const std::byte*> sources;
    for (std::array<T, count>& row : rows) {
      for (std::size_t i = 0; i < count; ++i) {
        const Bits extreme = std::data(extremes)[(i % 3 == 0 ? i / 3 : random()) % extremes.size()];
        row[i] = columns[i].emplace_back(as::detail::bit_cast<T>(i % 3 < 2 ? extreme : Bits(random() & mask)));
      }
      sources.push_back(reinterpret_cast<const std::byte*>(row.data()));
    }
    std::vector<T> means(count);
    const std::array targets{reinterpret_cast<std::byte*>(means.data())};
    as::detail::host_reduction(std::type_identity<T>{}, as::mean)({sources, targets, count * sizeof(T), ranks});
    std::vector<T> expected;
    std::transform(columns.begin(), columns.end(), std::back_inserter(expected), exact_mean);
    CHECK_MESSAGE(std::ranges::equal(std::as_bytes(std::span(means)), std::as_bytes(std::span(expected))), ranks);
  }
}

} // namespace

TEST_CASE("64-bit means are exact") {
  const auto exact = []<class T>(const std::vector<T>& values) {
    return static_cast<T>(std::accumulate(values.begin(), values.end(), __int128_t{0}) / std::ssize(values));
  };
  constexpr std::uint64_t all = ~std::uint64_t{0};
  const std::initializer_list<std::uint64_t> extremes{0, 1, all, all - 1, all / 2, all / 2 + 1, 0xffffffff};
  check_means<std::int64_t>(extremes, all, exact);
  check_means<std::uint64_t>(extremes, all, exact);
}

TEST_CASE("a bfloat16 mean is that of a float32 sum, from the least values to the greatest") {
  const auto in_float32 = [](float scale) {
    return [=](const std::vector<as::bfloat16>& values) {
      float total = 0;
      for (const as::bfloat16 value : values) {
        total += static_cast<float>(value) * scale;
      }
      return as::bfloat16(total / static_cast<float>(values.size()) / scale);
    };
  };
  check_means<as::bfloat16, std::uint16_t>({1, 2, 0x7f, 0x80, 0x8003}, 0x83ff, in_float32(1));
  check_means<as::bfloat16, std::uint16_t>({0x7f7f, 0x7f7e, 0xff7f, 0x7e01}, 0x7f7f, in_float32(0x1p-10F));
}

TEST_CASE("a sum of squares is right, and the same for every instruction set") {
  std::vector<float> values(1003);
  std::iota(values.begin(), values.end(), 1.0F);
  const auto* const bytes = reinterpret_cast<const std::byte*>(values.data());
  CHECK(as::detail::sum_of_squares<float>(bytes, 1003) == 1003.0 * 1004 * 2007 / 6);
  std::transform(values.begin(), values.end(), values.begin(), [](float value) { return 1 / value; });
  CHECK(as::detail::sum_of_squares<float>(bytes, 1003) ==
        as::detail::add_squares<float, as::detail::narrow_register>(bytes, 1003));
}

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
