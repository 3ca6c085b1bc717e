#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/ops/weighted_sum.hpp>
#include <allsync/train/engine_table.hpp>
#include <allsync/train/entry.hpp>
#include <allsync/train/kernels.hpp>
#include <allsync/train/row_kernels.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace allsync::detail {

/// The gradient of an embedding table, as the rows that were touched. Indices stay on the host, which needs their
/// number to make the calls; values stay in the engine's memory, as float32 or wider.
///
/// Each rank merges its own duplicates before anything travels, so the traffic grows with the distinct rows touched.
template <communicator Communicator>
class sparse_gradient {
public:
  explicit sparse_gradient(const entry& table)
      : name_(table.name), table_rows_(table.shape[0]), width_(table.shape[1]),
        type_(real_type_of(table.value.tensor.type)) {}

  /// Adds `values`, one row for each of `rows`, to what this rank has for the step.
  template <class T>
  void add(const Communicator& comm, std::span<const std::int64_t> rows, const T* values, std::size_t count) {
    if (std::exchange(is_reduced_, false)) {
      clear();
    }
    const auto outside =
        std::find_if(rows.begin(), rows.end(), [&](std::int64_t row) { return row < 0 || row >= table_rows_; });
    if (outside != rows.end() || count != rows.size() * width_) {
      flaw_ = outside != rows.end()
                  ? text({"row ", *outside, " is outside ", quote(name_), ", which has ", table_rows_, " rows"})
                  : text({"the gradient of ", quote(name_), " has ", count, " values for ", rows.size(), " rows of ",
                          width_});
      return;
    }
    indices_.assign(rows.begin(), rows.end());
    if (rows_.empty()) {
      return merge(comm, values, rows_, own_, [](std::size_t /*input*/) { return 1.0; });
    }
    merge(comm, values, new_rows_, merged_, [](std::size_t /*input*/) { return 1.0; });
    add_to_own<real_t<T>>(comm);
  }

  /// Why this rank must refuse the step, or nothing. It is held until then, so that every rank hears of it.
  std::string take_flaw() { return std::exchange(flaw_, {}); }

  void clear() {
    rows_.clear();
    is_reduced_ = false;
  }

  /// Collective. Afterwards every rank holds the sum of all ranks' rows, each times `weight_of(rank)`.
  template <class WeightOf>
  void reduce(const Communicator& comm, call described, WeightOf weight_of) {
    if (is_reduced_) {
      clear(); // nothing has been added since the last step
    }
    host::group& team = comm.control();
    offsets_.assign(team.size() + 1, 0);
    team.share(described, rows_.size(), std::span(offsets_).subspan(1));
    std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
    indices_.resize(offsets_.back());
    described.is_checked = true;
    team.gather(described, {host::sequence(view(rows_.data(), rows_.size())),
                            host::sequence(view(indices_.data(), indices_.size())), partition(offsets_)});

    for (std::size_t& offset : offsets_) {
      offset *= width_;
    }
    using operand = typename Communicator::operand;
    std::byte* const all = gathered_.reserve(comm, offsets_.back() * size_of(type_));
    comm.gather(described, operand(tensor_ref(own_.reserve(comm, 0), type_, rows_.size() * width_)),
                operand(tensor_ref(all, type_, offsets_.back())), partition(offsets_), {});
    const auto weight_of_input = [&, rank = std::size_t{0}](std::size_t input) mutable { // inputs come in order
      while (offsets_[rank + 1] <= input * width_) {
        ++rank;
      }
      return weight_of(rank);
    };
    type_ == dtype::float64 ? merge(comm, reinterpret_cast<const double*>(all), rows_, own_, weight_of_input)
                            : merge(comm, reinterpret_cast<const float*>(all), rows_, own_, weight_of_input);
    is_reduced_ = true;
  }

