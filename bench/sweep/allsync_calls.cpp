#include "case.hpp"

namespace bench {
namespace {

using call = std::function<void()>;

#ifdef ALLSYNC_QUICK_BUILD
using swept_types = as::detail::type_list<float>;
#else
using swept_types = as::detail::element_types;
#endif

template <class View, class Slice, class Op>
call reduction(const as::host::communicator& world, const sweep_case& kind, View whole, Slice slice, Op op) {
  if constexpr (as::op_for<Op, typename View::element_type>) {
    return [=, &world, is_all = kind.collective == "allreduce", scatters = kind.collective == "reduce_scatter"] {
      is_all     ? as::allreduce(world, whole, op)
      : scatters ? as::reduce_scatter(world, whole, slice, op)
                 : as::reduce(world, whole, op);
    };
  } else {
    return {};
  }
}

template <class View, class Slice>
call call_on(const as::host::communicator& world, const sweep_case& kind, View whole, Slice slice) {
  if (!kind.reduces()) {
    return [=, &world, gathers = kind.gathers(), to_all = kind.collective == "allgather"] {
      !gathers ? as::broadcast(world, whole)
      : to_all ? as::allgather(world, slice, whole)
               : as::gather(world, slice, whole);
    };
  }
  call found;
  const auto choose = [&]<class... Ops>(Ops... ops) {
    ((Ops::name == kind.op && (found = reduction(world, kind, whole, slice, ops))), ...);
  };
  choose(as::sum, as::mean, as::prod, as::min, as::max, as::bit_and, as::bit_or, as::bit_xor, as::logical_and,
         as::logical_or, as::logical_xor);
  return found;
}

template <class T>
call call_with(const as::host::communicator& world, const sweep_case& kind, const operands& data) {
  T* const whole = reinterpret_cast<T*>(data.whole);
  const auto slice = as::view(reinterpret_cast<T*>(data.slice), {data.slice_count});
  return data.is_contiguous() ? call_on(world, kind, as::view(whole, data.shape), slice)
                              : call_on(world, kind, as::view(whole, data.shape, data.strides), slice);
}

} // namespace

call allsync_call(const as::host::communicator& world, const sweep_case& kind, const operands& data) {
  call found;
  [&]<class... Types>(as::detail::type_list<Types...>) {
    ((as::dtype_of<Types> == kind.type && (found = call_with<Types>(world, kind, data))), ...);
  }(swept_types{});
  return found;
}

} // namespace bench
