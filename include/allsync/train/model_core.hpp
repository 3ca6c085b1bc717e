#pragma once

#include <allsync/engine/communicator.hpp>
#include <allsync/scope/name_scope.hpp>
#include <allsync/train/plan.hpp>
#include <allsync/train/registry.hpp>
#include <allsync/train/schedule.hpp>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync::detail {

/// A model without its scopes' types: it binds a schedule to an engine's memory and calls.
template <communicator Communicator>
class model_core {
public:
  model_core(std::span<const std::optional<Communicator>> groups, std::span<const group_layout> scopes,
             std::size_t bucket_bytes)
      : groups_(groups.begin(), groups.end()), scopes_(scopes.begin(), scopes.end()), bucket_bytes_(bucket_bytes) {}

  bool is_committed() const { return is_committed_; }
  std::span<const entry> entries() const { return tensors_.entries; }

  /// Starts an entry under this thread's name and device scopes. The caller gives it its storage.
  entry& add(std::string_view name, std::size_t scope, const extents& shape) {
    std::string full_name = name_scope::qualify(name);
    require_open(text({"register ", quote(full_name)}));
    if (const std::string conflict = device_scope::conflict_with(world().device()); !conflict.empty()) {
      throw error(text({"allsync: cannot register ", quote(full_name), ": ", conflict}));
    }
    return tensors_.entries.emplace_back(entry{.name = std::move(full_name),
                                               .scope = scope,
                                               .shape = shape,
                                               .place = {world().device(), device_scope::current().node}});
  }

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
    schedule_ = schedule(tensors_, controls, scopes_, bucket_bytes_);
    launches_.clear();
    together(schedule_.teams.size(), [&](std::size_t team) { allocate_blocks(team); });
    together(1, [&](std::size_t /*once*/) { allocate_strays(); });
    together(schedule_.buckets.size(), [&](std::size_t bucket) { bind(schedule_.buckets[bucket]); });
    link_launches();
    is_committed_ = true;
  }

  void broadcast(label name, cargo what) {
    for_each_launch(name, {}, what, [](const launch& bucket, const call& described) {
      bucket.comm->broadcast(described, bucket.tensors.operand(), 0);
    });
  }

  template <class Op, class Accumulation>
  void allreduce(label name, cargo what, const Op& op, Accumulation how) {
    require_committed(name.text);
    constexpr std::uint32_t types_lacking_op = []<class... Types>(type_list<Types...>) {
      return ((op_for<Op, Types> ? 0U : 1U << static_cast<unsigned>(dtype_of<Types>)) | ...);
    }(element_types{});
    if (const std::uint32_t refused = schedule_.types_in_use[static_cast<std::size_t>(what)] & types_lacking_op) {
      refuse_op(name, op_label<Op>(), what, static_cast<dtype>(std::countr_zero(refused)));
    }
    for_each_launch(name, op_label<Op>(how), what, [&](const launch& bucket, const call& described) {
      visit_dtype(bucket.layout->type, [&]<class T>(std::type_identity<T> element) {
        if constexpr (op_for<Op, T>) {
          bucket.comm->reduce(described, bucket.tensors.operand(), typename Communicator::reduction(element, op, how),
                              {});
        }
      });
    });
  }

  void require_committed(std::string_view action) const {
    if (!is_committed_) [[unlikely]] {
      throw error(text({"allsync: ", action, " needs a committed model; call commit() first"}));
    }
  }

  [[gnu::cold]] plan describe() const {
    require_committed("plan");
    plan out{.rank = world().rank(), .groups = {}, .buckets = {}, .tensors = {}};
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
        out.buckets.back().tensors.push_back(tensors_.entries[index].name);
      }
    }
    for (const entry& tensor : tensors_.entries) {
      out.tensors.push_back({tensor.name, tensor.kind(), std::string(scopes_[tensor.scope].name()),
                             tensor.value.tensor.type, tensor.shape, tensor.place, tensor.is_ignored,
                             tensor.tied_to ? tensors_.entries[*tensor.tied_to].name : ""});
    }
    return out;
  }

