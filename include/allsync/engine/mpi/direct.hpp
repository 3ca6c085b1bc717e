#pragma once

#include <allsync/engine/mpi/status.hpp>
#include <allsync/ops/host_kernel.hpp>
#include <allsync/ops/ops.hpp>
#include <allsync/tensor/element.hpp>

#include <mpi.h>

#include <algorithm>
#include <cstddef>

// `as::direct` on MPI: the bare calls, and the types and ops for which every MPI gets them right.
namespace allsync::mpi {

/// Open MPI saturates 8- and 16-bit sums; both MPIs compare some unsigned types as signed; neither has 16-bit floats.
template <class T, class Op>
concept has_right_call =
    builtin_op<Op> && !half_element<T> &&
    !(std::same_as<Op, mean_t> && std::integral<T>)&&!(std::same_as<Op, sum_t> && sizeof(T) <= 2) &&
    !(detail::one_of<Op, min_t, max_t> && std::unsigned_integral<T>);

template <class T>
MPI_Datatype datatype_of() {
  // clang-format off
  switch (dtype_of<T>) {
  case dtype::int8: return MPI_INT8_T;
  case dtype::int16: return MPI_INT16_T;
  case dtype::int32: return MPI_INT32_T;
  case dtype::int64: return MPI_INT64_T;
  case dtype::boolean:
  case dtype::uint8: return MPI_UINT8_T;
  case dtype::float16:
  case dtype::bfloat16:
  case dtype::uint16: return MPI_UINT16_T;
  case dtype::uint32: return MPI_UINT32_T;
  case dtype::uint64: return MPI_UINT64_T;
  case dtype::float32: return MPI_FLOAT;
  case dtype::float64: return MPI_DOUBLE;
  case dtype::complex64: return MPI_C_FLOAT_COMPLEX;
  case dtype::complex128: return MPI_C_DOUBLE_COMPLEX;
  }
  // clang-format on
  return MPI_DATATYPE_NULL;
}

// clang-format off
inline MPI_Op op_of(sum_t /*op*/) { return MPI_SUM; }
inline MPI_Op op_of(mean_t /*op*/) { return MPI_SUM; }
inline MPI_Op op_of(prod_t /*op*/) { return MPI_PROD; }
inline MPI_Op op_of(min_t /*op*/) { return MPI_MIN; }
inline MPI_Op op_of(max_t /*op*/) { return MPI_MAX; }
inline MPI_Op op_of(bit_and_t /*op*/) { return MPI_BAND; }
inline MPI_Op op_of(bit_or_t /*op*/) { return MPI_BOR; }
inline MPI_Op op_of(bit_xor_t /*op*/) { return MPI_BXOR; }
inline MPI_Op op_of(logical_and_t /*op*/) { return MPI_LAND; }
inline MPI_Op op_of(logical_or_t /*op*/) { return MPI_LOR; }
inline MPI_Op op_of(logical_xor_t /*op*/) { return MPI_LXOR; }
// clang-format on

/// Counts are `int`, and MPICH has failed at 2^31 bytes.
inline constexpr std::size_t most_bytes_in_a_call = std::size_t{1} << 30;

template <class T, class Call>
[[gnu::cold, gnu::noinline]] void call_in_parts(Call call, T* data, std::size_t count) {
  constexpr std::size_t most = most_bytes_in_a_call / sizeof(T);
  for (std::size_t done = 0; done < count; done += most) {
    call(data + done, static_cast<int>(std::min(most, count - done)));
  }
}

template <class T, class Call>
[[gnu::always_inline]] inline void call_or_split(T* data, std::size_t count, Call call) {
  if (count <= most_bytes_in_a_call / sizeof(T)) [[likely]] {
    call(data, static_cast<int>(count));
  } else {
    call_in_parts(call, data, count);
  }
}

template <class T>
[[gnu::always_inline]] inline void direct_broadcast(MPI_Comm comm, T* data, std::size_t count, int root) {
  call_or_split(data, count, [=](T* part, int length) {
    check(MPI_Bcast(part, length, datatype_of<T>(), root, comm), "MPI_Bcast");
  });
}

template <class T, class Op>
[[gnu::always_inline]] inline void direct_allreduce(MPI_Comm comm, T* data, std::size_t count) {
  call_or_split(data, count, [=](T* part, int length) {
    check(MPI_Allreduce(MPI_IN_PLACE, part, length, datatype_of<T>(), op_of(Op{}), comm), "MPI_Allreduce");
  });
}

/// Turns MPI's sums into means. It is the mean's own kernel, over one source and with every rank counted.
template <class T>
void divide(T* sums, std::size_t count, int ranks) {
  auto* const bytes = reinterpret_cast<std::byte*>(sums);
  const detail::host_reduction kernel(std::type_identity<canonical_t<T>>{}, mean);
  kernel({{&bytes, 1}, {&bytes, 1}, count * sizeof(T), ranks});
}

} // namespace allsync::mpi
