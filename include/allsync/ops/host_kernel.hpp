#pragma once

#include <allsync/ops/arithmetic.hpp>
#include <allsync/ops/bfloat16_pairs.hpp>
#include <allsync/ops/instruction_set.hpp>
#include <allsync/ops/pack.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace allsync::detail {

/// Folds `bytes` from every source, in order, and stores the result to every target. A target may be a source.
struct fold_task {
  std::span<const std::byte* const> sources;
  std::span<std::byte* const> targets;
  std::size_t bytes;
  int ranks;             ///< What a mean divides by.
  std::size_t first = 0; ///< The index of the first element in its tensor or bucket.
};

template <class Value>
struct load_at {
  const std::byte* const* sources;
  std::size_t offset;

  [[gnu::always_inline]] Value operator()(int rank) const { return unaligned<Value>::load(sources[rank] + offset); }
};

/// Folds as many whole `Value`s as lie between `offset` and the end, and returns where it stopped.
template <class Arithmetic, class Value, class Op>
[[gnu::always_inline]] inline std::size_t fold_values(const Op& op, const fold_task task, std::size_t offset) {
  const divisor by(task.ranks);
  const int sources = static_cast<int>(task.sources.size());
  const std::size_t fetched = sizeof(Value) == wide_register ? length_to_fetch(task.bytes) : 0;
  for (; offset + sizeof(Value) <= task.bytes; offset += sizeof(Value)) {
    for (int rank = 0; rank < sources && fetched > 0; ++rank) {
      fetch_ahead(task.sources[rank], offset, fetched);
    }
    const Value result = fold<Arithmetic>(op, load_at<Value>{task.sources.data(), offset}, sources, by);
    for (std::byte* target : task.targets) {
      unaligned<Value>::store(target + offset, result);
    }
  }
  return offset;
}

template <class Arithmetic, class Pack, class Op>
[[gnu::always_inline]] inline std::size_t fold_packs(const Op& op, const fold_task& task) {
  if (task.sources.size() == 2 && task.targets.size() <= 2) {
    // With known counts the loops over ranks vanish, and the pointers stay in registers.
    const std::array sources{task.sources[0], task.sources[1]};
    const std::array targets{task.targets.front(), task.targets.back()};
    return fold_values<Arithmetic, Pack>(op, {sources, targets, task.bytes, task.ranks}, 0);
  }
  return fold_values<Arithmetic, Pack>(op, task, 0);
}

template <class Arithmetic, std::size_t Register, class Op>
[[gnu::always_inline]] inline void fold_all(const Op& op, const fold_task& task) {
  using lane = typename Arithmetic::lane;
  std::size_t offset = 0;
#ifndef __CUDA_ARCH__ // nvcc's device pass parses host code too, and rejects shared functions that meet a pack
  using pairs = bfloat16_pairs<Arithmetic, Op>;
  if constexpr (pairs::applies) {
    offset = fold_packs<pairs, pack<std::uint32_t, Register / sizeof(float)>>(pairs{}, task);
  } else if constexpr (Arithmetic::widest > 0) {
    offset = fold_packs<Arithmetic, pack<lane, Register / Arithmetic::widest>>(op, task);
  } else {
    offset = fold_packs<Arithmetic, lane>(op, task);
  }
#endif
  fold_values<Arithmetic, lane>(op, task, offset);
}

template <class Arithmetic, class Op>
void fold_narrow(const void* op, const fold_task& task) {
  fold_all<Arithmetic, narrow_register>(*static_cast<const Op*>(op), task);
}

template <class Arithmetic, class Op>
ALLSYNC_WIDE_TARGET void fold_wide(const void* op, const fold_task& task) {
  fold_all<Arithmetic, wide_register>(*static_cast<const Op*>(op), task);
}

/// What ranks on several hosts may do with a reduction, other than apply it to all ranks' values at once.
struct algebra {
  enum class weighting : std::uint8_t { none, sum, mean, given };

  bool regroups = false;            ///< Reducing partial results loses nothing.
  weighting kind = weighting::none; ///< How it is a weighted sum of floats, if it is one.
  const double* weights = nullptr;
  std::optional<dtype> wire{};

  bool is_weighted_sum() const { return kind != weighting::none; }
  double weight_of(int rank) const { return kind == weighting::given ? weights[rank] : 1; }
};

template <class T, class Op>
inline constexpr algebra algebra_of{
    builtin_op<Op> &&
        !(complex_element<T> && std::same_as<Op, prod_t>)&&!(half_element<T> && std::derived_from<Op, on_numbers>)&&!(
            std::integral<T> && std::same_as<Op, mean_t>),
    !real_element<T> || !one_of<Op, sum_t, mean_t> ? algebra::weighting::none
    : std::same_as<Op, sum_t>                      ? algebra::weighting::sum
                                                   : algebra::weighting::mean};

/// An op on one element type, erased to a kernel for this processor. It refers to the op, which must outlive it.
class host_reduction {
public:
  template <class T, class Op>
  host_reduction(std::type_identity<T> /*element*/, const Op& op)
      : op_(&op), kernel_(fold_narrow<arithmetic_t<T, Op>, Op>), keeps_a_lone_value_(detail::keeps_a_lone_value<T, Op>),
        algebra_(algebra_of<T, Op>) {
    if constexpr (arithmetic_t<T, Op>::widest > 0) {
      if (has_wide_registers()) {
        kernel_ = fold_wide<arithmetic_t<T, Op>, Op>;
      }
    }
  }

  /// A kernel that starts from the ranks' values times `weights`.
  host_reduction(const void* context, void (*kernel)(const void*, const fold_task&), const double* weights)
      : op_(context), kernel_(kernel), keeps_a_lone_value_(false), algebra_{false, algebra::weighting::given, weights} {
  }

  /// For a weighted sum of float32.
  void use_wire(wire_format format) { algebra_.wire = format.type; }
  const algebra& rules() const { return algebra_; }

  void operator()(const fold_task& task) const { kernel_(op_, task); }
  bool keeps_a_lone_value() const { return keeps_a_lone_value_; }

private:
  const void* op_;
  void (*kernel_)(const void*, const fold_task&);
  bool keeps_a_lone_value_;
  algebra algebra_;
};

} // namespace allsync::detail
