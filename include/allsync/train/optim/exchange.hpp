#pragma once

#include <allsync/train/engine_table.hpp>
#include <allsync/train/model_calls.hpp>
#include <allsync/train/optim/checksum.hpp>
#include <allsync/train/optim/overlap.hpp>
#include <allsync/train/optim/reduction_memo.hpp>
#include <allsync/train/optim/shard_map.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace allsync::detail {

struct exchange_options {
  std::string name;
  std::vector<std::string> parameters;
  shard_by unit = shard_by::elements;
  bool overlap = false;
  bool buffers_private = false; ///< Whether gradients without peers are weighted into the buffer too, or left in place.
  /// Whether each host of a group has all slices. Only gradients then cross the network, so overlap can hide it all.
  bool copies_slices_to_hosts = false;
  bool has_state = false;
};

/// The communication of a sharded step: gradients go to the owners of their slices, and new weights come back.
template <communicator Communicator>
class exchange final : model_core<Communicator>::consumer {
  using stream_type = typename Communicator::stream_type;

public:
  struct bound {
    const shard_map::bucket* layout;
    const Communicator* comm;
    const Communicator* sharers; ///< The ranks among which it is divided: all of `comm`, or those on this host.
    typename Communicator::bucket gradients; ///< Bound to the branch, with overlap.
    typename Communicator::bucket values;
    label subject;
    bool is_followed;
  };

  /// Collective over the world.
  [[gnu::cold]] exchange(std::shared_ptr<model_core<Communicator>> core, exchange_options options)
      : model_(std::move(core)), options_(std::move(options)), neighbours_(agreed_neighbours()), map_(make_map()) {
    const model_core<Communicator>& model = *model_;
    world().fail_together(set_up(), [&] { require_trainable(); });
    for (std::size_t team = 0; team < model.order().teams.size(); ++team) {
      std::vector<std::size_t> owners;
      for (const shard_map::parameter& parameter : map_.parameters) {
        if (parameter.team == team) {
          owners.push_back(parameter.entry);
        }
      }
      roll_calls_.emplace_back(model.communicator_of(team).control(), std::move(owners));
    }
    is_interlocked_ = are_interlocked(world(), roll_calls_);
    if (options_.overlap) {
      std::vector<const schedule::bucket*> layouts;
      for (const shard_map::bucket& layout : map_.buckets) {
        if (is_buffered(layout)) {
          layouts.push_back(&layout);
        }
      }
      overlap_.emplace(*model_, subject(), layouts,
                       [this](std::size_t index, const Communicator& branch, const roll_call& roll) {
                         reduce_scatter(overlap<Communicator>::action, buckets_[index], branch, roll);
                       });
    }
    together(world(), set_up(), map_.buckets.size(), [&](std::size_t index) { bind_bucket(map_.buckets[index]); });
    if (overlap_ && Communicator::is_stream_ordered) {
      // A first use connects, allocates and loads kernels, which may wait for the GPU. Beside the user's own
      // collectives that could deadlock, so it happens now. It only reads the gradients.
      overlap_->flush();
    }
    for (const shard_map::parameter& parameter : map_.parameters) {
      model_->consumer_of[parameter.entry] = this;
    }
    model_->consumers.push_back(this);
  }
  exchange(const exchange&) = delete;
  exchange& operator=(const exchange&) = delete;

  ~exchange() {
    overlap_.reset();
    typename model_core<Communicator>::consumer* const self = this;
    std::replace(model_->consumer_of.begin(), model_->consumer_of.end(), self,
                 static_cast<typename model_core<Communicator>::consumer*>(nullptr));
    std::erase(model_->consumers, self);
  }

  model_core<Communicator>& model() const { return *model_; }
  host::group& world() const { return model_->world().control(); }
  const std::string& name() const { return options_.name; }
  const shard_map& map() const { return map_; }
  /// Whether this rank's slices in `team` repeat those of ranks on the team's first host.
  bool holds_copies(std::size_t team) const {
    const host::group& ranks = model_->communicator_of(team).control();
    return neighbours_[team] && ranks.host_of(ranks.rank()) != ranks.host_of(0);
  }
  std::span<const bound> buckets() const { return buckets_; }
  std::span<const roll_call> roll_calls() const { return roll_calls_; }
  bool overlaps() const override { return options_.overlap; }
  bool has_state() const override { return options_.has_state; }
  call set_up() const { return {.name = "making an optimizer", .subject = subject()}; }

  /// Where the owner's reduced slices are. A step in one pass never needs it, so it is made on first use.
  std::byte* reduced() { return reduced_.reserve(model_->world(), map_.reduced_bytes); }

