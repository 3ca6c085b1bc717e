#pragma once

#include <allsync/engine/nccl/memory.hpp>
#include <allsync/engine/nccl/operand.hpp>
#include <allsync/engine/nccl/queue.hpp>
#include <allsync/engine/partition.hpp>

#include <algorithm>
#include <cstddef>

namespace allsync::nccl {

/// The collectives on contiguous GPU memory. Where NCCL's call is right it is the only one. Otherwise slices travel to
/// their owners, are folded there, and travel back: the same bytes as a ring sends.
class algorithms {
public:
  algorithms(const queue& calls, int rank, int size) : calls_(calls), rank_(rank), size_(size) {}

  void broadcast(std::byte* data, std::size_t bytes, int root) const {
    if (calls_.comm != nullptr) {
      calls_.check(ncclBroadcast(data, data, bytes, ncclUint8, root, calls_.comm, calls_.stream), "ncclBroadcast");
    }
  }

  void allreduce(void* data, std::size_t bytes, const native_reduction& how) const {
    if (calls_.comm != nullptr) {
      calls_.check(
          ncclAllReduce(data, data, bytes / how.lane_bytes, how.type, how.op_among(size_), calls_.comm, calls_.stream),
          "ncclAllReduce");
    }
  }

  void reduce(std::byte* data, std::size_t count, std::size_t width, const reduction& how, detail::audience receivers) {
    if (how.native && receivers.is_everyone()) {
      allreduce(data, count * width, *how.native);
    } else if (size_ == 1 && how.keeps_a_lone_value) {
      return;
    } else if (how.native) {
      reduce_natively(data, data, count * width, *how.native, receivers.receiver);
    } else {
      const detail::partition slices(count, size_, std::max<std::size_t>(alignment / width, 1));
      const detail::index_range mine = slices[rank_];
      std::byte* result = receivers.includes(rank_) ? data + mine.first * width : spare_.at_least(mine.count * width);
      fold_slices(data, result, width, how, slices);
      gather(result, data, width, slices, receivers);
    }
  }

  void reduce_scatter(const std::byte* input, std::byte* output, std::size_t width, const reduction& how,
                      const detail::partition& slices) {
    if (size_ == 1 && how.keeps_a_lone_value) {
      calls_.copy(output, input, slices.total() * width);
    } else if (!how.native) {
      fold_slices(input, output, width, how, slices);
    } else if (are_equal(slices)) {
      calls_.check(ncclReduceScatter(input, output, slices.longest() * width / how.native->lane_bytes, how.native->type,
                                     how.native->op, calls_.comm, calls_.stream),
                   "ncclReduceScatter");
    } else {
      calls_.grouped([&] {
        for (int owner = 0; owner < size_; ++owner) {
          reduce_natively(input + slices[owner].first * width, owner == rank_ ? output : nullptr,
                          slices[owner].count * width, *how.native, owner);
        }
      });
    }
  }

  void gather(const std::byte* input, std::byte* output, std::size_t width, const detail::partition& slices,
              detail::audience receivers) const {
    const detail::index_range mine = slices[rank_];
    if (size_ > 1 && receivers.is_everyone() && are_equal(slices)) {
      calls_.check(ncclAllGather(input, output, mine.count * width, ncclUint8, calls_.comm, calls_.stream),
                   "ncclAllGather");
      return;
    }
    with_each_peer([&](int peer) {
      calls_.send(input, receivers.includes(peer) ? mine.count * width : 0, peer);
      if (receivers.includes(rank_)) {
        calls_.receive(output + slices[peer].first * width, slices[peer].count * width, peer);
      }
    });
    if (receivers.includes(rank_)) {
      calls_.copy(output + mine.first * width, input, mine.count * width);
    }
  }

private:
  static constexpr std::size_t alignment = 16;
  static constexpr std::size_t most_inbox_bytes = std::size_t{64} << 20;

  bool are_equal(const detail::partition& slices) const { return slices.longest() * size_ == slices.total(); }

  template <class Exchange>
  void with_each_peer(Exchange exchange) const {
    calls_.grouped([&] {
      for (int peer = 0; peer < size_; ++peer) {
        if (peer != rank_) {
          exchange(peer);
        }
      }
    });
  }

  void reduce_natively(const std::byte* input, std::byte* output, std::size_t bytes, const native_reduction& how,
                       int root) const {
    if (bytes > 0) {
      calls_.check(
          ncclReduce(input, output, bytes / how.lane_bytes, how.type, how.op, root, calls_.comm, calls_.stream),
          "ncclReduce");
    }
  }

  void fold_slices(const std::byte* input, std::byte* result, std::size_t width, const reduction& how,
                   const detail::partition& slices) {
    const std::size_t cell_bytes =
        detail::round_up(std::min(slices.longest() * width, most_inbox_bytes / size_), alignment);
    const std::size_t length = cell_bytes / width;
    std::byte* const inbox = inbox_.at_least(cell_bytes * size_);
    for (std::size_t index = 0; index * length < slices.longest(); ++index) {
      const detail::index_range mine = slices[rank_].chunk(index, length);
      with_each_peer([&](int peer) {
        const detail::index_range theirs = slices[peer].chunk(index, length);
        calls_.send(input + theirs.first * width, theirs.count * width, peer);
        calls_.receive(inbox + peer * cell_bytes, mine.count * width, peer);
      });
      if (mine.count > 0) {
        how.fold(how.op,
                 {input + mine.first * width, inbox, cell_bytes, result + index * length * how.result_size,
                  mine.count * width, rank_, size_},
                 calls_.stream);
      }
    }
  }

  queue calls_;
  int rank_;
  int size_;
  scratch inbox_;
  scratch spare_; ///< For a result that this rank only passes on.
};

} // namespace allsync::nccl
