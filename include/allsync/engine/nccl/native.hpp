#pragma once

#include <allsync/ops/ops.hpp>
#include <allsync/ops/policies.hpp>
#include <allsync/tensor/element.hpp>

#include <nccl.h>

#include <cstddef>
#include <optional>

// Which reductions NCCL has, and which of them follow our rules.
namespace allsync::nccl {

struct native_reduction {
  ncclDataType_t type;
  ncclRedOp_t op;
  std::size_t lane_bytes;

  /// A one-rank mean has skipped the last elements in some releases.
  constexpr ncclRedOp_t op_among(int ranks) const { return ranks == 1 && op == ncclAvg ? ncclSum : op; }
};

constexpr std::optional<ncclDataType_t> lane_type_of(dtype type) {
  switch (type) {
  case dtype::int8: return ncclInt8;
  case dtype::int32: return ncclInt32;
  case dtype::int64: return ncclInt64;
  case dtype::boolean:
  case dtype::uint8: return ncclUint8;
  case dtype::uint32: return ncclUint32;
  case dtype::uint64: return ncclUint64;
  case dtype::float16: return ncclFloat16;
  case dtype::bfloat16: return ncclBfloat16;
  case dtype::float32:
  case dtype::complex64: return ncclFloat32;
  case dtype::float64:
  case dtype::complex128: return ncclFloat64;
  default: return std::nullopt;
  }
}

template <class T, class Op>
constexpr std::optional<ncclRedOp_t> native_op() {
  using detail::one_of;
  constexpr bool is_bool = std::same_as<T, bool>;
  if (one_of<Op, sum_t>) {
    return ncclSum;
  }
  if (one_of<Op, mean_t> && !std::integral<T>) { // NCCL divides an integer sum that has already wrapped
    return ncclAvg;
  }
  if (one_of<Op, prod_t> && !complex_element<T>) {
    return ncclProd;
  }
  if (one_of<Op, min_t> || (is_bool && one_of<Op, logical_and_t, bit_and_t>)) {
    return ncclMin;
  }
  if (one_of<Op, max_t> || (is_bool && one_of<Op, logical_or_t, bit_or_t>)) {
    return ncclMax;
  }
  return std::nullopt;
}

/// NCCL's own call, with its own floating-point arithmetic: what `as::direct` makes.
template <class T, class Op>
constexpr std::optional<native_reduction> bare_reduction() {
  if (!lane_type_of(dtype_of<T>) || !native_op<T, Op>()) {
    return std::nullopt;
  }
  return native_reduction{*lane_type_of(dtype_of<T>), *native_op<T, Op>(), sizeof(T) / (complex_element<T> ? 2 : 1)};
}

/// The same, where it follows the rules: NCCL's min and max drop NaNs, and it rounds 16-bit floats at every step.
template <class T, class Op, class Accumulation>
constexpr std::optional<native_reduction> right_reduction() {
  const bool drops_nans = real_element<T> && detail::one_of<Op, min_t, max_t>;
  const bool rounds_early = half_element<T> && std::same_as<Accumulation, accumulate::wide_t>;
  return drops_nans || rounds_early ? std::nullopt : bare_reduction<T, Op>();
}

} // namespace allsync::nccl
