#pragma once

#include <allsync/probe/value.hpp>
#include <allsync/tensor/text.hpp>
#include <allsync/tensor/view.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace allsync {

/// `none` is for a probe that only has counts.
enum class probe_kind : std::uint8_t { none, number, string, list, tensor, object };

constexpr std::string_view name_of(probe_kind kind) {
  return std::array{
      "nothing", "a number", "a string", "a list", "a tensor", "an object"}[static_cast<std::size_t>(kind)];
}

/// What the ranks recorded under one name.
struct probe {
  std::string name{};
  probe_kind kind = probe_kind::none;
  bool is_reduced = false;
  std::vector<int> ranks{};           ///< Of the world, ascending: those that recorded it.
  std::vector<std::size_t> lengths{}; ///< For each of them, its items in a list or its rows in a tensor.
  /// A list's items in rank order, or one reduced number, or else one value for each of `ranks`.
  std::vector<probe_value> values{};
  probe_counts counts{}; ///< Over these ranks and the whole run.

  dtype type = dtype::uint8; ///< These are a tensor's.
  extents shape{};
  std::shared_ptr<std::byte> data{};
  std::string object_type{};

  /// The values, which must be numbers.
  std::vector<double> numbers() const {
    require(kind == probe_kind::number || kind == probe_kind::list, "numbers");
    std::vector<double> out;
    for (const probe_value& value : values) {
      require(value.index() != 3, "numbers");
      out.push_back(value.index() == 0   ? static_cast<double>(std::get<0>(value))
                    : value.index() == 1 ? static_cast<double>(std::get<1>(value))
                                         : std::get<2>(value));
    }
    return out;
  }

  double number() const {
    require(kind == probe_kind::number && values.size() == 1, "one number; gather it with an op such as as::mean");
    return numbers().front();
  }

  std::vector<std::string> strings() const {
    require(kind == probe_kind::string || kind == probe_kind::list, "strings");
    std::vector<std::string> out;
    for (const probe_value& value : values) {
      require(value.index() == 3, "strings");
      out.push_back(std::get<3>(value));
    }
    return out;
  }

  /// In host memory, which this probe owns.
  template <element T>
  tensor_view<const T> tensor() const {
    require(kind == probe_kind::tensor && type == dtype_of<T>, detail::text({"a tensor of ", name_of(dtype_of<T>)}));
    return {reinterpret_cast<const T*>(data.get()), shape};
  }

  /// Each count over their total.
  std::map<probe_value, double> frequencies() const {
    double total = 0;
    for (const auto& [value, count] : counts) {
      total += static_cast<double>(count);
    }
    std::map<probe_value, double> out;
    for (const auto& [value, count] : counts) {
      out.emplace_hint(out.end(), value, static_cast<double>(count) / total);
    }
    return out;
  }

  void require(bool holds, std::string_view what) const {
    if (!holds) {
      throw error(detail::text({"allsync: probe ", detail::quote(name), " does not hold ", what}));
    }
  }
};

/// What `gather_probes` returns.
struct probe_report {
  std::map<std::string, probe, std::less<>> probes{};
  std::vector<int> ranks{}; ///< Of the world: the group that it was gathered over.
  std::string scope{};      ///< If it was gathered over a scope, its name and the group's key.
  std::string group{};
  bool is_first = false; ///< True on one rank of the group: the root, or else its first.

  bool contains(std::string_view name) const { return probes.contains(name); }

  const probe& operator[](std::string_view name) const {
    const auto found = probes.find(name);
    if (found == probes.end()) {
      throw error(detail::text({"allsync: this report has no probe ", detail::quote(name)}));
    }
    return found->second;
  }
};

} // namespace allsync
