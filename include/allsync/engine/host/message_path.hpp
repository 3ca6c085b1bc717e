#pragma once

#include <allsync/engine/host/path.hpp>
#include <allsync/engine/host/slice_reducer.hpp>
#include <allsync/engine/host/transport.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace allsync::host {

/// The algorithms for ranks that share no memory. The transport only moves bytes: the arithmetic is ours, in rank
/// order, so the results have the same bits as in shared memory.
class message_path final : public path {
public:
  message_path(transport& messages, int rank, int size, const detail::timeout_setting& timeout)
      : messages_(&messages), rank_(rank), size_(size), timeout_(&timeout), reducer_(rank, size), offsets_(size),
        theirs_(size), mine_(size) {}

  bool agree(ticket call) override { return call.is_checked || meet(call); }

  bool broadcast(ticket call, const sequence& data, int root) override {
    const detail::index_range all{0, data.size()};
    if (data.bytes() <= inline_bytes) {
      data.read(all, own_note());
      const bool agreed = meet(call);
      data.write(agreed ? all : detail::index_range{}, note_of(root));
      return agreed;
    }
    if (!agree(call)) {
      return false;
    }
    const std::size_t length = transport::buffer_bytes / data.element_size();
    for (std::size_t index = 0; index * length < all.count; ++index) {
      const detail::index_range part = all.chunk(index, length);
      data.read(rank_ == root ? part : detail::index_range{}, messages_->outbox());
      messages_->broadcast(part.count * data.element_size(), root, *timeout_);
      data.write(rank_ != root ? part : detail::index_range{}, messages_->outbox());
    }
    return true;
  }

  bool reduce(ticket call, const reduce_job& job) override {
    const std::size_t width = job.input.element_size();
    if (job.input.bytes() <= inline_bytes && !job.updates) {
      job.input.read({0, job.input.size()}, own_note());
      const bool agreed = meet(call);
      if (agreed) {
        reducer_.reduce_alone(job, [&](int peer) { return note_of(peer); });
      }
      return agreed;
    }
    if (!agree(call)) {
      return false;
    }
    const std::size_t length = cell_bytes() / width;
    reducer_.stage(job, {0, length}, messages_->outbox());
    for (std::size_t index = 0; index * length < job.slices.longest(); ++index) {
      reduce_chunk(job, {index, length});
      reducer_.collect_and_stage(job, {index, length}, 1, messages_->outbox());
    }
    return true;
  }

  bool gather(ticket call, const gather_job& job) override {
    const std::size_t width = job.input.element_size();
    const std::size_t longest = job.slices.longest();
    const detail::index_range own = job.source(rank_);
    if (longest * width <= inline_bytes) {
      job.input.read(own, own_note());
      const bool agreed = meet(call);
      if (agreed) {
        unload(job, {0, longest}, note_of(0), envelope_bytes);
      }
      return agreed;
    }
    if (!agree(call)) {
      return false;
    }
    const std::size_t length = cell_bytes() / width;
    for (std::size_t index = 0; index * length < longest; ++index) {
      const std::size_t cell = std::min(length, longest - index * length) * width;
      job.input.read(own.chunk(index, length), messages_->outbox());
      if (job.receivers.is_everyone()) {
        messages_->allgather(cell, *timeout_);
      } else {
        gather_to(job.receivers.receiver, cell);
      }
      unload(job, {index, length}, messages_->inbox(), cell);
    }
    return true;
  }

private:
  /// Every call starts with one envelope from each rank: the digest and a note, which holds the data of a tiny call.
  static constexpr std::size_t envelope_bytes = 64;
  static constexpr std::size_t inline_bytes = envelope_bytes - sizeof(std::uint64_t);

  std::byte* own_note() const { return messages_->outbox() + sizeof(std::uint64_t); }
  std::byte* note_of(int rank) const { return messages_->inbox() + rank * envelope_bytes + sizeof(std::uint64_t); }
  std::size_t cell_bytes() const { return transport::buffer_bytes / size_ / detail::cache_line * detail::cache_line; }

  bool meet(ticket call) {
    std::memcpy(messages_->outbox(), &call.digest, sizeof call.digest);
    messages_->allgather(envelope_bytes, *timeout_);
    bool agreed = true;
    for (int peer = 0; peer < size_; ++peer) {
      agreed = agreed && std::memcmp(messages_->inbox() + peer * envelope_bytes, &call.digest, sizeof call.digest) == 0;
    }
    return agreed;
  }

  /// The cells travel to their owners, and come back holding the results.
  void reduce_chunk(const reduce_job& job, slice_reducer::chunk part) {
    const std::size_t width = job.input.element_size();
    const auto bytes_of = [&](int owner) {
      return static_cast<int>(job.slices[owner].chunk(part.index, part.length).count * width);
    };
    for (int peer = 0; peer < size_; ++peer) {
      offsets_[peer] = static_cast<int>(slice_reducer::cell_index(rank_, peer) * part.length * width);
      theirs_[peer] = peer == rank_ ? 0 : bytes_of(peer);
      mine_[peer] = peer == rank_ ? 0 : bytes_of(rank_);
    }
    const transport::parcels row{messages_->outbox(), theirs_, offsets_};
    const transport::parcels cells{messages_->inbox(), mine_, offsets_};
    messages_->all_to_all(row, cells, *timeout_);
    reducer_.reduce(job, job.slices[rank_].chunk(part.index, part.length),
                    [&](int peer) { return cells.buffer + offsets_[peer]; });
    if (!job.scatters) {
      for (int peer = 0; peer < size_; ++peer) {
        theirs_[peer] = job.collects(rank_) ? theirs_[peer] : 0;
        mine_[peer] = job.collects(peer) ? mine_[peer] : 0;
      }
      messages_->all_to_all(cells, row, *timeout_);
    }
  }

  void gather_to(int root, std::size_t cell) {
    for (int peer = 0; peer < size_; ++peer) {
      offsets_[peer] = static_cast<int>(peer * cell);
      mine_[peer] = peer == root ? static_cast<int>(cell) : 0;
      theirs_[peer] = rank_ == root ? static_cast<int>(cell) : 0;
    }
    const std::vector<int> from_start(size_);
    messages_->all_to_all({messages_->outbox(), mine_, from_start}, {messages_->inbox(), theirs_, offsets_}, *timeout_);
  }

  void unload(const gather_job& job, slice_reducer::chunk part, const std::byte* cells, std::size_t stride) const {
    for (int peer = 0; peer < size_; ++peer) {
      if (job.stores(rank_, peer)) {
        job.output.write(job.slices[peer].chunk(part.index, part.length), cells + peer * stride);
      }
    }
  }

  transport* messages_;
  int rank_;
  int size_;
  const detail::timeout_setting* timeout_;
  slice_reducer reducer_;
  std::vector<int> offsets_;
  std::vector<int> theirs_; ///< Bytes of each peer's slice in the chunk at hand.
  std::vector<int> mine_;   ///< Bytes of this rank's slice, for each peer.
};

} // namespace allsync::host
