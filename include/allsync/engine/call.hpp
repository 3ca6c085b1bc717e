#pragma once

#include <allsync/tensor/dtype.hpp>
#include <allsync/tensor/extents.hpp>
#include <allsync/tensor/label.hpp>

#include <cstdint>
#include <optional>
#include <string>

namespace allsync::detail {

/// A number that the ranks hope to agree on, besides a call. With one, a disagreement or a refusal is no error, and
/// changes no data. The next call must then be no guess.
struct guess {
  std::uint64_t value;
  bool is_wrong = false;
};

/// What the ranks of a group must agree on in one collective call. They compare its digest, and spell it out only to
/// explain a difference.
struct call {
  label name;
  label scope{};
  label subject{}; ///< What the call is about, where a shape does not say it: a model's bucket, a list of scopes.
  label op{};
  std::optional<dtype> type{};
  const extents* shape = nullptr;
  std::optional<std::int64_t> root{};
  const char* refusal = nullptr; ///< Why this rank refuses its own arguments.
  bool is_checked = false;       ///< The ranks are known to agree, so an engine for which checks cost may skip them.

  bool is_followed = false; ///< Another call on this group comes at once.
  detail::guess* guess = nullptr;

  /// The digest that a refusing rank gives. It agrees with nothing, not even with itself.
  static constexpr std::uint64_t refused = 0;

  std::uint64_t digest() const {
    std::uint64_t digest = mix(mix(name.digest, scope.digest), mix(op.digest, subject.digest + 1));
    digest =
        mix(digest, static_cast<std::uint64_t>(root.value_or(-1)) * 256 + (type ? static_cast<unsigned>(*type) : 255));
    if (shape != nullptr) {
      for (const std::int64_t extent : *shape) {
        digest = mix(digest, static_cast<std::uint64_t>(extent));
      }
    }
    return digest == refused ? 1 : digest;
  }

  void refuse_if(const char* reason) {
    if (refusal == nullptr) {
      refusal = reason;
    }
  }
  /// An empty reason is none.
  void refuse_if(const std::string& reason) { refuse_if(reason.empty() ? nullptr : reason.c_str()); }
  void refuse_if(std::string&&) = delete;
};

} // namespace allsync::detail