  /// Collective over each group that has parameters here. Ends the overlapped reductions, and then takes the roll
  /// calls. `settings_of(team)` must be equal within each team; if it is not, what differs among the fields of
  /// `explain(team)` is shown.
  template <class SettingsOf, class Explain>
  void open(label action, const char* refusal, bool needs_world, SettingsOf settings_of, Explain explain) {
    if (overlap_) {
      overlap_->flush();
    }
    const bool has_rewritten = refusal == nullptr && memo_.were_rewritten();
    take_roll_calls(*model_, roll_calls_, refusal, needs_world || is_interlocked_,
                    {.name = action, .subject = subject()}, [&](std::size_t team, const char* reason) {
                      host::group& ranks = model_->communicator_of(team).control();
                      call described = call_of(action, team);
                      described.refusal = reason;
                      if (!roll_calls_[team].take(ranks, described, model_->marks, model_->own_weight,
                                                  settings_of(team), has_rewritten)) {
                        const std::vector<std::string> all = ranks.share_text(described, explain(team));
                        throw mismatch_error(text({ranks.context(described), "ranks disagree on the options of ",
                                                   quote(name()), ": ", who_differs(ranks.members().ranks, all)}));
                      }
                    });
    broadcast_if_awaited(*model_, action, roll_calls_);
    for (typename model_core<Communicator>::consumer* other : model_->consumers) {
      if (other != this) {
        other->on_other_step();
      }
    }
  }

  const reduction_memo<Communicator>& memo() const { return memo_; }
  /// After `open`: whether the gradients are still as `allreduce_gradients` left them.
  bool is_reduced() const {
    return memo_.is_pending() && std::none_of(roll_calls_.begin(), roll_calls_.end(),
                                              [](const roll_call& roll) { return roll.were_rewritten(); });
  }

  /// Zeroes what is absent, and reduces the sparse gradients.
  void gather_gradients(label action) {
    for (std::size_t team = 0; team < roll_calls_.size(); ++team) {
      align_copies(action, team);
      const roll_call& roll = roll_calls_[team];
      zero_absent(*model_, model_->communicator_of(team), roll.members());
      reduce_sparse(*model_, team, roll, call_of(action, team),
                    [&](auto rank) { return roll.weights().template as<double>()[rank]; });
    }
  }

  /// Whether any rank had a gradient for the map's `parameter`.
  bool is_present(std::size_t parameter) const {
    const std::size_t team = map_.parameters[parameter].team;
    const roll_call& roll = roll_calls_[team];
    return roll.is_present(parameter - map_.parameter_of[roll.members().front()]);
  }

  /// With overlap that has been done.
  void reduce_scatter(label action, const bound& bucket) {
    if (!overlap_) {
      reduce_scatter(action, bucket, *bucket.comm, roll_calls_[bucket.layout->team]);
    }
  }

  static void allgather(label action, const bound& bucket, bool is_checked = true) {
    call described = call_of(action, bucket);
    described.is_checked = is_checked;
    const auto& values = bucket.values.operand();
    bucket.sharers->gather(described, values, values, partition(bucket.layout->offsets), {});
  }

  /// The step's gradients have been used.
  void close() {
    for (const roll_call& roll : roll_calls_) {
      model_->marks.clear(roll.members());
    }
    memo_.on_own_step();
  }

  call call_of(label action, std::size_t team) const {
    return {.name = action, .subject = {name(), mix(subject_digest_, model_->order().teams[team].digest)}};
  }
  static call call_of(label action, const bound& bucket) {
    return {.name = action, .subject = bucket.subject, .is_checked = true, .is_followed = bucket.is_followed};
  }

private:
  label subject() const { return {name(), subject_digest_}; }
  bool has_peers(const schedule::bucket& bucket) const { return model_->communicator_of(bucket.team).size() > 1; }
  bool is_buffered(const schedule::bucket& bucket) const { return has_peers(bucket) || options_.buffers_private; }

  /// No weights cross the network in such a step, so hosts whose program has given them different ones would stay
  /// apart.
  void align_copies([[maybe_unused]] label action, [[maybe_unused]] std::size_t team) {
    if constexpr (!Communicator::is_stream_ordered) {
      if (!neighbours_[team]) {
        return;
      }
      const Communicator& comm = model_->communicator_of(team);
      std::uint64_t own_sum = 0;
      for (const bound& bucket : buckets_) {
        if (bucket.comm == &comm) {
          own_sum += checksum_of(bucket.values.operand(), {bucket.layout->first, bucket.layout->count});
        }
      }
      if (!have_hosts_equal_sums(comm.control(), call_of(action, team), own_sum, sums_[0], sums_[1])) {
        for (const bound& bucket : buckets_) {
          if (bucket.comm == &comm) {
            comm.broadcast(call_of(action, bucket), bucket.values.operand(), 0);
          }
        }
      }
    }
  }

  const Communicator& sharers_of(std::size_t team) const {
    return neighbours_[team] ? *neighbours_[team] : model_->communicator_of(team);
  }

