#pragma once

#include <allsync/checkpoint/averager.hpp>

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
  bool ignore_types = false; ///< Whether float16 1.5 equals float32 1.5.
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
    // Only integers need more than float64, which is several times as fast.
    kind_of(a.stored->type) == type_kind::integer ? compare_as<long double>(found) : compare_as<double>(found);
  }

  static std::uint64_t numbers_in(const stored_tensor& stored) { return stored.bytes / size_of(number_type(stored)); }

private:
  struct side {
    const checkpoint& file;
    const stored_tensor* stored = nullptr;
    std::vector<std::byte> bytes{};
  };

  static dtype number_type(const stored_tensor& stored) {
    return !stored.type || stored.type == dtype::boolean ? dtype::uint8 : part_type_of(*stored.type);
  }

  template <class Number>
  static void widen_into(Number* out, const side& from, index_range range) {
    visit_dtype(number_type(*from.stored), [&]<class T>(std::type_identity<T>) {
      if constexpr (!complex_element<T>) {
        for (std::size_t index = 0; index < range.count; ++index) {
          const T value = unaligned<T>::load(&from.bytes[(range.first + index) * sizeof(T)]);
          out[index] = static_cast<Number>(static_cast<operand_t<T>>(value));
        }
      }
    });
  }

  template <class Number>
  void compare_as(tensor_difference& found) const {
    constexpr std::size_t block = 256;
    const bool is_exact = !sides_[0].stored->type;
    const index_range all{0, sides_[0].bytes.size() / size_of(number_type(*sides_[0].stored))};
    Number a[block];
    Number b[block];
    for (std::size_t part = 0; part * block < all.count; ++part) {
      const index_range range = all.chunk(part, block);
      widen_into(a, sides_[0], range);
      widen_into(b, sides_[1], range);
      for (std::size_t index = 0; index < range.count; ++index) {
        if (a[index] == b[index] || (std::isnan(a[index]) && std::isnan(b[index]))) {
          continue;
        }
        const auto gap = static_cast<double>(std::abs(a[index] - b[index]));
        const double allowed = options_.absolute + options_.relative * static_cast<double>(std::abs(b[index]));
        found.unequal += is_exact || !is_finite(gap) || gap > allowed ? 1 : 0;
        found.largest = std::max(found.largest, is_finite(gap) ? gap : std::numeric_limits<double>::infinity());
      }
    }
  }

  std::array<side, 2> sides_;
  const diff_options& options_;
};

inline bool are_comparable(const stored_tensor& a, const stored_tensor& b) {
  return a.shape == b.shape && kind_of(a.type) == kind_of(b.type) && a.foreign_type == b.foreign_type &&
         a.units() == b.units() && (a.type || a.bytes == b.bytes);
}

} // namespace detail

/// Compares two checkpoints, of any formats, tensor by tensor.
inline difference diff(const checkpoint& first, const checkpoint& second, const diff_options& options = {}) {
  if (!detail::is_amount(options.absolute) || !detail::is_amount(options.relative)) {
    throw error("allsync: a tolerance must be finite and not negative");
  }
  bool in_parallel = true;
  difference result;
  detail::job_queue jobs;
  for (const stored_tensor& ours : first.tensors) {
    const stored_tensor* theirs = second.find(ours.name);
    tensor_difference& found = result.tensors.emplace_back(
        tensor_difference{ours.name, to_string(ours), theirs != nullptr ? to_string(*theirs) : ""});
    if (theirs != nullptr && detail::are_comparable(ours, *theirs)) {
      found.compared = detail::comparer::numbers_in(ours);
      found.second = options.ignore_types ? found.first : found.second;
      jobs.add(result.tensors.size() - 1, ours.units(), ours.unit,
               detail::block_units(ours.grain > theirs->grain ? ours : *theirs));
      in_parallel = in_parallel && !detail::is_serial(ours) && !detail::is_serial(*theirs);
    } else if (found.first == found.second) { // strings of other lengths
      found.unequal = found.compared = std::max(ours.bytes, theirs->bytes);
    }
  }
  std::mutex mutex;
  jobs.run(in_parallel, options.on_progress, [&] {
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
