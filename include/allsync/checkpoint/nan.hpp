#pragma once

#include <allsync/ops/pack.hpp>

#include <cstdint>

namespace allsync::detail {

/// It tests bits, since -ffast-math makes `std::isnan` false.
inline bool is_nan(double value) { return (bit_cast<std::int64_t>(value) & INT64_MAX) > infinity_bits<double>; }

} // namespace allsync::detail
