#pragma once

#include <allsync/tensor/text.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>

namespace allsync {

/// One signed number for each dimension: a tensor's extents or its strides.
///
/// Bad values are kept as given. The collective that receives them refuses them, so that every rank hears of it.
class extents {
public:
  static constexpr std::size_t max_rank = 8;
  /// Stands for an extent that may differ between ranks, where they compare shapes.
  static constexpr std::int64_t any = INT64_MIN;

  template <std::integral... Integers>
  constexpr extents(Integers... values) : values_{static_cast<std::int64_t>(values)...}, rank_(sizeof...(values)) {
    static_assert(sizeof...(values) <= max_rank, "allsync: a tensor has at most 8 dimensions.");
  }

  template <class Range>
    requires std::integral<std::iter_value_t<decltype(std::begin(std::declval<const Range&>()))>>
  constexpr extents(const Range& values) {
    for (const auto value : values) {
      push_back(static_cast<std::int64_t>(value));
    }
  }

  constexpr std::size_t rank() const { return rank_ < max_rank ? rank_ : max_rank; }
  constexpr bool has_too_many_dimensions() const { return rank_ > max_rank; }
  constexpr std::int64_t operator[](std::size_t dimension) const { return values_[dimension]; }
  constexpr std::int64_t& operator[](std::size_t dimension) { return values_[dimension]; }
  constexpr const std::int64_t* begin() const { return values_.data(); }
  constexpr const std::int64_t* end() const { return values_.data() + rank(); }

  /// The number of elements in a tensor of this shape.
  constexpr std::size_t product() const {
    std::size_t product = 1;
    for (std::size_t dimension = 0; dimension < rank(); ++dimension) {
      product *= static_cast<std::size_t>(values_[dimension]);
    }
    return product;
  }

  constexpr void push_back(std::int64_t value) {
    if (rank_ < max_rank) {
      values_[rank_] = value;
    }
    ++rank_;
  }

  friend constexpr bool operator==(const extents&, const extents&) = default;

private:
  std::array<std::int64_t, max_rank> values_{};
  std::size_t rank_ = 0;
};

/// "[2x3]", or "[]" for a 0-d tensor.
[[gnu::cold]] inline std::string to_string(const extents& shape) {
  std::string out;
  for (const std::int64_t extent : shape) {
    out += detail::text({out.empty() ? "" : "x", extent == extents::any ? "*" : detail::text_part(extent)});
  }
  return detail::text({"[", out, "]"});
}

} // namespace allsync
