#pragma once

#include <allsync/engine/nccl/kernels.hpp>
#include <allsync/engine/nccl/native.hpp>
#include <allsync/ops/weighted_sum.hpp>
#include <allsync/tensor/tensor_ref.hpp>

#include <cstddef>
#include <optional>
#include <type_traits>

namespace allsync::nccl {

/// A tensor or a bucket, as NCCL's calls see it: one block of memory, or something that a kernel packs into one.
struct operand {
  std::byte* data = nullptr; ///< If it needs no packing.
  std::size_t size = 0;
  std::size_t element_size = 1;
  pack_launcher pack = nullptr;
  tiling tiles{};
  bool is_vetted = false;      ///< A bucket's addresses and placement are checked once, when it is made.
  bool must_be_copied = false; ///< It is registered with NCCL in a way that its peers' are not.

  operand() = default;

  template <class T, class Layout>
  explicit operand(const tensor_view<T, device_space, Layout>& source) : size(source.size()), element_size(sizeof(T)) {
    const detail::tensor_ref tensor(source);
    data = tensor.data;
    if constexpr (std::same_as<Layout, layout_strided>) {
      if (!tensor.is_contiguous()) {
        pack = packing_kernel<T>();
        tiles = {.tensor = tensor.data, .size = size, .layout = device_layout(tensor)};
      }
    }
  }

  /// Contiguous memory of the library's own, which needs no checks.
  explicit operand(const detail::tensor_ref& own)
      : data(own.data), size(own.size), element_size(size_of(own.type)), is_vetted(true) {}

  std::size_t bytes() const { return size * element_size; }
};

/// NCCL's own call where that is right, and our kernel otherwise. It refers to the op, which must outlive it.
struct reduction {
  std::optional<native_reduction> native;
  fold_launcher fold = nullptr;
  const void* op;
  bool keeps_a_lone_value;
  std::size_t result_size;
  pack_launcher convert = nullptr;
  std::size_t converted_size = result_size;
  double scale = 1;

  template <class T, class Op, accumulation Accumulation>
  reduction(std::type_identity<T> /*element*/, const Op& combine, Accumulation /*how*/)
      : op(&combine), keeps_a_lone_value(detail::keeps_a_lone_value<T, Op>), result_size(sizeof(T)) {
    if constexpr (constexpr auto right = right_reduction<T, Op, Accumulation>(); right.has_value()) {
      native = right;
    } else {
      fold = folding_kernel<detail::arithmetic_t<T, Op>, Op>();
    }
  }

  template <class Op>
  reduction(std::type_identity<float> element, const Op& combine, wire_format format)
      : reduction(element, combine, accumulate::wide) {
    use_wire<Op>(format, detail::result_type::same);
  }

  /// A plain mean needs no conversion before it travels. Other weights are applied while packing, in float32 or wider.
  template <class T>
  reduction(std::type_identity<T> /*element*/, const detail::rank_weights& weights, detail::result_type result,
            wire_format format)
      : op(&mean), keeps_a_lone_value(true), result_size(sizeof(detail::real_t<T>)), scale(weights.own()) {
    if (!weights.is_mean() || (half_element<T> && result == detail::result_type::same)) {
      convert = converting_kernel<T, detail::real_t<T>>();
      native = bare_reduction<detail::real_t<T>, sum_t>();
    } else if constexpr (half_element<T>) {
      fold = folding_kernel<detail::widened_mean<T>, mean_t>();
      keeps_a_lone_value = false;
    } else {
      native = bare_reduction<T, mean_t>();
    }
    if constexpr (std::same_as<T, float>) {
      scale *= format.type ? weights.ranks() : 1; // it travels at its own magnitude, and the mean divides
      use_wire<mean_t>(format, result);
    }
  }

  /// `data` as it travels.
  operand applied_to(operand data) const {
    if (convert != nullptr) {
      data.tiles = data.pack != nullptr ? data.tiles : tiling{.tensor = data.data, .size = data.size};
      data.tiles.scale = scale;
      data.pack = convert;
      data.element_size = converted_size;
    }
    return data;
  }

private:
  template <class Op>
  void use_wire(wire_format format, detail::result_type result) {
    const auto use = [&]<class Half>(std::type_identity<Half>) {
      const bool is_widened = result == detail::result_type::real;
      native.reset();
      convert = converting_kernel<float, Half>();
      fold = is_widened ? folding_kernel<detail::widened_mean<Half>, mean_t>()
                        : folding_kernel<detail::arithmetic_t<Half, Op>, Op>();
      converted_size = sizeof(Half);
      result_size = is_widened ? sizeof(float) : sizeof(Half);
    };
    if (format.type) {
      format.type == dtype::float16 ? use(std::type_identity<float16>{}) : use(std::type_identity<bfloat16>{});
    }
  }
};

} // namespace allsync::nccl
