#pragma once

#include <allsync/tensor/concepts.hpp>

#include <Eigen/Core>

#include <concepts>
#include <type_traits>

namespace allsync {
namespace detail {

/// Declared only. It also finds the base of a type that is derived from an Eigen type.
template <class Derived>
Derived* eigen_base_of(const Eigen::DenseBase<Derived>* source);

} // namespace detail

template <>
struct element_traits<Eigen::half> {
  using type = float16;
};

template <>
struct element_traits<Eigen::bfloat16> {
  using type = bfloat16;
};

/// Makes Eigen's matrices and arrays tensors, with their blocks, maps, references and transposes. A vector has one
/// dimension, and anything else has rows x columns, whatever its order in memory.
template <class Dense>
  requires requires(Dense* source) { detail::eigen_base_of(source); }
struct tensor_traits<Dense> {
  static constexpr bool is_plain = std::derived_from<Dense, Eigen::PlainObjectBase<typename Dense::PlainObject>>;
  static constexpr bool is_borrowed = !is_plain;

  static auto view(auto& source) {
    static_assert((Dense::Flags & Eigen::DirectAccessBit) != 0,
                  "allsync: this Eigen expression has no memory of its own; assign it to a matrix first.");
    if constexpr (Dense::IsVectorAtCompileTime && Dense::InnerStrideAtCompileTime == 1) {
      return allsync::view(source.data(), {source.size()});
    } else if constexpr (Dense::IsVectorAtCompileTime) {
      return allsync::view(source.data(), {source.size()}, {source.innerStride()});
    } else if constexpr (is_plain && Dense::IsRowMajor) {
      return allsync::view(source.data(), {source.rows(), source.cols()});
    } else {
      return allsync::view(source.data(), {source.rows(), source.cols()}, {source.rowStride(), source.colStride()});
    }
  }
};

} // namespace allsync
