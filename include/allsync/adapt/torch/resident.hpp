#pragma once

#include <allsync/adapt/torch/tensor.hpp>
#include <allsync/ops/copy.hpp>
#include <allsync/train/entry.hpp>

#include <ATen/Parallel.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include <cstddef>
#include <optional>
#include <string>
#include <utility>

namespace allsync::detail {

/// A module's parameter or buffer, and the places where a model expects its value and its gradient: their homes.
/// libtorch moves both at will, as `zero_grad` and `torch::load` do, so they are brought home before each use.
class resident {
public:
  /// Fills in the tensor's entry. Throws if it cannot be one.
  [[gnu::cold]] resident(at::Tensor tensor, const at::Device& device, entry& registered)
      : tensor_(std::move(tensor)), subject_("tensor " + quote(registered.name)) {
    const dtype type = torch_dtype(tensor_, subject_);
    if (tensor_.device() != device) {
      throw error(
          text({subject_, " is on ", tensor_.device().str(), ", but the communicator works on ", device.str()}));
    }
    if (!registered.is_buffer && !tensor_.is_leaf()) {
      throw error(subject_ + " is computed from another, so it gets no gradient; register the original, or detach it");
    }
    registered.shape = tensor_.sizes();
    const bool has_gradient = !registered.is_buffer && tensor_.requires_grad();
    if (may_move()) {
      registered.memory_order = memory_order_of(registered.shape, tensor_.strides());
      registered.value = registered.in_library_memory(type);
      registered.gradient = has_gradient ? std::optional(registered.value) : std::nullopt;
      return;
    }
    registered.value = in_place(registered, value_home_ = tensor_.variable_data(), type);
    if (has_gradient) {
      registered.gradient = in_place(registered, gradient_home_ = at::zeros_like(value_home_), type);
    }
    if (registered.can_be_one_block()) { // as it is on a peer that moves it
      registered.become_one_block();
    }
  }

  /// After `commit`.
  void move_in(const entry& committed) {
    if (committed.value.is_library) {
      value_home_ = tensor_on(committed.value);
      gradient_home_ = committed.gradient ? tensor_on(*committed.gradient) : at::Tensor();
    }
    bring_value_home();
  }

  const at::Tensor& tensor() const { return tensor_; }
  const std::string& subject() const { return subject_; }
  bool is_trained() const { return gradient_home_.defined(); }

  void bring_value_home() const {
    if (!is_at(tensor_, value_home_)) {
      copy(tensor_, value_home_);
      tensor_.set_data(value_home_);
    }
  }

  /// Returns whether there is a gradient.
  bool bring_gradient_home() const {
    const at::Tensor& gradient = tensor_.grad();
    if (gradient.defined() && !is_at(gradient, gradient_home_)) {
      copy(gradient, gradient_home_);
      show_gradient();
    }
    return tensor_.grad().defined();
  }

  /// libtorch may point its handle elsewhere, so it gets its own; not a view, which `zero_grad` refuses.
  void show_gradient() const { tensor_.mutable_grad() = gradient_home_.variable_data(); }

private:
  /// Memory that something else refers to stays where it is: a flat buffer's views, or the user's own array.
  bool may_move() const {
    return tensor_.numel() > 0 && tensor_.is_non_overlapping_and_dense() && tensor_.storage().use_count() == 1 &&
           tensor_.storage().data_ptr().get_context() != nullptr;
  }

  static storage in_place(entry& registered, const at::Tensor& home, dtype type) {
    storage placed;
    visit_dtype(type, [&]<class T>(std::type_identity<T>) {
      placed =
          registered.in_users_memory(allsync::view(static_cast<T*>(home.data_ptr()), home.sizes(), home.strides()));
    });
    return placed;
  }

  at::Tensor tensor_on(const storage& memory) const {
    return at::from_blob(
        memory.tensor.data, tensor_.sizes(), tensor_.strides(), [block = memory.block](void* /*data*/) {},
        at::TensorOptions(tensor_.device()).dtype(tensor_.scalar_type()), tensor_.device());
  }

  static bool is_at(const at::Tensor& source, const at::Tensor& home) {
    return source.layout() == at::kStrided && source.const_data_ptr() == home.const_data_ptr() &&
           source.strides() == home.strides() && is_like(source, home);
  }

  static bool is_like(const at::Tensor& source, const at::Tensor& home) {
    return source.scalar_type() == home.scalar_type() && source.sizes() == home.sizes() &&
           source.device() == home.device();
  }

  /// A large home has left this core's cache, and libtorch's copy would fetch it only to overwrite it. With several
  /// threads that copy is the faster.
  static bool is_worth_streaming(const at::Tensor& source, const at::Tensor& home) {
    constexpr std::size_t fewest_bytes = std::size_t{128} << 10;
    return home.is_cpu() && home.nbytes() >= fewest_bytes && at::get_num_threads() == 1 &&
           source.layout() == at::kStrided && source.strides() == home.strides() &&
           home.is_non_overlapping_and_dense() && !source.is_conj() && !source.is_neg() && !source._is_zerotensor() &&
           !source.is_alias_of(home);
  }

  void copy(const at::Tensor& source, const at::Tensor& home) const {
    if (!is_like(source, home)) {
      throw error(text({"allsync: the type, shape or device of ", subject_,
                        " has changed since its module was wrapped; convert the module first, or wrap it anew"}));
    }
    if (is_worth_streaming(source, home)) {
      return copy_bytes(static_cast<std::byte*>(home.data_ptr()),
                        static_cast<const std::byte*>(source.const_data_ptr()), home.nbytes(), stores::streamed);
    }
    const c10::NoGradGuard no_history;
    home.copy_(source.layout() == at::kStrided ? source : source.to_dense());
  }

  at::Tensor tensor_;
  std::string subject_;
  at::Tensor value_home_;
  at::Tensor gradient_home_;
};

} // namespace allsync::detail
