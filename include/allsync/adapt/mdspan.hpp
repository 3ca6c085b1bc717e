#pragma once

#include <allsync/adapt/mdspan_traits.hpp>

#include <concepts>
#include <mdspan>

/// Makes a `std::mdspan` a tensor in host memory. It needs C++23.
template <class T, class Extents, class Layout>
struct allsync::tensor_traits<std::mdspan<T, Extents, Layout>>
    : detail::mdspan_traits<host_space, std::same_as<Layout, std::layout_right>> {};
