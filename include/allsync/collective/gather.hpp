#pragma once

#include <allsync/collective/gathered.hpp>
#include <allsync/collective/two_tensors.hpp>

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace allsync {
namespace detail {

/// A gather whose ranks have agreed on the call, and know how many rows each one brings.
template <class Target>
class gathering {
  using space = typename Target::communicator_type::space_type;

public:
  /// Collective. Without a root, every rank receives.
  gathering(const Target& source, std::optional<root> to)
      : source_(source), shape_(source.view.shape().rank() == 0 ? extents{1} : source.view.shape()),
        call_(source.describe(to ? label("gather") : label("allgather"))) {
    if (to) {
      source.add_root(call_, *to);
      receivers_.receiver = static_cast<int>(to->rank);
    }
    const auto rows = static_cast<std::size_t>(std::exchange(shape_[0], 1));
    const std::size_t row_size = shape_.product();
    shape_[0] = extents::any;
    call_.shape = &shape_;
    offsets_ = first_rows_ = share_offsets(source.comm.control(), call_, rows);
    for (std::size_t& offset : offsets_) {
      offset *= row_size;
    }
  }
  gathering(const gathering&) = delete;
  gathering& operator=(const gathering&) = delete;
  ~gathering() = default;

  template <class View>
  void into(const View& output) {
    const partition slices(offsets_);
    const View result = receives() ? output : View{};
    call_.refuse_if(receives() ? flaw_in(result) : nullptr);
    source_.admit(call_);
    const std::string problem =
        receives() ? misfit(tensor_ref(result), tensor_ref(source_.view), slices, source_.comm.rank()) : "";
    call_.refuse_if(problem);
    source_.admit(call_);
    source_.comm.gather(call_, source_.operand(), decltype(source_.operand())(result), slices, receivers_);
  }

  auto into_new_array() {
    using value = typename decltype(source_.view)::value_type;
    extents shape = shape_;
    shape[0] = receives() ? static_cast<std::int64_t>(first_rows_.back()) : 0;
    array<value, space> values(source_.comm.allocate_local(shape.product() * sizeof(value)), shape);
    into(values.view());
    return gathered<value, space>(std::move(values),
                                  receives() ? first_rows_ : std::vector<std::size_t>(first_rows_.size()));
  }

private:
  bool receives() const { return receivers_.includes(source_.comm.rank()); }

  Target source_;
  extents shape_;
  call call_;
  audience receivers_;
  std::vector<std::size_t> first_rows_;
  std::vector<std::size_t> offsets_;
};

template <class Where, class Input, class Output>
void gather_into(const Where& where, Input&& input, Output&& output, std::optional<root> to) {
  const auto source = aim<access::read>(where, std::forward<Input>(input));
  gathering(source, to).into(output_view<Input, decltype(source)>(std::forward<Output>(output)));
}

} // namespace detail

/// Returns the ranks' tensors on the root, joined along their first dimension, whose extent may differ between ranks.
/// The other ranks get an empty result.
template <ranks Where, class Input>
[[nodiscard]] auto gather(const Where& where, Input&& input, root to = {}) {
  return detail::gathering(detail::aim<detail::access::read>(where, std::forward<Input>(input)), to).into_new_array();
}

/// The same, into the root's `output`, which has room for exactly all the inputs. Other ranks' outputs are not used.
template <ranks Where, class Input, class Output>
  requires(!std::same_as<std::remove_cvref_t<Output>, root>)
void gather(const Where& where, Input&& input, Output&& output, root to = {}) {
  detail::gather_into(where, std::forward<Input>(input), std::forward<Output>(output), to);
}

} // namespace allsync
