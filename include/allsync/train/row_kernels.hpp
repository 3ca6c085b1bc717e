#pragma once

#include <allsync/ops/weighted_sum.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>

// The kernels that join and merge the rows of sparse gradients.
namespace allsync::detail {

/// One input row that goes into a merged row.
struct addend {
  std::int64_t target; ///< The table's row.
  std::size_t row;
  double weight;

  bool operator<(const addend& other) const {
    return target < other.target || (target == other.target && row < other.row);
  }
};

/// An element of the merged rows is the weighted sum of its addends, in their order.
template <class T>
struct merge_rows {
  const T* inputs;
  const addend* addends;
  const std::size_t* first_addends; ///< For each merged row, and then the end.
  real_t<T>* merged;
  std::size_t width;

  template <class Values>
  ALLSYNC_HOST_DEVICE static Values added(const Values& total, const Values& input, real_t<T> weight) {
    return total + input * weight;
  }

  ALLSYNC_HOST_DEVICE void operator()(std::size_t index) const {
    real_t<T> total = 0;
    for (std::size_t i = first_addends[index / width]; i < first_addends[index / width + 1]; ++i) {
      total = added(total, static_cast<real_t<T>>(inputs[addends[i].row * width + index % width]),
                    static_cast<real_t<T>>(addends[i].weight));
    }
    merged[index] = total;
  }
};

/// Adds one input row to its merged row, on the host's packs.
template <class T>
struct add_row {
  static constexpr bool takes_packs = true;
  const std::byte* input;
  const std::byte* coming; ///< A later input row, which the processor cannot foresee.
  std::byte* merged;
  real_t<T> weight;
  bool is_first;

  template <std::size_t Lanes>
  [[gnu::always_inline]] void at(std::size_t column) const {
    using values = lanes_of<real_t<T>, Lanes>;
    __builtin_prefetch(coming + column * sizeof(T));
    const values total = is_first ? values(0) : load_real<real_t<T>, Lanes>(merged, column);
    unaligned<values>::store(merged + column * sizeof(real_t<T>),
                             merge_rows<T>::added(total, load_real<T, Lanes>(input, column), weight));
  }
};

template <class T>
void merge_on_host(const merge_rows<T>& work, std::size_t rows) {
  const auto input_of = [&, last = work.first_addends[rows] - 1](std::size_t index) {
    return reinterpret_cast<const std::byte*>(work.inputs + work.addends[std::min(index, last)].row * work.width);
  };
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t i = work.first_addends[row]; i < work.first_addends[row + 1]; ++i) {
      add_row<T> body{input_of(i), input_of(i + 4), reinterpret_cast<std::byte*>(work.merged + row * work.width),
                      static_cast<real_t<T>>(work.addends[i].weight), i == work.first_addends[row]};
      sweep<real_t<T>>(body, work.width);
    }
  }
}

template <class Real>
struct join_rows {
  const Real* first;
  std::size_t first_size;
  const Real* second;
  Real* both;
  ALLSYNC_HOST_DEVICE void operator()(std::size_t index) const {
    both[index] = index < first_size ? first[index] : second[index - first_size];
  }
};

} // namespace allsync::detail
