#pragma once

#include <allsync/ops/arithmetic.hpp>
#include <allsync/ops/host_kernel.hpp>
#include <allsync/ops/sweep.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

// The sum of each rank's values times that rank's weight, in float32 or wider.
namespace allsync::detail {

/// The type that arithmetic on `T` is done in.
template <class T>
using real_t = operand_t<T>;

constexpr dtype real_type_of(dtype type) { return type == dtype::float64 ? dtype::float64 : dtype::float32; }
constexpr bool is_half(dtype type) { return type == dtype::float16 || type == dtype::bfloat16; }
constexpr bool is_real(dtype type) { return is_half(type) || type == real_type_of(type); }

/// Calls `visitor(std::type_identity<T>{})` with the floating-point type that `type` stands for.
template <class Visitor>
void visit_real(dtype type, Visitor visitor) {
  visit_dtype(type, [&]<class T>(std::type_identity<T> element) {
    if constexpr (real_element<T>) {
      visitor(element);
    }
  });
}

/// Reads and writes `T`s as `real_t<T>`s.
template <class T>
using as_real = arithmetic_t<T, sum_t>;

/// One weight for each rank of a group.
class rank_weights {
public:
  rank_weights(int rank, int size) : rank_(rank), doubles_(size), floats_(size) {}

  /// `is_mean` says that every weight is one over the number of ranks, for which an engine may have a call of its own.
  template <class WeightOf>
  void assign(bool is_mean, WeightOf weight_of) {
    is_mean_ = is_mean;
    for (std::size_t rank = 0; rank < doubles_.size(); ++rank) {
      floats_[rank] = static_cast<float>(doubles_[rank] = weight_of(rank));
    }
  }

  float divisor = 1; ///< For a `weighing`. Unlike a weight of one third, it leaves an exact mean exact.

  bool is_mean() const { return is_mean_; }
  int ranks() const { return static_cast<int>(doubles_.size()); }
  double own() const { return doubles_[rank_]; }

  template <class Real>
  const Real* as() const {
    return std::get<const Real*>(std::pair(doubles_.data(), floats_.data()));
  }

private:
  int rank_;
  bool is_mean_ = true;
  std::vector<double> doubles_;
  std::vector<float> floats_;
};

/// Whether a weighted sum of 16-bit floats is rounded back to them, or kept as float32.
enum class result_type : std::uint8_t { same, real };

/// The `Lanes` elements from `index` on, as reals.
template <class T, std::size_t Lanes>
[[gnu::always_inline]] inline auto load_real(const std::byte* data, std::size_t index) {
  return as_real<T>::lift(unaligned<lanes_of<typename as_real<T>::lane, Lanes>>::load(data + index * sizeof(T)));
}

template <class T, class Values>
[[gnu::always_inline]] inline void store_real(std::span<std::byte* const> targets, std::size_t index,
                                              const Values& values) {
  const auto stored = as_real<T>::lower(values, divisor(1));
  for (std::byte* target : targets) {
    unaligned<std::remove_const_t<decltype(stored)>>::store(target + index * sizeof(T), stored);
  }
}

/// The weighted sum of `sources` at `index`, added in rank order.
template <class T, std::size_t Lanes>
[[gnu::always_inline]] inline auto weigh(std::span<const std::byte* const> sources, const real_t<T>* weights,
                                         std::size_t index) {
  auto total = load_real<T, Lanes>(sources[0], index) * weights[0];
  for (std::size_t rank = 1; rank < sources.size(); ++rank) {
    total = total + load_real<T, Lanes>(sources[rank], index) * weights[rank];
  }
  return total;
}

template <class T, class Result>
struct weighing {
  static constexpr bool takes_packs = true;
  fold_task task;
  const real_t<T>* weights;
  real_t<T> by;

  template <std::size_t Lanes>
  [[gnu::always_inline]] void at(std::size_t index) const {
    const auto total = weigh<T, Lanes>(task.sources, weights, index);
    store_real<Result>(task.targets, index, by == 1 ? total : total / by);
  }

  static void kernel(const void* weights, const fold_task& task) {
    const auto& given = *static_cast<const rank_weights*>(weights);
    weighing body{task, given.as<real_t<T>>(), given.divisor};
    sweep<real_t<T>>(body, task.bytes / sizeof(T));
  }
};

/// It refers to `weights`.
template <real_element T>
host_reduction weighted_reduction(const rank_weights& weights, result_type result) {
  return {&weights, result == result_type::real ? weighing<T, real_t<T>>::kernel : weighing<T, T>::kernel,
          weights.as<double>()};
}

} // namespace allsync::detail
