#pragma once

#include <allsync/ops/weighted_sum.hpp>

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

  /// `load(first)` gives one or more elements of the input row that starts at `first`.
  template <class Values, class Load>
  ALLSYNC_HOST_DEVICE Values total(std::size_t row, const Load& load) const {
    Values added(0);
    for (std::size_t i = first_addends[row]; i < first_addends[row + 1]; ++i) {
      added = added + load(addends[i].row * width) * static_cast<real_t<T>>(addends[i].weight);
    }
    return added;
  }

  struct one_column {
    const T* column;
    ALLSYNC_HOST_DEVICE real_t<T> operator()(std::size_t first) const { return static_cast<real_t<T>>(column[first]); }
  };

  ALLSYNC_HOST_DEVICE void operator()(std::size_t index) const {
    merged[index] = total<real_t<T>>(index / width, one_column{inputs + index % width});
  }
};

/// The same for one row, on the host's packs.
template <class T>
struct merge_row {
  static constexpr bool takes_packs = true;
  merge_rows<T> work;
  std::size_t row;

  template <std::size_t Lanes>
  struct columns {
    const T* first_column;
    ALLSYNC_HOST_DEVICE auto operator()(std::size_t first) const {
      if constexpr (Lanes == 1) {
        return typename merge_rows<T>::one_column{first_column}(first);
      } else {
        return load_real<T, Lanes>(reinterpret_cast<const std::byte*>(first_column), first);
      }
    }
  };

  template <std::size_t Lanes>
  [[gnu::always_inline]] void at(std::size_t column) const {
    using values = lanes_of<real_t<T>, Lanes>;
    unaligned<values>::store(reinterpret_cast<std::byte*>(work.merged + row * work.width + column),
                             work.template total<values>(row, columns<Lanes>{work.inputs + column}));
  }
};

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
