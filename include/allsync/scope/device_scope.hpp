#pragma once

#include <allsync/tensor/memory_space.hpp>
#include <allsync/tensor/text.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace allsync {

/// Where a tensor was declared to live.
struct device_label {
  std::optional<allsync::device> device; ///< Without one, the communicator's.
  std::string node;

  friend bool operator==(const device_label&, const device_label&) = default;
};

/// While it lives, tensors registered on this thread carry its device and node name. It moves no memory: the engine
/// fixes the memory space, and registering or allocating under another device throws.
///
/// An inner scope inherits the node name, unless it gives one. It never inherits the device.
class device_scope {
public:
  [[nodiscard]] explicit device_scope(std::optional<device> where, std::string_view node = {})
      : outer_(std::exchange(state(), {where, node.empty() ? state().node : std::string(node)})) {}
  [[nodiscard]] explicit device_scope(std::string_view node) : device_scope(std::nullopt, node) {}
  device_scope(const device_scope&) = delete;
  device_scope& operator=(const device_scope&) = delete;
  ~device_scope() { state() = std::move(outer_); }

  static device_label current() { return state(); }

  /// Why memory on `actual` cannot be used under this thread's device scope, or nothing.
  static std::string conflict_with(device actual) {
    const std::optional<device> wanted = state().device;
    if (!wanted || *wanted == actual) {
      return {};
    }
    return detail::text(
        {"the device scope asks for ", to_string(*wanted), ", but the communicator works on ", to_string(actual)});
  }

private:
  static device_label& state() {
    thread_local device_label label;
    return label;
  }

  device_label outer_;
};

} // namespace allsync
