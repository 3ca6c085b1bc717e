#pragma once

#include <allsync/scope/group_layout.hpp>
#include <allsync/scope/scope.hpp>
#include <allsync/tensor/error.hpp>
#include <allsync/tensor/text.hpp>

#include <concepts>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace allsync {

/// An integer, an enumerator or a string. Ranks with equal keys form a group; `std::nullopt` stays out of the scope.
class group_key {
public:
  group_key(std::nullopt_t /*stay_out*/) {}
  template <std::integral Integer>
  group_key(Integer key) : encoded_(detail::text({"#", key})) {}
  template <class Enum>
    requires std::is_enum_v<Enum>
  group_key(Enum key) : group_key(static_cast<std::underlying_type_t<Enum>>(key)) {}
  template <std::convertible_to<std::string_view> String>
  group_key(const String& key) : encoded_(detail::text({"$", std::string_view(key)})) {}
  template <class Key>
  group_key(const std::optional<Key>& key) : group_key(key ? group_key(*key) : group_key(std::nullopt)) {}

  /// Empty for a rank that stays out.
  const std::string& encoded() const { return encoded_; }

private:
  std::string encoded_;
};

/// What a selector knows about the rank that it places.
struct rank_info {
  int rank;
  int size;
  int host;                              ///< The first rank on this rank's host.
  std::span<const group_layout> earlier; ///< The scopes listed before this one.

  const group_layout& layout_of(std::string_view scope_name) const {
    for (const group_layout& layout : earlier) {
      if (layout.name() == scope_name) {
        return layout;
      }
    }
    throw error(detail::text({"it refers to scope ", detail::quote(scope_name), ", which must be listed before it"}));
  }
};

/// Chooses a rank's group in one scope. If it throws, every rank gets the message. It may also have
/// `std::string settings() const`, which must be equal on all ranks.
template <class S>
concept selector = scope_tag<typename S::scope_type> && requires(const S& select, const rank_info& self) {
  { select(self) } -> std::convertible_to<group_key>;
};

} // namespace allsync
