#pragma once

#include <allsync/checkpoint/comparer.hpp>
#include <allsync/checkpoint/jobs.hpp>

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <string>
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
    detail::comparer worker(first, second, options.absolute, options.relative);
    while (const auto job = jobs.take()) {
      tensor_difference& whole = result.tensors[job->tensor];
      const detail::comparer::findings part = worker.compare(whole.name, job->range);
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
