#include "../support/world.hpp"

#include <cmath>

namespace {

/// Every finite value survives a round trip, and so does everything nearer to it than to a neighbour; ties go to even.
template <class Half>
void check_rounding(std::uint16_t infinity) {
  int wrong = 0;
  for (std::uint16_t bits = 0; bits + 1 < infinity; ++bits) {
    const auto next = static_cast<std::uint16_t>(bits + 1);
    const auto value = static_cast<float>(Half::from_bits(bits));
    const auto middle = static_cast<float>((double{value} + static_cast<float>(Half::from_bits(next))) / 2);
    const bool is_right = Half(value).bits == bits && Half(-value).bits == (bits | 0x8000) &&
                          Half(std::nextafter(middle, 0.0F)).bits == bits &&
                          Half(std::nextafter(middle, INFINITY)).bits == next &&
                          Half(middle).bits == (bits % 2 == 0 ? bits : next);
    wrong += is_right ? 0 : 1;
  }
  CHECK(wrong == 0);
  CHECK(Half(INFINITY).bits == infinity);
  CHECK(std::isinf(static_cast<float>(Half::from_bits(infinity))));
  CHECK(std::isnan(static_cast<float>(Half(as::detail::bit_cast<float>(0x7f800001U)))));
}

} // namespace

TEST_CASE("16-bit floats round to nearest even") {
  check_rounding<as::float16>(0x7c00);
  check_rounding<as::bfloat16>(0x7f80);
  CHECK(as::float16(1.0F).bits == 0x3c00);
  CHECK(static_cast<float>(as::float16::from_bits(1)) == 0x1p-24F);
  CHECK(static_cast<float>(as::float16(65519.0F)) == 65504);
  CHECK(as::float16(65520.0F).bits == 0x7c00);
  CHECK(as::bfloat16(1.0F).bits == 0x3f80);
}
