#pragma once

#include <allsync/engine/communicator.hpp>
#include <allsync/scope/name_scope.hpp>
#include <allsync/train/bound_bucket.hpp>
#include <allsync/train/gradient_consumer.hpp>
#include <allsync/train/gradient_marks.hpp>
#include <allsync/train/model_memory.hpp>
#include <allsync/train/plan.hpp>
#include <allsync/train/registry.hpp>
#include <allsync/train/roll_call.hpp>
#include <allsync/train/schedule.hpp>
#include <allsync/train/sparse_gradient.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync::detail {

/// A model without its scopes' types: its tensors, and after `commit` its schedule, bound to an engine's memory.
template <communicator Communicator>
class model_core {
public:
  using consumer = gradient_consumer<typename Communicator::stream_type>;

  /// A bucket, as the engine moves it.
  struct launch {
    const schedule::bucket* layout;
    const Communicator* comm;
    typename Communicator::bucket tensors;
    label subject;
    // Among the buckets of its cargo in its group. The ranks compare a call only at the first.
    bool follows = false;
    bool is_followed = false;

    call describe(label name, label op) const {
      return {.name = name,
              .subject = subject,
              .op = op,
              .type = layout->type,
              .is_checked = follows,
              .is_followed = is_followed};
    }
  };

  std::vector<std::function<void()>> initializers; ///< Fill tensors once `commit` has given them memory.

  // The state of the training step under way.
  gradient_marks marks;
  contribution own_weight;
  std::vector<roll_call> roll_calls;                           ///< For each team, over all its gradients.
  std::map<std::size_t, sparse_gradient<Communicator>> sparse; ///< By entry.
  std::vector<consumer*> consumer_of;                          ///< By entry.
  std::vector<consumer*> consumers;
  std::uint64_t reductions = 0; ///< Calls of `allreduce_gradients` so far.
  std::uint64_t reductions_at_last_step = 0;
  std::vector<bool> awaits_broadcast; ///< By team: whether its ranks' parameters have never been made equal.
  bool has_interlocked_groups = false;
  bool sees_backward = false; ///< Whether its wrapper knows when gradients are written, and reduces them again.

  model_core(std::span<const std::optional<Communicator>> groups, std::span<const group_layout> scopes,
             std::size_t bucket_bytes, wire_format format)
      : groups_(groups.begin(), groups.end()), scopes_(scopes.begin(), scopes.end()), bucket_bytes_(bucket_bytes),
        wire_(format) {}

  bool is_committed() const { return is_committed_; }
  std::span<const entry> entries() const { return tensors_.entries; }
  const schedule& order() const { return schedule_; }
  std::span<const launch> launches() const { return launches_; }
  const Communicator& world() const { return *groups_[scope_table::global_index]; }
  const Communicator& communicator_of(std::size_t team) const { return *groups_[schedule_.teams[team].scopes.front()]; }

  /// Starts an entry under this thread's name and device scopes. The caller gives it its storage.
  entry& add(std::string_view name, std::size_t scope, const extents& shape) {
    std::string full_name = name_scope::qualify(name);
    require_open(text({"register ", quote(full_name)}));
    if (const std::string conflict = device_scope::conflict_with(world().device()); !conflict.empty()) {
      throw error(text({"allsync: cannot register ", quote(full_name), ": ", conflict}));
    }
    entry& added = tensors_.entries.emplace_back();
    added.name = std::move(full_name);
    added.scope = scope;
    added.shape = shape;
    added.place = {world().device(), device_scope::current().node};
    return added;
  }

  entry& last_added() { return tensors_.entries.back(); }

  void add_rule(const char* verb, std::string_view pattern, bool entry::*flag) {
    require_open(text({verb, " ", quote(pattern)}));
    tensors_.rules.push_back({verb, name_scope::qualify(pattern), flag});
  }

  [[gnu::cold]] void commit() {
    require_open("commit");
    std::vector<host::group*> controls;
    for (const std::optional<Communicator>& team : groups_) {
      controls.push_back(team ? &team->control() : nullptr);
    }
    schedule_ = schedule(tensors_, controls, scopes_, bucket_bytes_, wire_);
    together(world().control(), {"commit"}, schedule_.teams.size(), [&](std::size_t team) {
      memory_.push_back(allocate_team(communicator_of(team), schedule_, team, tensors_.entries));
    });
    world().control().fail_together({"commit"}, [&] {
      allocate_strays(*groups_[scope_table::local_index], tensors_.entries, memory_);
      for (const std::function<void()>& initialize : initializers) {
        initialize();
      }
    });
    initializers.clear();
    launches_.clear();
    add_launches([&](const schedule::bucket& bucket) { return communicator_of(bucket.team).size() > 1; });
    start_training_state();
    is_committed_ = true;
  }

  /// Collective over the world, before task weights apply. Gradients without peers then need launches too.
  [[gnu::cold]] void launch_private_gradients() {
    if (wire_.type == dtype::float16) {
      throw error(
          "allsync: weigh_tasks: small task weights would underflow a float16 wire; use as::wire<as::bfloat16>");
    }
    if (!std::exchange(launches_private_gradients_, true)) {
      add_launches([&](const schedule::bucket& bucket) {
        return bucket.what == cargo::gradients && communicator_of(bucket.team).size() == 1;
      });
    }
  }

  void require_committed(std::string_view action) const {
    if (!is_committed_) [[unlikely]] {
      throw error(text({"allsync: ", action, " needs a committed model; call commit() first"}));
    }
  }

