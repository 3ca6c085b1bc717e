#pragma once

#include <allsync/collective/allreduce.hpp>
#include <allsync/scope/topology.hpp>
#include <allsync/train/model_calls.hpp>

#include <cstddef>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

namespace allsync {

struct model_options {
  /// A bucket closes once it holds this much. Give the same on every rank.
  std::size_t bucket_bytes = std::size_t{25} << 20;
  /// How float32 gradients cross a network, in `allreduce_gradients` and in steps. Give the same on every rank.
  wire_format wire{};
};

namespace detail {

template <class Value, class Gradient>
constexpr auto require_gradient_type() {
  static_assert(std::same_as<canonical_t<Value>, canonical_t<Gradient>> ||
                    (half_element<canonical_t<Value>> && std::same_as<Gradient, float>),
                "allsync: a gradient has its parameter's element type, or float for a 16-bit parameter.");
}

} // namespace detail

/// Named tensors that are kept in step across ranks. Register them, `commit` once, and each later call runs a fused
/// plan that allocates and looks up nothing. Registered memory must stay where it is for as long as the model is used.
template <topology_type Topology>
class model {
public:
  using communicator_type = typename Topology::communicator_type;
  using space_type = typename Topology::space_type;
  using core_type = detail::model_core<communicator_type>;

  explicit model(const Topology& topo, const model_options& options = {})
      : topology_(topo),
        core_(std::make_shared<core_type>(topo.groups(), topo.layouts(), options.bucket_bytes, options.wire)) {}
  model(const model&) = delete;
  model(model&&) noexcept = default;
  model& operator=(const model&) = delete;
  model& operator=(model&&) noexcept = default;
  ~model() = default;

  /// A parameter in your memory. `gradient` is a tensor of the same shape, or `as::frozen`.
  template <class Value, class Gradient>
  parameter_id parameter(std::string_view name, Value&& value, Gradient&& gradient) {
    if constexpr (std::same_as<std::remove_cvref_t<Gradient>, frozen_t>) {
      add(name, std::forward<Value>(value));
    } else {
      using target = decltype(detail::aim<detail::access::write>(topology_, value));
      const auto slope = detail::companion_view<Value, space_type>(std::forward<Gradient>(gradient));
      detail::require_gradient_type<typename target::element, typename decltype(slope)::element_type>();
      detail::entry& added = add(name, std::forward<Value>(value));
      added.gradient = added.in_users_memory(slope);
    }
    return parameter_id{core_->entries().size() - 1};
  }

  template <class Value>
  auto parameter(std::string_view /*name*/, Value&& /*value*/) {
    static_assert(sizeof(Value) == 0, "allsync: a parameter needs its gradient, or as::frozen, as the third argument.");
  }

  /// State without a gradient, such as a running mean, in your memory.
  template <class Value>
  void buffer(std::string_view name, Value&& value) {
    add(name, std::forward<Value>(value)).is_buffer = true;
  }

  /// Tensors whose names fit `pattern` are never communicated. `*` stands for any text, and `?` for one character.
  void ignore(std::string_view pattern) { core_->add_rule("ignore", pattern, &detail::entry::is_ignored); }

  /// Parameters whose names fit `pattern` are broadcast, but their gradients are left alone.
  void freeze(std::string_view pattern) { core_->add_rule("freeze", pattern, &detail::entry::is_frozen); }

  /// Collective over the topology's world. Checks that the ranks agree, then plans and allocates.
  void commit() { core_->commit(); }
  bool is_committed() const { return core_->is_committed(); }

  /// Copies parameters and buffers, each from the first rank of its own group.
  void broadcast() {
    detail::broadcast_cargo(*core_, "model.broadcast", detail::cargo::parameters);
    detail::broadcast_cargo(*core_, "model.broadcast", detail::cargo::buffers);
  }

  void broadcast_buffers() { detail::broadcast_cargo(*core_, "model.broadcast_buffers", detail::cargo::buffers); }

  /// Combines each gradient within its parameter's group.
  template <class Op = mean_t, accumulation Accumulation = accumulate::wide_t>
  void allreduce_gradients(Op op = {}, Accumulation how = {}) {
    detail::allreduce_gradients(*core_, op, how);
  }

  template <class Op = mean_t, accumulation Accumulation = accumulate::wide_t>
  void allreduce_buffers(Op op = {}, Accumulation how = {}) {
    detail::allreduce_buffers(*core_, op, how);
  }

  parameter_id find(std::string_view name) const { return core_->find(name); }

  /// Says that this step's gradient is complete, once the work on `written_on` so far is. An optimizer with overlap
  /// starts reducing. Any thread may call it.
  void mark_ready(parameter_id parameter, typename communicator_type::stream_type written_on) {
    core_->mark(parameter, false, written_on);
  }
  void mark_ready(parameter_id parameter) { mark_ready(parameter, core_->world().stream()); }

  /// Says that this backward pass gives no gradient. If none of the step's passes does, it counts as zero.
  void mark_absent(parameter_id parameter) { core_->mark(parameter, true, core_->world().stream()); }

  /// Forgets this step's marks and sparse rows, for skipping a batch after an error. Call it on every rank.
  void discard_gradients() { core_->discard_gradients(); }

  /// Run each backward pass of a step but the last under one of these.
  accumulation_scope accumulate() {
    core_->require_committed("accumulate");
    return accumulation_scope({core_, &core_->marks});
  }

  /// From now on, means weigh this rank by `samples`. Set it on every rank, before a step's first mark.
  void set_sample_count(double samples) {
    if (!detail::is_amount(samples) || core_->marks.has_marks()) {
      throw error("allsync: a sample count must be finite and not negative, and be set before the step's first mark");
    }
    core_->own_weight.samples = samples;
  }

  /// Collective over the world: `while (model.any_rank_has(batch)) { if (batch) backward(); step(); }`. A rank without
  /// a batch has no gradients and no samples until its next call.
  [[nodiscard]] bool any_rank_has(bool has_batch) {
    core_->require_committed("any_rank_has");
    const bool goes_on = allreduce_value(core_->world(), has_batch, logical_or);
    core_->own_weight.is_idle = goes_on && !has_batch;
    return goes_on;
  }

  allsync::plan plan() const { return core_->describe(); }
  const Topology& topology() const { return topology_; }

  /// For the library's own layers.
  const std::shared_ptr<core_type>& core() const { return core_; }

private:
  template <class Value>
  detail::entry& add(std::string_view name, Value&& value) {
    const auto target = detail::aim<detail::access::write>(topology_, std::forward<Value>(value));
    constexpr std::size_t scope = Topology::template index_of<typename std::remove_cvref_t<Value>::scope_type>();
    detail::entry& added = core_->add(name, scope, target.view.shape());
    added.value = added.in_users_memory(target.view);
    return added;
  }

  Topology topology_;
  std::shared_ptr<core_type> core_;
};

} // namespace allsync
