#pragma once

#include <allsync/checkpoint/stored_tensor.hpp>
#include <allsync/ops/weighted_sum.hpp>

#include <cstdint>
#include <optional>

namespace allsync::detail {

/// A complex number counts as two of these.
constexpr dtype part_type_of(dtype type) {
  return type == dtype::complex64 ? dtype::float32 : type == dtype::complex128 ? dtype::float64 : type;
}

/// Types of one kind can be averaged together, and converted to each other.
enum class type_kind : std::uint8_t { truth, integer, real, complex, foreign };

constexpr type_kind kind_of(std::optional<dtype> type) {
  return !type                          ? type_kind::foreign
         : type == dtype::boolean       ? type_kind::truth
         : is_real(*type)               ? type_kind::real
         : is_real(part_type_of(*type)) ? type_kind::complex
                                        : type_kind::integer;
}

/// Whether they differ in no more than their values, and their types within one kind.
inline bool are_alike(const stored_tensor& a, const stored_tensor& b) {
  return a.shape == b.shape && kind_of(a.type) == kind_of(b.type) &&
         (a.type || (a.foreign_type == b.foreign_type && a.bytes == b.bytes));
}

/// Whether some value of `from` is beyond the range of `to`.
inline bool may_overflow(dtype from, dtype to) {
  return from != to && (kind_of(to) == type_kind::integer || size_of(to) <= size_of(from));
}

} // namespace allsync::detail