  std::vector<std::optional<Communicator>> agreed_neighbours() const {
    model_->require_committed("an optimizer");
    const std::string summary = text({quote(name()), options_.overlap ? " with overlap" : " without overlap",
                                      options_.unit == shard_by::elements ? "" : ", by whole tensors"});
    world().agree({.name = "making an optimizer", .subject = label(summary)});
    std::vector<std::optional<Communicator>> neighbours(model_->order().teams.size());
    for (std::size_t team = 0; team < neighbours.size() && options_.copies_slices_to_hosts; ++team) {
      const Communicator& comm = model_->communicator_of(team);
      if (!Communicator::is_stream_ordered && comm.control().spans_hosts() &&
          !model_->order().teams[team].members.empty()) {
        neighbours[team] = comm.split(comm.control().host_of(comm.rank()), "this host's part of a group");
      }
    }
    return neighbours;
  }

  shard_map make_map() const {
    // Nothing can be hidden until the first bucket is ready, and on a network a call costs little beside its bytes.
    constexpr std::size_t overlapped_bytes = std::size_t{1} << 20;
    schedule order = model_->order();
    for (std::size_t team = 0; team < neighbours_.size(); ++team) {
      std::size_t& bytes = order.teams[team].bucket_bytes;
      bytes = neighbours_[team] ? std::min(bytes, overlapped_bytes) : bytes;
    }
    return {order,
            model_->entries(),
            set_up(),
            options_.parameters,
            options_.unit,
            [&](const auto& bucket) { return is_buffered(bucket); },
            [&](std::size_t team) -> const host::group& { return sharers_of(team).control(); }};
  }

  void require_trainable() const {
    for (const shard_map::parameter& parameter : map_.parameters) {
      const entry& tensor = model_->entries()[parameter.entry];
      if (!is_real(tensor.value.tensor.type) || model_->consumer_of[parameter.entry] != nullptr) {
        throw error(text({"parameter ", quote(tensor.name),
                          is_real(tensor.value.tensor.type)
                              ? " already has an optimizer; give each optimizer its own .parameters"
                              : " does not hold real floating-point numbers; freeze it"}));
      }
    }
  }

  void bind_bucket(const shard_map::bucket& layout) {
    if (is_buffered(layout)) {
      const Communicator& comm = model_->communicator_of(layout.team);
      for (bound& earlier : buckets_) {
        earlier.is_followed = earlier.is_followed || earlier.comm == &comm;
      }
      buckets_.push_back({&layout, &comm, &sharers_of(layout.team),
                          bind_tensors(overlap_ ? overlap_->branch_of(layout.team) : comm, layout, model_->entries(),
                                       cargo::gradients),
                          bind_tensors(sharers_of(layout.team), layout, model_->entries(), cargo::parameters),
                          model_->order().subject_of(layout, model_->entries()), false});
    }
  }

  void reduce_scatter(label action, const bound& bucket, const Communicator& comm, const roll_call& roll) {
    const shard_map::bucket& layout = *bucket.layout;
    const typename Communicator::operand slice(
        tensor_ref(reduced() + layout.reduced, real_type_of(layout.type), layout.count));
    visit_real(layout.type, [&](auto element) {
      const typename Communicator::reduction weighted(element, roll.weights(), result_type::real, layout.wire);
      if constexpr (!Communicator::is_stream_ordered) {
        if (neighbours_[layout.team]) {
          return comm.reduce_part(call_of(action, bucket), bucket.gradients.operand(), slice, weighted,
                                  {layout.first, layout.count});
        }
      }
      comm.reduce_scatter(call_of(action, bucket), bucket.gradients.operand(), slice, weighted,
                          partition(layout.offsets));
    });
  }

  bool on_written(std::size_t index, stream_type written_on) override {
    return overlap_ && overlap_->on_written(index, written_on);
  }
  void on_other_step() override {
    if (!model_->world().is_capturing()) {
      memo_.on_other_step();
    }
  }
  bool is_under_way() const override { return overlap_ && overlap_->is_under_way(); }

  void on_complete(std::size_t owner) override {
    if (overlap_) {
      overlap_->on_complete(owner);
    }
  }

  std::string describe() const override {
    return text({"optimizer ", quote(name()), ": ", map_.parameters.size(), " parameters in ", map_.buckets.size(),
                 " buckets, ", map_.state_bytes, " bytes of each state here; overlap: ",
                 !options_.overlap          ? "off"
                 : world().allows_threads() ? "on a background thread"
                                            : "none, since MPI was not started with MPI_THREAD_MULTIPLE"});
  }

  std::shared_ptr<model_core<Communicator>> model_;
  exchange_options options_;
  std::uint64_t subject_digest_ = digest_of(options_.name);
  std::vector<std::optional<Communicator>> neighbours_; ///< By team, where each host has all slices.
  shard_map map_;
  reduction_memo<Communicator> memo_{*model_, map_};
  std::vector<roll_call> roll_calls_;
  bool is_interlocked_ = false;
  std::vector<bound> buckets_;
  std::array<std::vector<std::uint64_t>, 2> sums_{std::vector<std::uint64_t>(world().size()),
                                                  std::vector<std::uint64_t>(world().size())};
  engine_table<std::byte> reduced_;
  std::optional<overlap<Communicator>> overlap_;
};

} // namespace allsync::detail
