#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace allsync::detail {

struct index_range {
  std::size_t first = 0;
  std::size_t count = 0;

  index_range after(std::size_t skipped) const { return {first + skipped, count - skipped}; }

  /// The `index`th part of this range when it is cut every `length` elements; empty past the end.
  index_range chunk(std::size_t index, std::size_t length) const {
    const std::size_t skipped = std::min(index * length, count);
    return {first + skipped, std::min(length, count - skipped)};
  }
};

constexpr std::size_t divide_up(std::size_t value, std::size_t step) { return (value + step - 1) / step; }
constexpr std::size_t round_up(std::size_t value, std::size_t step) { return divide_up(value, step) * step; }

/// Consecutive slices of a tensor, one for each rank.
class partition {
public:
  /// Near-equal slices that start at multiples of `granule` elements.
  partition(std::size_t total, int ranks, std::size_t granule)
      : total_(total), longest_(round_up(divide_up(total, static_cast<std::size_t>(ranks)), granule)) {}

  /// Slice `r` runs from `offsets[r]` to `offsets[r + 1]`. The offsets must outlive the partition.
  explicit partition(std::span<const std::size_t> offsets) : offsets_(offsets), total_(offsets.back()) {
    for (std::size_t rank = 0; rank + 1 < offsets.size(); ++rank) {
      longest_ = std::max(longest_, offsets[rank + 1] - offsets[rank]);
    }
  }

  index_range operator[](int rank) const {
    const auto index = static_cast<std::size_t>(rank);
    return offsets_.empty() ? index_range{0, total_}.chunk(index, longest_)
                            : index_range{offsets_[index], offsets_[index + 1] - offsets_[index]};
  }

  std::size_t total() const { return total_; }
  /// No slice is longer than this.
  std::size_t longest() const { return longest_; }

private:
  std::span<const std::size_t> offsets_;
  std::size_t total_;
  std::size_t longest_ = 0;
};

/// Who receives a result: every rank, or one.
struct audience {
  static constexpr int everyone = -1;
  int receiver = everyone;

  bool is_everyone() const { return receiver == everyone; }
  bool includes(int rank) const { return receiver == everyone || receiver == rank; }
};

} // namespace allsync::detail
