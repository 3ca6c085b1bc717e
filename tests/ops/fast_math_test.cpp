// Built with -ffast-math, in a program of its own.
#include "../support/world.hpp"

TEST_CASE("a NaN wins min and max under -ffast-math") {
  as::threads::run(2, [](auto& world) {
    constexpr std::uint32_t nan = 0x7fc00000;
    constexpr std::uint32_t five = 0x40a00000;
    for (const bool wants_max : {false, true}) {
      std::vector<float> data(37);
      for (std::size_t i = 0; i < data.size(); ++i) {
        std::memcpy(&data[i], static_cast<int>(i % 2) == world.rank() ? &nan : &five, sizeof(float));
      }
      wants_max ? as::allreduce(world, data, as::max) : as::allreduce(world, data, as::min);
      std::vector<std::uint32_t> bits(data.size());
      std::memcpy(bits.data(), data.data(), data.size() * sizeof(float));
      CHECK(
          std::all_of(bits.begin(), bits.end(), [](std::uint32_t value) { return (value & 0x7fffffff) > 0x7f800000; }));
    }
  });
}

TEST_CASE("a NaN is recognised under -ffast-math") {
  volatile std::uint64_t bits = 0xfff8000000000000;
  CHECK(as::detail::is_nan(as::detail::bit_cast<double>(std::uint64_t{bits})));
  bits = 0xfff0000000000000;
  CHECK_FALSE(as::detail::is_nan(as::detail::bit_cast<double>(std::uint64_t{bits})));
}
