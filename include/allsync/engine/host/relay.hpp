#pragma once

#include <allsync/engine/host/courier.hpp>
#include <allsync/engine/host/neighbourhood.hpp>
#include <allsync/engine/partition.hpp>
#include <allsync/tensor/label.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

namespace allsync::host {

/// A collective, as the relay sees it. Each rank owns one of the `slices`, and every range lies in one of them.
class errand {
public:
  using parts = std::span<const std::byte* const>;

  struct route {
    detail::partition slices;
    std::optional<detail::audience> givers; ///< Who has values for every slice.
    std::optional<detail::audience> takers; ///< Who gets every slice's result.
    // The bytes of one element, at each stage.
    std::size_t value_width;
    std::size_t partial_width = value_width;
    std::size_t result_width = value_width;
    bool joins = false; ///< If not, an island has one giver, whose values are its partial result.
  };

  explicit errand(const route& plan) : way(plan) {}
  errand(const errand&) = delete;
  errand& operator=(const errand&) = delete;
  virtual ~errand() = default;

  /// Copies this rank's values.
  virtual void give(detail::index_range /*range*/, std::byte* /*values*/) {}
  /// Makes an island's partial result from its ranks' values.
  virtual void join(detail::index_range /*range*/, parts /*values*/, std::byte* /*partial*/) {}
  /// Makes the result of this rank's slice from the islands' partial results.
  virtual void finish(detail::index_range range, parts partials, std::byte* result) = 0;
  virtual void take(detail::index_range range, int owner, const std::byte* result) = 0;

  route way;
};

/// Moves a large tensor between islands so that each element crosses to and from an island at most once:
///
/// 1. on every island, one rank is the proxy for each slice, and joins its neighbours' values for it;
/// 2. the proxies send these partial results to the slice's owner, which finishes them;
/// 3. the owner sends the result back, and the proxies hand it to their neighbours.
///
/// Three chunks of the slices are under way at once, one at each stage, so the network never waits for the arithmetic.
class relay {
public:
  relay(neighbourhood& here, courier& post) : here_(&here), post_(&post), cell_of_(layout().ranks(), -1) {
    // Starting with the next island, so that not all send to the same one at once.
    const int start = layout().position_of(here.members().back()) + 1;
    for (int step = 0; step < layout().ranks(); ++step) {
      const int owner = layout().order()[(start + step) % layout().ranks()];
      if (owner != here.rank() && proxy_of(owner) == here.rank()) {
        cell_of_[owner] = static_cast<int>(layout().count() + 1 + clients_.size());
        clients_.push_back(owner);
      }
    }
    cells_ = layout().count() + 1 + detail::divide_up(layout().ranks(), layout().smallest());
    const std::size_t room = transport::buffer_bytes / (depth * cells_);
    stride_ = std::min(room / courier::stamp_bytes * courier::stamp_bytes, longest_message);
  }

  void run(std::uint64_t stamp, errand& work) {
    const errand::route& way = work.way;
    work_ = &work;
    stamp_ = detail::mix(stamp, way.slices.total());
    const std::size_t width = std::max({way.value_width, way.partial_width, way.result_width});
    length_ = std::clamp<std::size_t>(way.slices.longest(), 1, (stride_ - courier::stamp_bytes) / width);
    const std::size_t chunks = detail::divide_up(way.slices.longest(), length_);
    for (std::size_t turn = 0; turn < chunks + 2; ++turn) {
      if (turn < chunks && way.givers) {
        send_partials(turn);
      }
      if (turn >= 1 && turn <= chunks) {
        send_results(turn - 1);
      }
      if (turn >= 2 && way.takers) {
        take_results(turn - 2);
      }
    }
  }

private:
  static constexpr std::size_t depth = transport::lanes / 2;
  /// Open MPI sends up to 64 KiB over TCP without first asking the receiver.
  static constexpr std::size_t longest_message = std::size_t{60} << 10;

  const islands& layout() const { return here_->layout(); }
  const errand::route& way() const { return work_->way; }
  int proxy_of(int owner) const { return layout().proxy(here_->island(), owner); }
  detail::index_range range_of(int owner, std::size_t chunk) const { return way().slices[owner].chunk(chunk, length_); }
  bool has_any(int island, detail::audience who) const {
    return who.is_everyone() || layout().of(who.receiver) == island;
  }
  /// A lone giver's partial result is the result, so its island need not get that back.
  bool needs_results(int island) const {
    return has_any(island, *way().takers) &&
           (!way().givers || way().givers->is_everyone() || !has_any(island, *way().givers));
  }

  static int partial_lane(std::size_t chunk) { return static_cast<int>(2 * (chunk % depth)); }
  static int result_lane(std::size_t chunk) { return partial_lane(chunk) + 1; }

  // A chunk's cells: this rank's slice from each island, its result, and one for each client, there and back.
  std::byte* cell(std::size_t chunk, std::size_t index) const {
    return post_->buffer() + (chunk % depth * cells_ + index) * stride_ + courier::stamp_bytes;
  }
  std::byte* partial_cell(std::size_t chunk, int owner) const {
    return cell(chunk, owner == here_->rank() ? here_->island() : cell_of_[owner]);
  }
  std::byte* result_cell(std::size_t chunk, int owner) const {
    return cell(chunk, owner == here_->rank() ? layout().count() : cell_of_[owner]);
  }

