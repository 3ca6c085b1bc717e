#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/ops/weighted_sum.hpp>
#include <allsync/train/engine_table.hpp>
#include <allsync/train/entry.hpp>
#include <allsync/train/kernels.hpp>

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
    const auto weight_of_input = [&](std::size_t input) {
      return weight_of(std::upper_bound(offsets_.begin(), offsets_.end(), input * width_) - offsets_.begin() - 1);
    };
    type_ == dtype::float64 ? merge(comm, reinterpret_cast<const double*>(all), rows_, own_, weight_of_input)
                            : merge(comm, reinterpret_cast<const float*>(all), rows_, own_, weight_of_input);
    is_reduced_ = true;
  }

  /// Ascending and distinct.
  std::span<const std::int64_t> rows() const { return rows_; }
  std::byte* values() const { return own_.data(); }
  std::size_t width() const { return width_; }

private:
  /// Merges `inputs`, whose row indices are in `indices_`.
  template <class T, class WeightOf>
  void merge(const Communicator& comm, const T* inputs, std::vector<std::int64_t>& rows,
             engine_table<std::byte>& merged, WeightOf weight_of) {
    addends_.clear();
    for (std::size_t input = 0; input < indices_.size() && width_ > 0; ++input) {
      addends_.push_back({indices_[input], input, weight_of(input)});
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
      for (merge_row<T> next{{inputs, addends_.data(), first_addends_.data(), out, width_}, 0}; next.row < rows.size();
           ++next.row) {
        sweep<real_t<T>>(next, width_);
      }
    }
  }

  /// By a radix sort, since comparing would take longer than adding the rows.
  void sort_addends() {
    constexpr std::size_t fewest_for_radix = 128;
    if (addends_.size() < fewest_for_radix) {
      return std::sort(addends_.begin(), addends_.end());
    }
    sorted_.resize(addends_.size());
    for (int shift = 0; (table_rows_ - 1) >> shift > 0; shift += 8) {
      std::array<std::size_t, 257> starts{};
      for (const addend& next : addends_) {
        ++starts[((next.target >> shift) & 255) + 1];
      }
      std::partial_sum(starts.begin(), starts.end(), starts.begin());
      for (const addend& next : addends_) {
        sorted_[starts[(next.target >> shift) & 255]++] = next;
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
