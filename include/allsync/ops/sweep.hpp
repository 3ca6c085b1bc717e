#pragma once

#include <allsync/ops/instruction_set.hpp>
#include <allsync/ops/pack.hpp>

#include <cstddef>
#include <type_traits>
#include <utility>

// Runs a loop body that is written once on packs and on scalars, with the instruction set chosen at run time.
namespace allsync::detail {

/// `Lanes` values, or one plain value.
template <class Lane, std::size_t Lanes>
using lanes_of = std::conditional_t<Lanes == 1, Lane, pack<Lane, Lanes>>;

/// Runs `body.at<Lanes>(index)` over `count` elements: in packs of `Real` as far as they go, and then one by one.
template <class Real, std::size_t Register, class Body>
[[gnu::always_inline]] inline void sweep_with(Body& body, std::size_t count) {
  std::size_t index = 0;
#ifndef __CUDA_ARCH__ // see fold_all
  for (constexpr std::size_t lanes = Register / sizeof(Real); index + lanes <= count; index += lanes) {
    body.template at<lanes>(index);
  }
#endif
  for (; index < count; ++index) {
    body.template at<1>(index);
  }
}

// The body is a copy, so that the compiler knows that stores do not change it.
template <class Real, class Body>
ALLSYNC_WIDE_TARGET void sweep_wide(Body& shared_body, std::size_t count) {
  Body body = shared_body;
  sweep_with<Real, wide_register>(body, count);
  if constexpr (!requires { std::as_const(body).template at<1>(count); }) {
    shared_body = body;
  }
}

/// The same, on this processor's widest registers. `Body::takes_packs` is false for arithmetic that has only scalars.
template <class Real, class Body>
void sweep(Body& body, std::size_t count) {
  if constexpr (!Body::takes_packs) {
    sweep_with<Real, sizeof(Real)>(body, count);
  } else if (has_wide_registers()) {
    sweep_wide<Real>(body, count);
  } else {
    sweep_with<Real, narrow_register>(body, count);
  }
}

} // namespace allsync::detail