  /// Passes a chunk of every slice through the island's rows, as many at a time as fit. `fill` and `drain` get the
  /// owner, the range and its offset in a row.
  template <class Fill, class Drain>
  void through_rows(std::size_t chunk, std::size_t width, Fill fill, Drain drain) {
    const std::size_t per_row = board::page_bytes / (length_ * width);
    const std::span<const int> owners = layout().order();
    for (std::size_t first = 0; first < owners.size(); first += per_row) {
      const auto for_each_cell = [&](auto visit) {
        for (std::size_t index = first; index < std::min(first + per_row, owners.size()); ++index) {
          if (const detail::index_range range = range_of(owners[index], chunk); range.count > 0) {
            visit(owners[index], range, (index - first) * length_ * width);
          }
        }
      };
      for_each_cell(fill);
      here_->meet(stamp_);
      for_each_cell(drain);
    }
  }

  void join_locally(std::size_t chunk) {
    const detail::audience givers = *way().givers;
    const auto is_ours = [&](int owner) { return proxy_of(owner) == here_->rank(); };
    through_rows(
        chunk, way().value_width,
        [&](int owner, detail::index_range range, std::size_t at) {
          if (givers.includes(here_->rank())) {
            work_->give(range, !way().joins && is_ours(owner) ? partial_cell(chunk, owner) : here_->next_row() + at);
          }
        },
        [&](int owner, detail::index_range range, std::size_t at) {
          if (is_ours(owner) && way().joins) {
            parts_.clear();
            for (const int member : here_->members()) {
              parts_.push_back(here_->row(member) + at);
            }
            work_->join(range, parts_, partial_cell(chunk, owner));
          } else if (is_ours(owner) && !givers.includes(here_->rank())) {
            std::memcpy(partial_cell(chunk, owner), here_->row(givers.receiver) + at, range.count * way().value_width);
          }
        });
  }

  void send_partials(std::size_t chunk) {
    const int lane = partial_lane(chunk);
    const auto bytes_of = [&](int owner) { return range_of(owner, chunk).count * way().partial_width; };
    if (has_any(here_->island(), *way().givers)) {
      join_locally(chunk);
      for (const int owner : clients_) {
        post_->send(lane, owner, partial_cell(chunk, owner), bytes_of(owner));
      }
    }
    for (int island = 0; island < layout().count(); ++island) {
      if (island != here_->island() && has_any(island, *way().givers)) {
        post_->receive(lane, layout().proxy(island, here_->rank()), cell(chunk, island), bytes_of(here_->rank()));
      }
    }
    post_->start(lane, detail::mix(stamp_, 2 * chunk));
  }

  void send_results(std::size_t chunk) {
    const int rank = here_->rank();
    parts_.clear();
    if (way().givers) {
      post_->finish(partial_lane(chunk));
      for (int island = 0; island < layout().count(); ++island) {
        if (has_any(island, *way().givers)) {
          parts_.push_back(cell(chunk, island));
        }
      }
    }
    if (const detail::index_range own = range_of(rank, chunk); own.count > 0) {
      work_->finish(own, parts_, result_cell(chunk, rank));
      if (!way().takers) {
        work_->take(own, rank, result_cell(chunk, rank));
      }
    }
    if (!way().takers) {
      return;
    }
    const int lane = result_lane(chunk);
    const auto bytes_of = [&](int owner) { return range_of(owner, chunk).count * way().result_width; };
    for (int step = 1; step < layout().count(); ++step) {
      if (const int island = (here_->island() + step) % layout().count(); needs_results(island)) {
        post_->send(lane, layout().proxy(island, rank), result_cell(chunk, rank), bytes_of(rank));
      }
    }
    for (const int owner : needs_results(here_->island()) ? std::span<const int>(clients_) : std::span<const int>{}) {
      post_->receive(lane, owner, result_cell(chunk, owner), bytes_of(owner));
    }
    post_->start(lane, detail::mix(stamp_, 2 * chunk + 1));
  }

  void take_results(std::size_t chunk) {
    post_->finish(result_lane(chunk));
    if (!has_any(here_->island(), *way().takers)) {
      return;
    }
    through_rows(
        chunk, way().result_width,
        [&](int owner, detail::index_range range, std::size_t at) {
          if (proxy_of(owner) == here_->rank() && !here_->is_alone()) {
            std::memcpy(here_->next_row() + at, result_cell(chunk, owner), range.count * way().result_width);
          }
        },
        [&](int owner, detail::index_range range, std::size_t at) {
          if (way().takers->includes(here_->rank())) {
            const int proxy = proxy_of(owner);
            work_->take(range, owner, proxy == here_->rank() ? result_cell(chunk, owner) : here_->row(proxy) + at);
          }
        });
  }

  neighbourhood* here_;
  courier* post_;
  std::vector<int> clients_; ///< The owners on other islands whose proxy this rank is.
  std::vector<int> cell_of_; ///< By client.
  std::size_t cells_ = 0;    ///< For one chunk, on the rank that needs most.
  std::size_t stride_ = 0;

  // The call under way.
  errand* work_ = nullptr;
  std::uint64_t stamp_ = 0;
  std::size_t length_ = 0; ///< Elements in a chunk of one slice.
  std::vector<const std::byte*> parts_;
};

} // namespace allsync::host
