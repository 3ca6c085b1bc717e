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
  slice_reducer(int rank, int size) : rank_(rank), size_(size), cells_(size), sources_(size), targets_(size) {}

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

  /// Reduces `range`, whose values from each peer start at `cell_of(peer)`. With `writes_back`, the cells of the peers
  /// that collect receive the result.
  template <class CellOf>
  void reduce(const reduce_job& job, detail::index_range range, bool writes_back, CellOf cell_of) {
    for (int peer = 0; peer < size_; ++peer) {
      cells_[peer] = peer == rank_ ? nullptr : cell_of(peer);
    }
    reduce_cells(job, range, writes_back);
  }

  /// Computes all that this rank is to receive, when each peer has published all its values at `values_of(peer)`.
  template <class ValuesOf>
  void reduce_alone(const reduce_job& job, ValuesOf values_of) {
    if (job.keeps(rank_)) {
      const detail::index_range range = job.scatters ? job.slices[rank_] : detail::index_range{0, job.input.size()};
      reduce(job, range, false, [&](int peer) { return values_of(peer) + range.first * job.input.element_size(); });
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

  /// This rank's own values are read and written where they lie, a run at a time; strided ones pass through scratch.
  void reduce_cells(const reduce_job& job, detail::index_range range, bool writes_back) {
    const std::size_t width = job.input.element_size();
    const std::size_t output_first = range.first - (job.scatters ? job.slices[rank_].first : 0);
    const bool keeps = job.keeps(rank_);
    for (std::size_t done = 0; done < range.count;) {
      const sequence::run in = job.input.run_at(range.first + done);
      const sequence::run out = keeps ? job.output.run_at(output_first + done) : in;
      std::size_t count = std::min({range.count - done, in.count, out.count});
      if (in.data == nullptr || out.data == nullptr) {
        count = std::min(count, scratch_.size() / width);
      }
      if (in.data == nullptr) {
        job.input.read({range.first + done, count}, scratch_.data());
      }
      std::size_t targets = 0;
      for (int peer = 0; peer < size_; ++peer) {
        if (peer != rank_) {
          sources_[peer] = cells_[peer] + done * width;
          if (writes_back && job.collects(peer)) {
            targets_[targets++] = cells_[peer] + done * width;
          }
        }
      }
      sources_[rank_] = in.data != nullptr ? in.data : scratch_.data();
      if (keeps) {
        targets_[targets++] = out.data != nullptr ? out.data : scratch_.data();
      }
      job.reduction({sources_, {targets_.data(), targets}, count * width, size_});
      if (keeps && out.data == nullptr) {
        job.output.write({output_first + done, count}, scratch_.data());
      }
      done += count;
    }
  }

  int rank_;
  int size_;
  std::vector<std::byte*> cells_;
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> targets_;
  alignas(detail::cache_line) std::array<std::byte, 8192> scratch_{};
};

} // namespace allsync::host