  bool is_reduced() const { return is_reduced_; }
  /// Ascending and distinct.
  std::span<const std::int64_t> rows() const { return rows_; }
  std::byte* values() const { return own_.data(); }
  std::size_t width() const { return width_; }

private:
  /// Merges `inputs`, whose row indices are in `indices_`.
  template <class T, class WeightOf>
  void merge(const Communicator& comm, const T* inputs, std::vector<std::int64_t>& rows,
             engine_table<std::byte>& merged, WeightOf weight_of) {
    addends_.resize(width_ > 0 ? indices_.size() : 0);
    for (std::size_t input = 0; input < addends_.size(); ++input) {
      addends_[input] = {indices_[input], input, weight_of(input)};
    }
    sort_addends();
    rows.clear();
    first_addends_.clear();
    for (std::size_t i = 0; i < addends_.size(); ++i) {
      if (rows.empty() || rows.back() != addends_[i].target) {
        rows.push_back(addends_[i].target);
        first_addends_.push_back(i);
      }
    }
    first_addends_.push_back(addends_.size());
    auto* const out = reinterpret_cast<real_t<T>*>(merged.reserve(comm, rows.size() * width_ * sizeof(real_t<T>)));
    if constexpr (Communicator::is_stream_ordered) {
      kernels<typename Communicator::space_type>::for_each(comm, rows.size() * width_,
                                                           merge_rows<T>{inputs, addend_table_.assign(comm, addends_),
                                                                         first_table_.assign(comm, first_addends_), out,
                                                                         width_});
    } else {
      merge_on_host<T>({inputs, addends_.data(), first_addends_.data(), out, width_}, rows.size());
    }
  }

  /// By a radix sort, since comparing would take longer than adding the rows.
  void sort_addends() {
    constexpr std::size_t fewest_for_radix = 128;
    if (addends_.size() < fewest_for_radix) {
      return std::sort(addends_.begin(), addends_.end());
    }
    sorted_.resize(addends_.size());
    constexpr int digit_bits = 9;
    constexpr std::int64_t last_digit = (1 << digit_bits) - 1;
    for (int shift = 0; (table_rows_ - 1) >> shift > 0; shift += digit_bits) {
      std::array<std::size_t, last_digit + 2> starts{};
      for (const addend& next : addends_) {
        ++starts[((next.target >> shift) & last_digit) + 1];
      }
      std::partial_sum(starts.begin(), starts.end(), starts.begin());
      for (const addend& next : addends_) {
        sorted_[starts[(next.target >> shift) & last_digit]++] = next;
      }
      addends_.swap(sorted_);
    }
  }

  template <class Real>
  void add_to_own(const Communicator& comm) {
    indices_ = rows_;
    indices_.insert(indices_.end(), new_rows_.begin(), new_rows_.end());
    auto* const both = reinterpret_cast<Real*>(gathered_.reserve(comm, indices_.size() * width_ * sizeof(Real)));
    kernels<typename Communicator::space_type>::for_each(
        comm, indices_.size() * width_,
        join_rows<Real>{reinterpret_cast<Real*>(own_.data()), rows_.size() * width_,
                        reinterpret_cast<Real*>(merged_.data()), both});
    merge(comm, both, rows_, own_, [](std::size_t /*input*/) { return 1.0; });
  }

  std::string name_;
  std::int64_t table_rows_;
  std::size_t width_;
  dtype type_;
  std::string flaw_;
  bool is_reduced_ = false;
  std::vector<std::int64_t> rows_;
  engine_table<std::byte> own_;

  // Reused from step to step.
  std::vector<std::int64_t> indices_;
  std::vector<std::int64_t> new_rows_;
  std::vector<std::size_t> offsets_;
  std::vector<addend> addends_;
  std::vector<addend> sorted_;
  std::vector<std::size_t> first_addends_;
  engine_table<addend> addend_table_;
  engine_table<std::size_t> first_table_;
  engine_table<std::byte> merged_;
  engine_table<std::byte> gathered_;
};

} // namespace allsync::detail
