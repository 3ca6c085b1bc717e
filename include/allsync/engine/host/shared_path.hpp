#pragma once

#include <allsync/engine/call.hpp>
#include <allsync/engine/host/board.hpp>
#include <allsync/engine/host/library_memory.hpp>
#include <allsync/engine/host/path.hpp>
#include <allsync/engine/host/slice_reducer.hpp>
#include <allsync/engine/host/store_tuner.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

namespace allsync::host {

/// The algorithms for ranks on one host, whether they are threads or processes. Peers never touch a rank's ordinary
/// memory: it is staged through the board in cache-sized chunks. The library's memory is used where it lies.
class shared_path final : public path {
public:
  shared_path(std::shared_ptr<segment> memory, int rank, int size, detail::lookout& watch,
              const library_memory& library)
      : board_(std::move(memory), ranks_below(size), rank, watch, board::traffic::none), rank_(rank), size_(size),
        library_(&library), reducer_(rank, size),
        in_place_{std::vector<std::byte*>(size), std::vector<std::byte*>(size)} {}

  const char* name(bool is_library_memory) const override {
    return is_library_memory ? "shared memory, in place" : "shared memory, staged";
  }
  void announce_failure(std::string_view reason) override { board_.announce_failure(reason); }
  detail::wait_failure losses() const override { return board_.losses(); }

  bool agree(ticket call) override { return board_.meet(call.digest); }

  bool broadcast(ticket call, const sequence& data, int root) override {
    const detail::index_range all{0, data.size()};
    if (data.bytes() <= inline_bytes) {
      data.read(rank_ == root ? all : detail::index_range{}, board_.next_page());
      const bool agreed = board_.meet(call.digest);
      data.write(agreed && rank_ != root ? all : detail::index_range{}, board_.page(root));
      return agreed;
    }
    const std::size_t length = chunk_bytes(data.bytes(), 1) / data.element_size();
    const auto stage = [&](std::size_t index) {
      if (rank_ == root) {
        tuner_.stage(data, all.chunk(index, length), has_one_reader({}), next_row());
      }
    };
    const opening way = open(call, data, data, data.bytes() <= small_bytes(), [&] { stage(0); });
    if (way == opening::in_place) {
      copy_slice_from(root, data.bytes());
      board_.meet(call.digest);
    } else if (way == opening::staged) {
      pipeline(call, detail::divide_up(data.size(), length), stage, [&](std::size_t index) {
        if (const detail::index_range part = all.chunk(index, length); rank_ != root) {
          data.write(part, row(root), stores_for(data.bytes()));
          detail::hand_back(row(root), has_one_reader({}) ? part.count * data.element_size() : 0);
        }
      });
    }
    return way != opening::disagreed;
  }

  bool reduce(ticket call, const reduce_job& job) override {
    const sequence& input = job.input;
    if (input.bytes() <= inline_bytes && !job.updates) {
      input.read({0, input.size()}, board_.next_page());
      const bool agreed = board_.meet(call.digest);
      if (agreed) {
        reducer_.reduce_alone(job, [&](int peer) { return board_.page(peer); });
      }
      return agreed;
    }
    const bool is_small = input.bytes() * peers() <= small_bytes() && !job.updates;
    const std::size_t length = chunk_bytes(job.slices.longest() * input.element_size(), peers()) / input.element_size();
    const opening way = open(call, input, job.scatters ? input : job.output, is_small, [&] {
      if (is_small) {
        input.read({0, input.size()}, next_row());
      } else {
        reducer_.stage(job, {0, length}, next_row());
      }
    });
    if (way == opening::in_place) {
      const detail::index_range mine = job.slices[rank_];
      const std::size_t skipped = mine.first * input.element_size();
      reducer_.reduce(
          job, mine, [&](int peer) { return in_place_[0][peer] + skipped; },
          [&](int peer) { return in_place_[1][peer] + skipped; });
      board_.meet(call.digest);
    } else if (way == opening::staged && is_small) {
      reducer_.reduce_alone(job, [&](int peer) { return row(peer); });
      if (job.keeps(rank_) && has_one_reader(job.receivers)) {
        for_each_peer([&](int peer) { detail::hand_back(row(peer), input.bytes()); });
      }
    } else if (way == opening::staged) {
      reduce_staged(call, job, length);
    }
    return way != opening::disagreed;
  }