  void discard_gradients() {
    require_committed("discard_gradients");
    if (marks.has_marks() &&
        std::any_of(consumers.begin(), consumers.end(), [](const consumer* c) { return c->is_under_way(); })) {
      throw error("allsync: overlapped reductions have started, which the peers wait for; call step()");
    }
    for (const roll_call& roll : roll_calls) {
      marks.clear(roll.members());
    }
    for (auto& [index, gradient] : sparse) {
      gradient.clear();
      gradient.take_flaw();
    }
  }

  parameter_id find(std::string_view name) const {
    require_committed("find");
    const auto found = std::partition_point(tensors_.by_name.begin(), tensors_.by_name.end(),
                                            [&](std::size_t index) { return entries()[index].name < name; });
    if (found == tensors_.by_name.end() || entries()[*found].name != name) {
      throw error(text({"allsync: the model has no tensor ", quote(name)}));
    }
    return parameter_id{*found};
  }

  void mark(parameter_id parameter, bool is_absent, typename Communicator::stream_type written_on) {
    require_committed("marking a gradient");
    if (parameter.index >= entries().size() || entries()[parameter.index].is_buffer) {
      throw error("allsync: only a parameter of this model can be marked");
    }
    const std::size_t owner = marks.owner_of(parameter.index);
    consumer* const listener = marks.is_accumulating() ? nullptr : consumer_of[owner];
    if (listener == nullptr || !listener->on_written(parameter.index, written_on)) {
      order_after(written_on);
    }
    if (entries()[owner].is_trained() && marks.mark(parameter.index, is_absent) && listener != nullptr) {
      listener->on_complete(owner);
    }
  }

  [[gnu::cold]] plan describe() const {
    require_committed("plan");
    plan out{.rank = world().rank()};
    for (const schedule::team& team : schedule_.teams) {
      out.groups.push_back({{}, team.control->members().ranks});
      for (const std::size_t scope : team.scopes) {
        out.groups.back().scopes.emplace_back(scopes_[scope].name());
      }
    }
    for (const launch& bucket : launches_) {
      const schedule::bucket& layout = *bucket.layout;
      out.buckets.push_back({name_of(layout.what), layout.team, layout.type, {}, layout.bytes, bucket.tensors.path()});
      for (const std::size_t index : layout.members) {
        out.buckets.back().tensors.push_back(entries()[index].name);
      }
    }
    for (const entry& tensor : entries()) {
      out.tensors.push_back({tensor.name, tensor.kind(), std::string(scopes_[tensor.scope].name()),
                             tensor.value.tensor.type, tensor.shape, tensor.place, tensor.is_ignored,
                             tensor.tied_to ? entries()[*tensor.tied_to].name : ""});
    }
    for (const consumer* optimizer : consumers) {
      out.optimizers.push_back(optimizer->describe());
    }
    return out;
  }

private:
  /// Makes later work on the model's stream wait for what has been enqueued on `other`.
  void order_after(typename Communicator::stream_type other) {
    if constexpr (Communicator::is_stream_ordered) {
      if (other != world().stream()) {
        const std::scoped_lock lock(junction_mutex_);
        junction_->place(other);
        junction_->hold_back(world().stream());
      }
    }
  }

  void require_open(std::string_view action) const {
    if (is_committed_) {
      throw error(text({"allsync: cannot ", action, ": the model is already committed"}));
    }
  }

  template <class Chosen>
  void add_launches(Chosen is_chosen) {
    together(world().control(), {"commit"}, schedule_.buckets.size(), [&](std::size_t index) {
      if (const schedule::bucket& bucket = schedule_.buckets[index]; is_chosen(bucket)) {
        const Communicator& comm = communicator_of(bucket.team);
        launches_.push_back({&bucket, &comm, bind_tensors(comm, bucket, entries(), bucket.what),
                             schedule_.subject_of(bucket, entries())});
      }
    });
    std::vector<launch*> latest(schedule_.teams.size());
    for (launch& bucket : launches_) {
      launch* const previous = std::exchange(latest[bucket.layout->team], &bucket);
      if (previous != nullptr && previous->layout->what == bucket.layout->what) {
        previous->is_followed = bucket.follows = true;
      }
    }
  }

  void start_training_state() {
    marks.start(entries());
    junction_.emplace(world());
    consumer_of.resize(entries().size());
    for (const schedule::team& team : schedule_.teams) {
      std::vector<std::size_t> trained;
      for (const std::size_t index : team.members) {
        if (const entry& tensor = entries()[index]; tensor.is_trained() && !tensor.tied_to) {
          trained.push_back(index);
        }
        if (entries()[index].is_sparse) {
          sparse.try_emplace(index, entries()[index]);
        }
      }
      roll_calls.emplace_back(*team.control, std::move(trained));
    }
    awaits_broadcast.assign(roll_calls.size(), true);
    has_interlocked_groups = are_interlocked(world().control(), roll_calls);
  }

  std::vector<std::optional<Communicator>> groups_;
  std::vector<group_layout> scopes_;
  std::size_t bucket_bytes_;
  wire_format wire_;
  registry tensors_;
  schedule schedule_;
  std::vector<std::shared_ptr<std::byte>> memory_;
  std::vector<launch> launches_;
  std::mutex junction_mutex_;
  std::optional<typename Communicator::marker> junction_;
  bool launches_private_gradients_ = false;
  bool is_committed_ = false;
};

} // namespace allsync::detail
