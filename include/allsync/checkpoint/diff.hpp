#pragma once

#include <allsync/checkpoint/averager.hpp>
#include <allsync/checkpoint/nan.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <mutex>
#include <string>
#include <type_traits>
#include <vector>

namespace allsync {

/// Numbers count as equal if |a - b| <= absolute + relative x |b|. Two NaNs are equal.
struct diff_options {
  double absolute = 0;
  double relative = 0;
  bool ignore_types = false; ///< Whether float32 1 equals float16 1, int64 1 and true.
  detail::job_queue::progress on_progress{};
};

struct tensor_difference {
  std::string name;
  std::string first{}; ///< Its type and shape there, or nothing if it is not there.
  std::string second{};
  std::uint64_t unequal = 0; ///< How many of its numbers are; of a type without arithmetic, how many bytes.
  std::uint64_t compared = 0;
  double largest = 0; ///< Of the differences; infinite where only one side is a NaN.
};

struct difference {
  std::vector<tensor_difference> tensors{}; ///< Only those that differ.
  std::vector<std::string> metadata{};      ///< The keys whose values differ, or that only one side has.

  bool empty() const { return tensors.empty() && metadata.empty(); }
};

namespace detail {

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
  comparer(const checkpoint& first, const checkpoint& second, const diff_options& options)
      : sides_{side{first}, side{second}}, options_(options) {}

  /// Adds what it finds to `found`, whose name both sides have.
  void compare(index_range range, tensor_difference& found) {
    auto& [a, b] = sides_;
    for (side& each : sides_) {
      each.stored = &each.file.at(found.name);
      each.bytes.resize(range.count * each.stored->unit);
      each.file.read(*each.stored, each.bytes, range.first * each.stored->unit);
    }
    if (a.stored->type == b.stored->type && std::memcmp(a.bytes.data(), b.bytes.data(), a.bytes.size()) == 0) {
      return;
    }
    const index_range all{0, numbers_in(*a.stored, a.bytes.size())};
    for (std::size_t part = 0; part * block < all.count; ++part) {
      if (!compare_finite_reals(all.chunk(part, block), found)) {
        compare_one_by_one(all.chunk(part, block), found);
      }
    }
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
  bool compare_finite_reals(index_range range, tensor_difference& found) {
    for (side& each : sides_) {
      const dtype type = number_type(*each.stored);
      const std::byte* values = &each.bytes[range.first * size_of(type)];
      if (!is_real(type) || has_nonfinite(type, values, range.count)) {
        return false;
      }
      accumulate_reals(type, values, 1, true, each.reals.data(), floats_.data(), range.count);
    }
    gap_finder gaps{sides_[0].reals.data(), sides_[1].reals.data(), options_.absolute, options_.relative};
    sweep<double>(gaps, range.count);
    for (std::size_t lane = 0; lane < gaps.largest.size(); ++lane) {
      found.unequal += static_cast<std::uint64_t>(gaps.unequal[lane]);
      found.largest = std::max(found.largest, gaps.largest[lane]);
    }
    return true;
  }

  /// Which holds every 64-bit integer.
  static long double number_at(const side& from, std::size_t index) {
    long double number = 0;
    visit_dtype(number_type(*from.stored), [&]<class T>(std::type_identity<T>) {
      if constexpr (!complex_element<T>) {
        number = static_cast<operand_t<T>>(unaligned<T>::load(&from.bytes[index * sizeof(T)]));
      }
    });
    return number;
  }

  void compare_one_by_one(index_range range, tensor_difference& found) const {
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
        found.unequal += is_exact || gap > options_.absolute + options_.relative * std::abs(y) ? 1 : 0;
        found.largest = std::max(found.largest, gap);
      }
    }
  }

  std::array<std::byte, block * sizeof(float)> floats_{};
  std::array<side, 2> sides_;
  const diff_options& options_;
};

/// Whether its elements are single numbers: bools, integers or floats.
inline bool has_plain_numbers(const stored_tensor& stored) {
  return stored.type && kind_of(stored.type) != type_kind::complex;
}

inline bool are_comparable(const stored_tensor& a, const stored_tensor& b, bool ignores_types) {
  return are_alike(a, b) || (ignores_types && a.shape == b.shape && has_plain_numbers(a) && has_plain_numbers(b));
}

} // namespace detail

/// Compares two checkpoints, of any formats, tensor by tensor.
inline difference diff(const checkpoint& first, const checkpoint& second, const diff_options& options = {}) {
  if (!detail::is_amount(options.absolute) || !detail::is_amount(options.relative)) {
    throw error("allsync: a tolerance must be finite and not negative");
  }
  difference result;
  detail::job_queue jobs;
  for (const stored_tensor& ours : first.tensors) {
    const stored_tensor* theirs = second.find(ours.name);
    tensor_difference& found = result.tensors.emplace_back(
        tensor_difference{ours.name, to_string(ours), theirs != nullptr ? to_string(*theirs) : ""});
    if (theirs != nullptr && detail::are_comparable(ours, *theirs, options.ignore_types)) {
      found.compared = detail::comparer::numbers_in(ours, ours.bytes);
      found.second = options.ignore_types ? found.first : found.second;
      jobs.add(result.tensors.size() - 1, ours.units(), ours.unit,
               detail::block_units(ours.grain > theirs->grain ? ours : *theirs));
    } else if (found.first == found.second) { // strings of other lengths
      found.unequal = found.compared = std::max(ours.bytes, theirs->bytes);
    }
  }
  std::mutex mutex;
  jobs.run(true, options.on_progress, [&] {
    detail::comparer worker(first, second, options);
    while (const auto job = jobs.take()) {
      tensor_difference& whole = result.tensors[job->tensor];
      tensor_difference part{whole.name};
      worker.compare(job->range, part);
      const std::scoped_lock lock(mutex);
      whole.unequal += part.unequal;
      whole.largest = std::max(whole.largest, part.largest);
    }
  });
  std::erase_if(result.tensors, [](const auto& found) { return found.unequal == 0 && found.first == found.second; });
  for (const std::string& name : detail::names_only_in(second, first)) {
    result.tensors.push_back({name, "", to_string(second.at(name))});
  }
  auto all = first.metadata;
  all.insert(second.metadata.begin(), second.metadata.end());
  for (const auto& [key, value] : all) {
    if (!first.metadata.contains(key) || !second.metadata.contains(key) || second.metadata.at(key) != value) {
      result.metadata.push_back(key);
    }
  }
  return result;
}

} // namespace allsync