  bool gather(ticket call, const gather_job& job) override {
    const std::size_t width = job.input.element_size();
    const std::size_t longest = job.slices.longest();
    const bool is_inline = longest * width <= inline_bytes;
    const std::size_t skip = is_inline ? 0 : board::lead_in;
    const std::size_t length = chunk_bytes(longest * width, 1) / width;
    const auto stage = [&](std::size_t index) {
      const detail::index_range part = job.source(rank_).chunk(index, length);
      if (job.receivers.receiver != rank_ || job.input.contiguous_data() == nullptr) {
        tuner_.stage(job.input, part, has_one_reader(job.receivers), board_.next_page() + skip);
      }
    };
    opening way = opening::staged;
    if (is_inline) {
      stage(0);
      way = board_.meet(call.digest) ? opening::staged : opening::disagreed;
    } else {
      way = open(call, job.input, job.input, longest * width * peers() <= small_bytes(), [&] { stage(0); });
    }
    const auto take = [&](slice_reducer::chunk part, auto values_of) {
      for (int peer = 0; peer < size_; ++peer) {
        store_chunk(job, peer, part, values_of(peer));
      }
    };
    if (way == opening::in_place) {
      take({0, longest}, [&](int peer) { return in_place_[0][peer] + job.source(peer).first * width; });
      board_.meet(call.digest);
    } else if (way == opening::staged && size_ == 2 && job.receivers.is_everyone() && !is_inline) {
      swap_chunks(call, job, length);
    } else if (way == opening::staged) {
      pipeline(call, detail::divide_up(longest, length), stage, [&](std::size_t index) {
        take({index, length}, [&](int peer) { return board_.page(peer) + skip; });
        if (job.receivers.receiver == rank_ && !is_inline) {
          for_each_peer(
              [&](int peer) { detail::hand_back(row(peer), job.slices[peer].chunk(index, length).count * width); });
        }
      });
    }
    return way != opening::disagreed;
  }

private:
  /// Up to here the data follows the flag at once, whatever kind of memory it is in.
  static constexpr std::size_t inline_bytes = 512;

  enum class opening : std::uint8_t { disagreed, staged, in_place };

  std::size_t peers() const { return static_cast<std::size_t>(std::max(size_ - 1, 1)); }
  /// Up to this much from its peers, each rank reduces everything alone, which saves a step.
  std::size_t small_bytes() const { return board_.may_spin() ? 2048 : 65536; }
  std::byte* next_row() const { return board_.next_page() + board::lead_in; }
  std::byte* row(int rank) const { return board_.page(rank) + board::lead_in; }
  /// Whether only one peer reads what a rank stages for `receivers`.
  bool has_one_reader(detail::audience receivers) const { return size_ == 2 || !receivers.is_everyone(); }

