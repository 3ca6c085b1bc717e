#pragma once

#include <allsync/train/model.hpp>
#include <allsync/train/optim/exchange.hpp>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace allsync {

/// Elements `first` to `first + size` of one parameter, which this rank is to update.
template <memory_space Space>
class shard {
public:
  std::string_view name;
  parameter_id parameter;
  std::size_t first;
  std::size_t size;
  dtype type;             ///< Of the weights. The gradient is float64 if they are, and float32 otherwise.
  bool is_present = true; ///< False if no rank had a gradient in this step.

  shard(const detail::entry& tensor, parameter_id id, const detail::segment& part, std::byte* reduced)
      : name(tensor.name), parameter(id), first(part.first), size(part.count), type(tensor.value.tensor.type),
        weights_(tensor.value.tensor.data + first * size_of(type)), gradient_(reduced + part.reduced) {}

  template <real_element T>
  tensor_view<T, Space> weights() const {
    return typed<T>(weights_, type);
  }

  /// The mean over the parameter's group, weighted as the model says.
  template <std::floating_point Real = float>
  tensor_view<Real, Space> gradient() const {
    return typed<Real>(gradient_, detail::real_type_of(type));
  }

private:
  template <class T>
  tensor_view<T, Space> typed(std::byte* data, dtype actual) const {
    if (dtype_of<T> != actual) {
      throw error(detail::text(
          {"allsync: that part of ", detail::quote(name), " is ", name_of(actual), ", not ", name_of(dtype_of<T>)}));
    }
    return {reinterpret_cast<T*>(data), {size}};
  }

  std::byte* weights_;
  std::byte* gradient_;
};

struct stage_options {
  std::string name = "stages";
  std::vector<std::string> parameters{}; ///< Patterns of the names to take; without any, all.
  shard_by unit = shard_by::elements;
  bool overlap = false;
};

/// The three stages of a sharded step, for an optimizer kernel of your own: `reduce_scatter()`, then update each of
/// `shards()`, then `allgather()`. The shards are the same in every step, so state can be kept for them alone.
template <communicator Communicator>
class step_stages {
public:
  using shard_type = shard<typename Communicator::space_type>;

  /// Collective over the world.
  template <class Topology>
  explicit step_stages(model<Topology>& trained, const stage_options& options = {})
      : exchange_(std::make_unique<detail::exchange<Communicator>>(
            trained.core(),
            detail::exchange_options{options.name, options.parameters, options.unit, options.overlap, true})) {
    const detail::shard_map& map = exchange_->map();
    const std::span<const detail::entry> entries = exchange_->model().entries();
    exchange_->world().fail_together(exchange_->set_up(), [&] {
      for (const detail::shard_map::parameter& parameter : map.parameters) {
        if (const detail::entry& tensor = entries[parameter.entry];
            tensor.is_sparse || !tensor.value.tensor.is_contiguous()) {
          throw error(detail::text(
              {"a shard is a contiguous run of weights, and ", detail::quote(tensor.name), " is strided or sparse"}));
        }
      }
      for (const detail::shard_map::bucket& bucket : map.buckets) {
        for (const detail::segment& part : bucket.segments) {
          const std::size_t index = map.parameters[part.parameter].entry;
          shards_.emplace_back(entries[index], parameter_id{index}, part, exchange_->reduced());
        }
      }
    });
  }

  void reduce_scatter() {
    constexpr detail::label action = "stages.reduce_scatter";
    exchange_->open(
        action, nullptr, false, [](std::size_t /*team*/) { return 0U; },
        [](std::size_t /*team*/) { return std::string(); });
    exchange_->gather_gradients(action);
    for (const auto& bucket : exchange_->buckets()) {
      exchange_->reduce_scatter(action, bucket);
    }
    exchange_->close();
    for (shard_type& part : shards_) {
      part.is_present = exchange_->is_present(exchange_->map().parameter_of[part.parameter.index]);
    }
  }

  std::span<const shard_type> shards() const { return shards_; }

  void allgather() const {
    for (const auto& bucket : exchange_->buckets()) {
      exchange_->allgather("stages.allgather", bucket, false);
    }
  }

private:
  std::unique_ptr<detail::exchange<Communicator>> exchange_;
  std::vector<shard_type> shards_;
};

template <class Topology>
step_stages(model<Topology>&, const stage_options& = {}) -> step_stages<typename Topology::communicator_type>;

} // namespace allsync
