#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace allsync {

/// Makes a name scope replace the whole prefix instead of adding to it.
struct reset_t {};
inline constexpr reset_t reset{};

/// While it lives, names registered on this thread start with its prefix. Prefixes nest with "/".
class name_scope {
public:
  [[nodiscard]] explicit name_scope(std::string_view prefix) : outer_(std::exchange(state(), qualify(prefix))) {}
  [[nodiscard]] name_scope(std::string_view prefix, reset_t /*reset*/)
      : outer_(std::exchange(state(), std::string(prefix))) {}
  name_scope(const name_scope&) = delete;
  name_scope& operator=(const name_scope&) = delete;
  ~name_scope() { state() = std::move(outer_); }

  /// This thread's prefix, such as "trunk/block1".
  static std::string current() { return state(); }

  /// `name` under this thread's prefix.
  static std::string qualify(std::string_view name) {
    const std::string& prefix = state();
    const bool needs_separator = !prefix.empty() && !name.empty() && prefix.back() != '/';
    return std::string(prefix).append(needs_separator ? "/" : "").append(name);
  }

private:
  static std::string& state() {
    thread_local std::string prefix;
    return prefix;
  }

  std::string outer_;
};

} // namespace allsync
