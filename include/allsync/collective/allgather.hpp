#pragma once

#include <allsync/collective/gather.hpp>

#include <optional>
#include <utility>

namespace allsync {

/// Returns the ranks' tensors on every rank, joined along their first dimension, whose extent may differ between ranks.
template <ranks Where, class Input>
[[nodiscard]] auto allgather(const Where& where, Input&& input) {
  const auto source = detail::aim<detail::access::read>(where, std::forward<Input>(input));
  return detail::gathering(source, std::nullopt).into_new_array();
}

/// The same, into `output`, which has room for exactly all the inputs. The input may be this rank's slice of it.
template <ranks Where, class Input, class Output>
void allgather(const Where& where, Input&& input, Output&& output) {
  detail::gather_into(where, std::forward<Input>(input), std::forward<Output>(output), std::nullopt);
}

} // namespace allsync
