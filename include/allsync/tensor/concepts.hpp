#pragma once

#include <allsync/tensor/element.hpp>
#include <allsync/tensor/view.hpp>

#include <iterator>
#include <span>
#include <type_traits>
#include <utility>

namespace allsync {

/// Specialise this to pass a tensor type of your own. It needs `static auto view(T&)`, which returns a `tensor_view`.
/// Add `static constexpr bool is_borrowed = true` if a temporary `T` leaves its memory behind, as a span does.
template <class T>
struct tensor_traits {};

template <class T, class Space, class Layout>
struct tensor_traits<tensor_view<T, Space, Layout>> {
  static constexpr bool is_borrowed = true;
  static constexpr tensor_view<T, Space, Layout> view(const tensor_view<T, Space, Layout>& tensor) { return tensor; }
};

namespace detail {

template <class T>
concept has_tensor_traits = requires(T& tensor) { tensor_traits<std::remove_cvref_t<T>>::view(tensor); };

template <class T>
concept contiguous_range = requires(T& range) {
  { std::begin(range) } -> std::contiguous_iterator;
  std::data(range);
  std::size(range);
};

} // namespace detail

/// A view, a contiguous range, or a type with `tensor_traits`.
template <class T>
concept tensor = detail::has_tensor_traits<T> || detail::contiguous_range<T>;

/// An argument whose memory outlives it: an lvalue, or a temporary that owns nothing.
template <class T>
concept borrowed = std::is_lvalue_reference_v<T> || std::ranges::enable_borrowed_range<std::remove_cvref_t<T>> ||
                   tensor_traits<std::remove_cvref_t<T>>::is_borrowed;

template <tensor Tensor>
constexpr auto view_of(Tensor& source) {
  if constexpr (detail::has_tensor_traits<Tensor>) {
    return tensor_traits<std::remove_cv_t<Tensor>>::view(source);
  } else {
    return view(std::data(source), std::size(source));
  }
}

template <tensor Tensor>
using view_t = decltype(view_of(std::declval<Tensor&>()));

namespace detail {

// These return `auto`, so that they are instantiated at once and their sentence is the compiler's first error.

template <class Tensor>
constexpr auto require_tensor() {
  static_assert(tensor<Tensor>,
                "allsync: pass a contiguous range or a view, such as as::view(pointer, {n}), or "
                "specialise as::tensor_traits for this type; for one number there is as::allreduce_value.");
}

template <class Tensor>
constexpr auto require_borrowed() {
  static_assert(borrowed<Tensor>,
                "allsync: an owning temporary would be gone before it is used; keep it in a variable.");
}

enum class access : std::uint8_t { read, write };

/// The view of an argument, or a compile error that says why an engine in `Space` cannot use it.
template <class Space, access Access, class Tensor>
constexpr auto usable_view(Tensor&& source) {
  require_tensor<Tensor>();
  using view_type = view_t<Tensor>;
  static_assert(element<typename view_type::element_type>,
                "allsync: elements must be bool, integers of 8 to 64 bits, as::float16, as::bfloat16, float, double or "
                "std::complex.");
  using own_space = typename view_type::space_type;
  static_assert(std::same_as<own_space, Space> || std::same_as<own_space, any_space>,
                "allsync: this engine cannot reach that memory; host engines take host views, and NCCL takes "
                "as::device_view.");
  if constexpr (Access == access::write) {
    require_borrowed<Tensor>();
    static_assert(!std::is_const_v<typename view_type::element_type>,
                  "allsync: this call writes to the tensor, so it cannot take a read-only view.");
  }
  const view_type given = view_of(source);
  return tensor_view<typename view_type::element_type, Space, std::remove_cvref_t<decltype(given.layout())>>(given);
}

} // namespace detail
} // namespace allsync
