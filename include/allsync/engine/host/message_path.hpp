#pragma once

#include <allsync/engine/host/errands.hpp>
#include <allsync/engine/host/note_exchange.hpp>
#include <allsync/engine/host/path.hpp>
#include <allsync/engine/host/slice_reducer.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

namespace allsync::host {

/// The algorithms for a group whose ranks do not all share memory. The transport only moves bytes: the arithmetic is
/// ours. Small tensors travel whole, as notes, and the rest goes by the relay.
class message_path final : public path {
public:
  /// A note of this size is small in any group. Where sizes must be known in advance, shorter ones are padded to it.
  static constexpr std::size_t tiny_bytes = 56;

  message_path(transport& messages, islands layout, int rank, std::shared_ptr<segment> memory, detail::lookout& watch)
      : rank_(rank), size_(layout.ranks()), watch_(&watch), here_(std::move(layout), rank, std::move(memory), watch),
        post_(messages, watch), notes_(here_, post_), relay_(here_, post_), reducer_(rank, size_), kit_(here_) {}

  const char* name(bool /*is_library_memory*/) const override {
    return here_.layout().are_single() ? "messages" : "shared memory within hosts, messages between them";
  }
  void announce_failure(std::string_view reason) override { here_.announce_failure(reason); }
  detail::wait_failure losses() const override { return here_.losses(); }

  bool agree(ticket call) override { return call.is_checked || notes_.run(call.digest, padded(0)); }

  bool broadcast(ticket call, const sequence& data, int root) override {
    if (is_small(data.bytes(), false)) {
      const detail::index_range all{0, data.size()};
      return share(call, data, all, data.bytes(),
                   [&](auto note_of) { data.write(rank_ != root ? all : detail::index_range{}, note_of(root)); });
    }
    return run(call, relay_, broadcasting(data, root, here_));
  }

  bool reduce(ticket call, const reduce_job& job) override {
    const detail::algebra& rules = job.reduction.rules();
    const bool swaps = job.receivers.is_everyone() && !job.scatters && !rules.wire;
    if (is_small(job.input.bytes(), swaps) && !job.updates && !job.kept) {
      return share(call, job.input, {0, job.input.size()}, job.input.bytes(),
                   [&](auto note_of) { reducer_.reduce_alone(job, note_of); });
    }
    if (!rules.wire && (here_.layout().are_single() || rules.regroups)) {
      return run(call, relay_, reducing(job, here_));
    }
    if (rules.is_weighted_sum() && !(job.updates && detail::is_half(job.input.type()))) {
      return run(call, relay_, summing(job, here_, kit_));
    }
    // An exact integer mean, or a user's op, which is applied in rank order: every rank's values go to the owners.
    if (!flat_) {
      flat_.emplace(size_, rank_, post_, *watch_);
    }
    return run(call, flat_->carrier, reducing(job, flat_->here));
  }

  bool gather(ticket call, const gather_job& job) override {
    const std::size_t bytes = job.slices.longest() * job.input.element_size();
    // As notes, an allgather sends no more, except for what pads the shorter slices.
    const std::size_t most = bytes <= 1024 ? note_exchange::most_bytes : board::page_bytes / 2;
    if (is_small(bytes, false) || (job.receivers.is_everyone() && bytes * size_ <= most)) {
      return share(call, job.input, job.source(rank_), bytes, [&](auto note_of) {
        for (int peer = 0; peer < size_; ++peer) {
          job.output.write(job.stores(rank_, peer) ? job.slices[peer] : detail::index_range{}, note_of(peer));
        }
      });
    }
    return run(call, relay_, gathering(job, rank_));
  }

private:
  /// The same ranks, each an island.
  struct flat_relay {
    flat_relay(int size, int rank, courier& post, detail::lookout& watch)
        : here(islands(ranks_below(size)), rank, nullptr, watch), carrier(here, post) {}
    neighbourhood here;
    relay carrier;
  };

  /// Whether one hop less is worth sending everything to everyone. Two ranks that `swap` send no more that way.
  bool is_small(std::size_t bytes, bool swaps) const {
    return bytes <= tiny_bytes || bytes * size_ <= (swaps && size_ == 2 ? 120U : 8U) << 10;
  }

  std::size_t padded(std::size_t bytes) const {
    return post_.needs_exact_sizes() ? std::max(bytes, tiny_bytes) : bytes;
  }

  /// Gives every rank each one's `range` of `data`, which is at most `bytes` long, and calls `use(note_of)`.
  template <class Use>
  bool share(ticket call, const sequence& data, detail::index_range range, std::size_t bytes, Use use) {
    if (post_.needs_exact_sizes() && bytes > tiny_bytes && !agree(call)) {
      return false;
    }
    data.read(range, notes_.own());
    const bool agreed = notes_.run(call.digest, padded(bytes));
    if (agreed) {
      use([&](int rank) { return notes_.of(rank); });
    }
    return agreed;
  }

  bool run(ticket call, relay& carrier, errand&& work) {
    const bool agreed = agree(call);
    if (agreed) {
      carrier.run(call.digest, work);
    }
    return agreed;
  }

  int rank_;
  int size_;
  detail::lookout* watch_;
  neighbourhood here_;
  courier post_;
  note_exchange notes_;
  relay relay_;
  std::optional<flat_relay> flat_;
  slice_reducer reducer_;
  summing::tools kit_;
};

} // namespace allsync::host
