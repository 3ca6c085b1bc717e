#pragma once

#include <allsync/adapt/mdspan_traits.hpp>

#include <cuda/std/mdspan>

#include <concepts>

/// Makes a `cuda::std::mdspan` a tensor. Like a pointer it does not tell where its memory is, so it must be the
/// engine's.
template <class T, class Extents, class Layout>
struct allsync::tensor_traits<cuda::std::mdspan<T, Extents, Layout>>
    : detail::mdspan_traits<any_space, std::same_as<Layout, cuda::std::layout_right>> {};
