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

/// A gather, or without a root an allgather.
template <class Target>
class gathering {
  using space = typename Target::communicator_type::space_type;

public:
  gathering(const Target& source, std::optional<root> to)
      : source_(source), shape_(source.view.shape().rank() == 0 ? extents{1} : source.view.shape()),
        rows_(static_cast<std::size_t>(std::exchange(shape_[0], 1))), row_size_(shape_.product()),
        call_(source.describe(to ? label("gather") : label("allgather"))) {
    if (to) {
      source.add_root(call_, *to);
      receivers_.receiver = static_cast<int>(to->rank);
    }
    shape_[0] = extents::any;
    call_.shape = &shape_;
  }
  gathering(const gathering&) = delete;
  gathering& operator=(const gathering&) = delete;
  ~gathering() = default;

  template <class View>
  void into(const View& output) const {
    with_slices(source_, call_, rows_, row_size_, [&](const call& attempt, const slicing& slices) {
      run(attempt, receives() ? output : View{}, slices.elements);
    });
  }

  auto into_new_array() const {
    using value = typename decltype(source_.view)::value_type;
    gathered<value, space> result;
    with_slices(source_, call_, rows_, row_size_, [&](const call& attempt, const slicing& slices) {
      std::vector<std::size_t> first_rows(source_.comm.size() + 1);
      for (int rank = 0; rank < source_.comm.size() && receives(); ++rank) {
        first_rows[rank + 1] = first_rows[rank] + slices.rows[rank].count;
      }
      extents shape = shape_;
      shape[0] = static_cast<std::int64_t>(first_rows.back());
      result = {{source_.comm.allocate_local(shape.product() * sizeof(value)), shape}, std::move(first_rows)};
      run(attempt, result.view(), slices.elements);
    });
    return result;
  }

private:
  bool receives() const { return receivers_.includes(source_.comm.rank()); }

  template <class View>
  void run(call attempt, const View& output, const partition& slices) const {
    attempt.refuse_if(receives() ? flaw_in(output) : nullptr);
    const std::string problem = receives() && attempt.refusal == nullptr
                                    ? misfit(tensor_ref(output), tensor_ref(source_.view), slices, source_.comm.rank())
                                    : "";
    attempt.refuse_if(problem);
    if (source_.admit(attempt)) {
      source_.comm.gather(attempt, source_.operand(), decltype(source_.operand())(output), slices, receivers_);
    }
  }

  Target source_;
  extents shape_;
  std::size_t rows_;
  std::size_t row_size_;
  call call_;
  audience receivers_;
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
  requires(!std::same_as<std::remove_cvref_t<Output>, root> && !std::integral<std::remove_cvref_t<Output>>)
void gather(const Where& where, Input&& input, Output&& output, root to = {}) {
  detail::gather_into(where, std::forward<Input>(input), std::forward<Output>(output), to);
}

} // namespace allsync
