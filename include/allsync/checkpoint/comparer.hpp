#pragma once

#include <allsync/checkpoint/contents.hpp>
#include <allsync/checkpoint/real_kernels.hpp>
#include <allsync/checkpoint/type_kind.hpp>
#include <allsync/ops/pack.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string_view>
#include <type_traits>
#include <vector>

namespace allsync::detail {

/// Counts the gaps that are too large, and finds the largest, in each lane.
struct gap_finder {
  static constexpr bool takes_packs = true;
  const std::byte* first;
  const std::byte* second;
  double absolute;
  double relative;
  std::array<double, wide_register / sizeof(double)> unequal{};
  std::array<double, wide_register / sizeof(double)> largest{};

  template <std::size_t Lanes>
  [[gnu::always_inline]] void at(std::size_t index) {
    using values = lanes_of<double, Lanes>;
    using memory = unaligned<values>;
    const values b = load_real<double, Lanes>(second, index);
    const values gap = bits_as<double>(bits_as<std::int64_t>(load_real<double, Lanes>(first, index) - b) & INT64_MAX);
    const values allowed = bits_as<double>(bits_as<std::int64_t>(b) & INT64_MAX) * relative + absolute;
    auto* const counts = reinterpret_cast<std::byte*>(unequal.data());
    auto* const peaks = reinterpret_cast<std::byte*>(largest.data());
    memory::store(counts, memory::load(counts) + select(gap > allowed, values(1.0), values(0.0)));
    memory::store(peaks, select(gap > memory::load(peaks), gap, memory::load(peaks)));
  }
};

/// Compares parts of tensors, in buffers of its own.
class comparer {
public:
  struct findings {
    std::uint64_t unequal = 0;
    double largest = 0;
  };

  comparer(const checkpoint& first, const checkpoint& second, double absolute, double relative)
      : sides_{side{first}, side{second}}, absolute_(absolute), relative_(relative) {}

  findings compare(std::string_view name, index_range range) {
    findings found;
    auto& [a, b] = sides_;
    for (side& each : sides_) {
      each.stored = &each.file.at(name);
      each.bytes.resize(range.count * each.stored->unit);
      each.file.read(*each.stored, each.bytes, range.first * each.stored->unit);
    }
    if (a.stored->type == b.stored->type && std::memcmp(a.bytes.data(), b.bytes.data(), a.bytes.size()) == 0) {
      return found;
    }
    const index_range all{0, numbers_in(*a.stored, a.bytes.size())};
    for (std::size_t part = 0; part * block < all.count; ++part) {
      if (!compare_finite_reals(all.chunk(part, block), found)) {
        compare_one_by_one(all.chunk(part, block), found);
      }
    }
    return found;
  }

  static std::uint64_t numbers_in(const stored_tensor& stored, std::uint64_t bytes) {
    return bytes / size_of(number_type(stored));
  }

private:
  static constexpr std::size_t block = 1024;

  struct side {
    const checkpoint& file;
    const stored_tensor* stored = nullptr;
    std::vector<std::byte> bytes{};
    std::array<std::byte, block * sizeof(double)> reals{};
  };

  static dtype number_type(const stored_tensor& stored) {
    return !stored.type || stored.type == dtype::boolean ? dtype::uint8 : part_type_of(*stored.type);
  }

  /// The common case, in packs. Returns false for any other.
  bool compare_finite_reals(index_range range, findings& found) {
    for (side& each : sides_) {
      const dtype type = number_type(*each.stored);
      const std::byte* values = &each.bytes[range.first * size_of(type)];
      if (!is_real(type) || has_nonfinite(type, values, range.count)) {
        return false;
      }
      accumulate_reals(type, values, 1, true, each.reals.data(), floats_.data(), range.count);
    }
    gap_finder gaps{sides_[0].reals.data(), sides_[1].reals.data(), absolute_, relative_};
    sweep<double>(gaps, range.count);
    for (std::size_t lane = 0; lane < gaps.largest.size(); ++lane) {
      found.unequal += static_cast<std::uint64_t>(gaps.unequal[lane]);
      found.largest = std::max(found.largest, gaps.largest[lane]);
    }
    return true;
  }

  /// A long double holds every 64-bit integer.
  static long double number_at(const side& from, std::size_t index) {
    long double number = 0;
    visit_dtype(number_type(*from.stored), [&]<class T>(std::type_identity<T>) {
      if constexpr (!complex_element<T>) {
        number = static_cast<operand_t<T>>(unaligned<T>::load(&from.bytes[index * sizeof(T)]));
      }
    });
    return number;
  }

  void compare_one_by_one(index_range range, findings& found) const {
    const bool is_exact = !sides_[0].stored->type;
    for (std::size_t index = range.first; index < range.first + range.count; ++index) {
      const long double a = number_at(sides_[0], index);
      const long double b = number_at(sides_[1], index);
      if (const auto x = static_cast<double>(a), y = static_cast<double>(b); !is_finite(x) || !is_finite(y)) {
        // By their bits, since under -ffast-math a NaN compares equal to anything.
        if (bit_cast<std::int64_t>(x) != bit_cast<std::int64_t>(y) && !(is_nan(x) && is_nan(y))) {
          ++found.unequal;
          found.largest = std::numeric_limits<double>::infinity();
        }
      } else if (a != b) {
        const auto gap = static_cast<double>(std::abs(a - b));
        found.unequal += is_exact || gap > absolute_ + relative_ * std::abs(y) ? 1 : 0;
        found.largest = std::max(found.largest, gap);
      }
    }
  }

  std::array<std::byte, block * sizeof(float)> floats_{};
  std::array<side, 2> sides_;
  double absolute_;
  double relative_;
};

} // namespace allsync::detail
