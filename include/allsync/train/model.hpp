#pragma once

#include <allsync/collective/target.hpp>
#include <allsync/scope/topology.hpp>
#include <allsync/train/model_core.hpp>

#include <cstddef>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

namespace allsync {

struct model_options {
  /// A bucket closes once it holds this much. Give the same on every rank.
  std::size_t bucket_bytes = std::size_t{25} << 20;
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
      : topology_(topo), core_(std::make_shared<core_type>(topo.groups(), topo.layouts(), options.bucket_bytes)) {}
  model(const model&) = delete;
  model(model&&) noexcept = default;
  model& operator=(const model&) = delete;
  model& operator=(model&&) noexcept = default;
  ~model() = default;

  /// A parameter in your memory. `gradient` is a tensor of the same shape, or `as::frozen`.
  template <class Value, class Gradient>
  void parameter(std::string_view name, Value&& value, Gradient&& gradient) {
    if constexpr (std::same_as<std::remove_cvref_t<Gradient>, frozen_t>) {
      add(name, std::forward<Value>(value));
    } else {
      using target = decltype(detail::aim<detail::access::write>(topology_, value));
      const auto slope = detail::companion_view<Value, space_type>(std::forward<Gradient>(gradient));
      detail::require_gradient_type<typename target::element, typename decltype(slope)::element_type>();
      detail::entry& added = add(name, std::forward<Value>(value));
      added.gradient = added.in_users_memory(slope);
    }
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
    core_->broadcast("model.broadcast", detail::cargo::parameters);
    core_->broadcast("model.broadcast", detail::cargo::buffers);
  }

  void broadcast_buffers() { core_->broadcast("model.broadcast_buffers", detail::cargo::buffers); }

  /// Combines each gradient within its parameter's group.
  template <class Op = mean_t, accumulation Accumulation = accumulate::wide_t>
  void allreduce_gradients(Op op = {}, Accumulation how = {}) {
    core_->allreduce("model.allreduce_gradients", detail::cargo::gradients, op, how);
  }

  template <class Op = mean_t, accumulation Accumulation = accumulate::wide_t>
  void allreduce_buffers(Op op = {}, Accumulation how = {}) {
    core_->allreduce("model.allreduce_buffers", detail::cargo::buffers, op, how);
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