private:
  /// A bucket that has peers.
  struct launch {
    const schedule::bucket* layout;
    const Communicator* comm;
    typename Communicator::bucket tensors;
    label subject;
    // Among the buckets of its cargo in its group. The ranks compare a call only at the first.
    bool follows = false;
    bool is_followed = false;
  };

  /// Tensors in the library's memory start on cache lines, which also suits the GPU's widest loads.
  static constexpr std::size_t alignment = 64;

  const Communicator& communicator_of(std::size_t team) const { return *groups_[schedule_.teams[team].scopes.front()]; }
  const Communicator& world() const { return *groups_[scope_table::global_index]; }

  void require_open(std::string_view action) const {
    if (is_committed_) {
      throw error(text({"allsync: cannot ", action, ": the model is already committed"}));
    }
  }

  /// Lays the team's buckets of library memory end to end in one allocation.
  void allocate_blocks(std::size_t team) {
    std::vector<tensor_ref*> tensors;
    std::size_t bytes = 0;
    for (const schedule::bucket& bucket : schedule_.buckets) {
      for (const std::size_t index : bucket.members) {
        if (bucket.team == team && bucket.is_library) {
          tensors.push_back(&storage_for(tensors_.entries[index], bucket.what)->tensor);
          bytes += round_up(tensors.back()->bytes(), alignment);
        }
      }
    }
    std::byte* next =
        bytes > 0 ? memory_.emplace_back(communicator_of(team).allocate({"commit"}, bytes)).get() : nullptr;
    for (tensor_ref* tensor : tensors) {
      tensor->data = std::exchange(next, next + round_up(tensor->bytes(), alignment));
    }
  }

  /// Library memory that is in no block: a peer keeps that tensor in its own, or it is a frozen parameter's gradient.
  void allocate_strays() {
    for (entry& tensor : tensors_.entries) {
      for (storage* part : {&tensor.value, tensor.gradient ? &*tensor.gradient : nullptr}) {
        if (part != nullptr && part->is_library && part->tensor.data == nullptr && part->tensor.size > 0) {
          const Communicator& alone = *groups_[scope_table::local_index];
          part->tensor.data = memory_.emplace_back(alone.allocate({"commit"}, part->tensor.bytes())).get();
        }
      }
    }
  }

  /// Runs `step` for each index. A rank whose step fails still makes the later ones, which its peers in other groups
  /// wait for, and then all ranks throw.
  template <class Step>
  void together(std::size_t count, Step step) const {
    std::string complaint;
    for (std::size_t index = 0; index < count; ++index) {
      const std::string problem = host::complaint_from([&] { step(index); });
      complaint = complaint.empty() ? problem : complaint;
    }
    world().control().template fail_together<error>({"commit"}, complaint);
  }

  void bind(const schedule::bucket& bucket) {
    const Communicator& comm = communicator_of(bucket.team);
    if (comm.size() == 1) {
      return;
    }
    std::vector<tensor_ref> tensors;
    for (const std::size_t index : bucket.members) {
      tensors.push_back(storage_for(tensors_.entries[index], bucket.what)->tensor);
      if (bucket.is_library) { // the padding travels too, which makes the bucket one block
        tensors.back().size = round_up(tensors.back().bytes(), alignment) / size_of(bucket.type);
      }
    }
    const auto identity =
        mix(mix(schedule_.teams[bucket.team].digest, bucket.lateness), mix(bucket.bytes, bucket.is_library ? 1 : 0));
    launches_.push_back(
        {&bucket, &comm, comm.make_bucket(tensors), label(tensors_.entries[bucket.members.front()].name, identity)});
  }

  void link_launches() {
    std::vector<launch*> latest(schedule_.teams.size());
    for (launch& bucket : launches_) {
      launch* const previous = std::exchange(latest[bucket.layout->team], &bucket);
      if (previous != nullptr && previous->layout->what == bucket.layout->what) {
        previous->is_followed = bucket.follows = true;
      }
    }
  }

  template <class Run>
  void for_each_launch(label name, label op, cargo what, Run run) const {
    require_committed(name.text);
    for (const launch& bucket : launches_) {
      if (bucket.layout->what == what) {
        run(bucket, call{.name = name,
                         .subject = bucket.subject,
                         .op = op,
                         .type = bucket.layout->type,
                         .is_checked = bucket.follows,
                         .is_followed = bucket.is_followed});
      }
    }
  }

  [[noreturn, gnu::cold]] void refuse_op(label name, label op, cargo what, dtype type) const {
    std::string example = "on another rank";
    for (const launch& bucket : launches_) {
      if (bucket.layout->what == what && bucket.layout->type == type) {
        example = "such as " + quote(bucket.subject.text);
      }
    }
    throw error(text({"allsync: ", name.text, ": ", op.text, " does not apply to the model's ", name_of(type), " ",
                      name_of(what), ", ", example}));
  }

  std::vector<std::optional<Communicator>> groups_;
  std::vector<group_layout> scopes_;
  std::size_t bucket_bytes_;
  registry tensors_;
  schedule schedule_;
  std::vector<std::shared_ptr<std::byte>> memory_;
  std::vector<launch> launches_;
  bool is_committed_ = false;
};

} // namespace allsync::detail
