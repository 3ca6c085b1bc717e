#pragma once

#include <allsync/engine/host/path.hpp>
#include <allsync/ops/host_kernel.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

namespace allsync::host {

/// The three local parts of a reduction, which every path shares. A rank `stage`s one chunk of each peer's slice in a
/// row of cells; each owner `reduce`s the cells meant for it and writes the result back over them, into lines that it
/// has just read; then the rank collects the results from its row.
class slice_reducer {
public:
  slice_reducer(int rank, int size)
      : rank_(rank), size_(size), cells_(size), results_(size), sources_(size), targets_(size) {}

  /// Which elements a row of cells holds: the `index`th chunk of `length` elements of every slice.
  struct chunk {
    std::size_t index;
    std::size_t length;
  };

  /// The place of `owner`'s cell in the row of `holder`, which has no cell for itself.
  static std::size_t cell_index(int holder, int owner) {
    return static_cast<std::size_t>(owner > holder ? owner - 1 : owner);
  }

  void stage(const reduce_job& job, chunk part, std::byte* row) const {
    for_each_cell(job, part, [&](int owner, std::size_t at) { job.input.read(range_of(job, owner, part), row + at); });
  }

  /// Collects `part`, and stages in its place the chunk that lies `ahead` of it.
  void collect_and_stage(const reduce_job& job, chunk part, std::size_t ahead, std::byte* row) const {
    for_each_cell(job, part, [&](int owner, std::size_t at) {
      const detail::index_range done = job.collects(rank_) ? range_of(job, owner, part) : detail::index_range{};
      job.output.write_and_refill(done, row + at, job.input, range_of(job, owner, {part.index + ahead, part.length}));
    });
  }

  /// Reduces `range`, whose values from each peer start at `cell_of(peer)`. A peer that collects gets the result at
  /// `result_of(peer)`, unless that is null.
  template <class CellOf, class ResultOf>
  void reduce(const reduce_job& job, detail::index_range range, CellOf cell_of, ResultOf result_of) {
    for (int peer = 0; peer < size_; ++peer) {
      cells_[peer] = peer == rank_ ? nullptr : cell_of(peer);
      results_[peer] = peer == rank_ || !job.collects(peer) ? nullptr : result_of(peer);
    }
    reduce_cells(job, range);
  }

  template <class CellOf>
  void reduce(const reduce_job& job, detail::index_range range, CellOf cell_of) {
    reduce(job, range, cell_of, cell_of);
  }

  /// Computes all that this rank is to receive, when each peer has published all its values at `values_of(peer)`.
  template <class ValuesOf>
  void reduce_alone(const reduce_job& job, ValuesOf values_of) {
    if (job.keeps(rank_)) {
      const detail::index_range range = job.scatters ? job.slices[rank_] : detail::index_range{0, job.input.size()};
      reduce(
          job, range, [&](int peer) { return values_of(peer) + range.first * job.input.element_size(); },
          [](int /*peer*/) -> std::byte* { return nullptr; });
    }
  }

private:
  static detail::index_range range_of(const reduce_job& job, int owner, chunk part) {
    return job.slices[owner].chunk(part.index, part.length);
  }

  template <class Visit>
  void for_each_cell(const reduce_job& job, chunk part, Visit visit) const {
    for (int owner = 0; owner < size_; ++owner) {
      if (owner != rank_) {
        visit(owner, cell_index(rank_, owner) * part.length * job.input.element_size());
      }
    }
  }

  /// This rank's own values are read and written where they lie, a run at a time; strided and tiny ones pass through
  /// scratch.
  void reduce_cells(const reduce_job& job, detail::index_range range) {
    const std::size_t width = job.input.element_size();
    const std::size_t output_first = range.first - (job.scatters ? job.slices[rank_].first : 0);
    const bool keeps = job.keeps(rank_);
    for (std::size_t done = 0; done < range.count;) {
      const sequence::run in = job.input.long_run_at(range.first + done);
      const sequence::run out = keeps ? job.output.long_run_at(output_first + done) : in;
      std::size_t count = std::min({range.count - done, in.count, out.count});
      if (in.data == nullptr || out.data == nullptr) {
        count = std::min(count, scratch_bytes / std::max(width, job.output.element_size()));
      }
      if (in.data == nullptr) {
        job.input.read({range.first + done, count}, own_input_.data());
      }
      if (out.data == nullptr && job.updates) {
        job.output.read({output_first + done, count}, own_output_.data());
      }
      std::size_t targets = 0;
      for (int peer = 0; peer < size_; ++peer) {
        sources_[peer] = peer != rank_ ? cells_[peer] + done * width : in.data != nullptr ? in.data : own_input_.data();
        if (results_[peer] != nullptr) {
          targets_[targets++] = results_[peer] + done * width;
        }
      }
      if (keeps) {
        targets_[targets++] = out.data != nullptr ? out.data : own_output_.data();
      }
      job.reduction({sources_, {targets_.data(), targets}, count * width, size_, range.first + done});
      if (keeps && out.data == nullptr) {
        job.output.write({output_first + done, count}, own_output_.data());
      }
      done += count;
    }
  }

  static constexpr std::size_t scratch_bytes = 8192;

  int rank_;
  int size_;
  std::vector<std::byte*> cells_;
  std::vector<std::byte*> results_;
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> targets_;
  alignas(detail::cache_line) std::array<std::byte, scratch_bytes> own_input_{};
  std::array<std::byte, scratch_bytes> own_output_{};
};

} // namespace allsync::host