  template <class Visit>
  void for_each_peer(Visit visit) const {
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != rank_) {
        visit(peer);
      }
    }
  }

  /// A result this large would leave the cache before it is read.
  static detail::stores stores_for(std::size_t bytes) {
    return bytes >= (std::size_t{16} << 20) ? detail::stores::streamed : detail::stores::cached;
  }

  /// How much of `total` to move in one step, when `cells` such chunks share a page. Small chunks stay in a core's own
  /// cache, but where ranks share cores every step costs a context switch.
  std::size_t chunk_bytes(std::size_t total, std::size_t cells) const {
    constexpr std::size_t shortest = std::size_t{32} << 10;
    const std::size_t wanted = board_.may_spin() ? std::clamp(total / 32, shortest, 2 * shortest) : board::page_bytes;
    return std::min(wanted, board::page_bytes / cells) / detail::cache_line * detail::cache_line;
  }

  /// A call's first step. A rank with ordinary memory knows that the call will be staged, so it stages before the step.
  template <class Stage>
  opening open(ticket call, const sequence& input, const sequence& output, bool is_small, Stage stage) {
    std::array<placement, 2> mine{};
    // In place there is a second step, which costs more than a small copy where ranks share cores.
    if (board_.may_spin() || !is_small) {
      mine[0] = library_->find(input);
      mine[1] = &output == &input ? mine[0] : library_->find(output);
    }
    if (mine[0].token == 0 || mine[1].token == 0) {
      mine = {};
      stage();
    }
    std::memcpy(board_.next_page(), &mine, sizeof mine);
    if (!board_.meet(call.digest)) {
      return opening::disagreed;
    }
    for (int peer = 0; peer < size_; ++peer) {
      std::array<placement, 2> theirs = mine;
      if (peer != rank_) {
        std::memcpy(&theirs, board_.page(peer), sizeof theirs);
      }
      if (theirs[0].token != mine[0].token || theirs[1].token != mine[1].token) {
        stage();
        board_.meet(call.digest);
        return opening::staged;
      }
      if (mine[0].token != 0) {
        in_place_[0][peer] = input.contiguous_data() - mine[0].offset + theirs[0].offset;
        in_place_[1][peer] = output.contiguous_data() - mine[1].offset + theirs[1].offset;
      }
    }
    return mine[0].token == 0 ? opening::staged : opening::in_place;
  }

  /// Runs the chunks of a one-way transfer whose first chunk is staged and met: one is drained as the next is staged.
  template <class Stage, class Drain>
  void pipeline(ticket call, std::size_t chunks, Stage stage, Drain drain) {
    for (std::size_t index = 0; index < chunks; ++index) {
      drain(index);
      if (index + 1 < chunks) {
        stage(index + 1);
        board_.meet(call.digest);
      }
    }
  }

  /// One step for each chunk: while the owners reduce a chunk, the other page is emptied and filled again.
  void reduce_staged(ticket call, const reduce_job& job, std::size_t length) {
    const std::size_t chunks = detail::divide_up(job.slices.longest(), length);
    const std::size_t cell_bytes = length * job.input.element_size();
    const auto cell_of = [&](int peer) { return row(peer) + slice_reducer::cell_index(peer, rank_) * cell_bytes; };
    for (std::size_t index = 0; index < chunks; ++index) {
      const detail::index_range part = job.slices[rank_].chunk(index, length);
      reducer_.reduce(job, part, cell_of);
      for_each_peer([&](int peer) {
        detail::hand_back(cell_of(peer), job.collects(peer) ? 0 : part.count * job.input.element_size());
      });
      if (index == 0) {
        reducer_.stage(job, {1, length}, next_row());
      }
      board_.meet(call.digest);
      reducer_.collect_and_stage(job, {index, length}, 2, next_row());
    }
  }

  /// Stores a chunk of `peer`'s slice of a gather, from `values`.
  void store_chunk(const gather_job& job, int peer, slice_reducer::chunk part, const std::byte* values) const {
    const detail::index_range slice = job.slices[peer];
    const detail::index_range range = slice.chunk(part.index, part.length);
    if (!job.stores(rank_, peer) || range.count == 0) {
      return;
    }
    // This rank's own page may have been streamed out of its cache, and an input may lie in its place.
    const std::byte* const own = peer == rank_ ? job.input.contiguous_data() : nullptr;
    if (own == nullptr || own != job.output.run_at(slice.first).data) {
      job.output.write(range, own != nullptr ? own + (range.first - slice.first) * job.input.element_size() : values,
                       stores_for(job.output.bytes()));
    }
  }

  /// An allgather of two ranks, whose first chunks are staged and met. Each rank puts its next chunk in the lines that
  /// it has just read, which halves the transfers between the cores.
  void swap_chunks(ticket call, const gather_job& job, std::size_t length) {
    const int peer = 1 - rank_;
    const detail::index_range mine = job.source(rank_);
    std::byte* const spare = next_row();
    for (std::size_t index = 0; index * length < job.slices.longest(); ++index) {
      if (index > 0) {
        board_.meet(call.digest);
      }
      if (job.stores(rank_, rank_) && job.input.contiguous_data() == nullptr) {
        job.input.read(mine.chunk(index, length), spare);
      }
      store_chunk(job, rank_, {index, length}, spare);
      const detail::index_range taken = job.slices[peer].chunk(index, length);
      const detail::index_range given = mine.chunk(index + 1, length);
      job.output.write_and_refill(taken, index % 2 == 0 ? row(peer) : next_row(), job.input, given);
      if (const std::size_t width = job.input.element_size(); index % 2 == 0 && taken.count > given.count) {
        detail::hand_back(row(peer) + given.count * width, (taken.count - given.count) * width);
      }
    }
  }

  /// The root copies a share too, so all cores move the data.
  void copy_slice_from(int root, std::size_t bytes) const {
    const detail::index_range mine = detail::partition(bytes, size_, detail::cache_line)[rank_];
    for (int peer = 0; peer < size_; ++peer) {
      if (peer != root) {
        detail::copy_bytes(in_place_[0][peer] + mine.first, in_place_[0][root] + mine.first, mine.count,
                           stores_for(bytes));
      }
    }
  }

  board board_;
  int rank_;
  int size_;
  const library_memory* library_;
  slice_reducer reducer_;
  store_tuner tuner_;
  std::array<std::vector<std::byte*>, 2> in_place_; ///< Each rank's input and output, in the call that is open.
};

} // namespace allsync::host
