#pragma once

#include <allsync/tensor/concepts.hpp>
#include <allsync/tensor/label.hpp>

#include <cstddef>
#include <string_view>
#include <type_traits>
#include <utility>

namespace allsync {
namespace detail {

/// A string literal as a template argument.
template <std::size_t Size>
struct literal {
  char text[Size]{};

  constexpr literal(const char (&source)[Size]) {
    for (std::size_t i = 0; i < Size; ++i) {
      text[i] = source[i];
    }
  }
};

struct scope_base {};

} // namespace detail

/// Derive from this to declare a way of sharing: `struct neck : as::scope<"neck"> {};`.
template <detail::literal Name>
struct scope : detail::scope_base {
  static constexpr std::string_view name{Name.text, sizeof(Name.text) - 1};
};

/// Shared by every rank.
struct global : scope<"global"> {};
/// Never communicated.
struct local : scope<"local"> {};

template <class T>
concept scope_tag = std::is_base_of_v<detail::scope_base, T>;

/// A view whose type says which ranks share it.
template <scope_tag Scope, class View>
struct scoped {
  using scope_type = Scope;
  View view;
};

namespace detail {

template <class T>
inline constexpr bool is_scoped = false;
template <class Scope, class View>
inline constexpr bool is_scoped<scoped<Scope, View>> = true;

template <class T>
concept scoped_tensor = is_scoped<std::remove_cvref_t<T>>;

template <class Scope>
inline constexpr label scope_label{Scope::name};

} // namespace detail

template <class Scope, class Tensor>
[[nodiscard]] constexpr auto shared(Tensor&& source) {
  static_assert(scope_tag<Scope>, "allsync: declare a scope as: struct neck : as::scope<\"neck\"> {};");
  static_assert(!detail::scoped_tensor<Tensor>, "allsync: this view already has a scope, and cannot have a second.");
  detail::require_tensor<Tensor>();
  detail::require_borrowed<Tensor>();
  return scoped<Scope, view_t<Tensor>>{view_of(source)};
}

} // namespace allsync
