#include "case.hpp"

#include <allsync/engine/mpi/direct.hpp>

#include <array>
#include <map>
#include <memory>

namespace bench {
namespace {

template <std::size_t Width>
void copy_elements(const operands& data, std::byte* packed, bool packs) {
  using element = std::array<std::byte, Width>;
  const bool is_matrix = data.shape.rank() == 2;
  const std::int64_t columns = data.shape[is_matrix ? 1 : 0];
  const std::int64_t stride = data.strides[is_matrix ? 1 : 0];
  for (std::int64_t row = 0; row < (is_matrix ? data.shape[0] : 1); ++row) {
    element* const spread = reinterpret_cast<element*>(data.whole) + row;
    element* const dense = reinterpret_cast<element*>(packed) + row * columns;
    for (std::int64_t column = 0; column < columns && packs; ++column) {
      dense[column] = spread[column * stride];
    }
    for (std::int64_t column = 0; column < columns && !packs; ++column) {
      spread[column * stride] = dense[column];
    }
  }
}

MPI_Op op_named(const std::string& name) {
  const std::map<std::string, MPI_Op> ops{{"sum", MPI_SUM},        {"mean", MPI_SUM},        {"prod", MPI_PROD},
                                          {"min", MPI_MIN},        {"max", MPI_MAX},         {"bit_and", MPI_BAND},
                                          {"bit_or", MPI_BOR},     {"bit_xor", MPI_BXOR},    {"logical_and", MPI_LAND},
                                          {"logical_or", MPI_LOR}, {"logical_xor", MPI_LXOR}};
  return ops.at(name);
}

} // namespace

std::function<void()> mpi_call(const sweep_case& kind, const operands& data, bool& is_right) {
  const std::size_t width = size_of(kind.type);
  const bool is_half = as::detail::is_half(kind.type) && kind.reduces();
  const bool is_unsigned = kind.type >= as::dtype::uint8 && kind.type <= as::dtype::uint64;
  is_right = !kind.reduces() || !(is_half || kind.op == "mean" || (kind.op == "sum" && width <= 2) ||
                                  (is_unsigned && (kind.op == "min" || kind.op == "max")));
  MPI_Datatype type = MPI_FLOAT;
  as::detail::visit_dtype(kind.type,
                          [&]<class T>(std::type_identity<T>) { type = is_half ? type : as::mpi::datatype_of<T>(); });
  MPI_Op op = kind.reduces() ? op_named(kind.op) : MPI_OP_NULL;
  const auto count = static_cast<int>(data.count / (is_half ? 2 : 1));
  const auto part = static_cast<int>(data.slice_count / (is_half ? 2 : 1));
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);

  const auto packed = std::make_shared<std::vector<std::byte>>(data.is_contiguous() ? 0 : data.count * width);
  std::byte* const whole = data.is_contiguous() ? data.whole : packed->data();
  std::byte* const slice = data.slice;
  const std::map<std::string, std::function<void()>> calls{
      {"allreduce", [=] { MPI_Allreduce(MPI_IN_PLACE, whole, count, type, op, MPI_COMM_WORLD); }},
      {"reduce", [=] { MPI_Reduce(rank == 0 ? MPI_IN_PLACE : whole, whole, count, type, op, 0, MPI_COMM_WORLD); }},
      {"reduce_scatter", [=] { MPI_Reduce_scatter_block(whole, slice, part, type, op, MPI_COMM_WORLD); }},
      {"broadcast", [=] { MPI_Bcast(whole, count, type, 0, MPI_COMM_WORLD); }},
      {"allgather", [=] { MPI_Allgather(slice, part, type, whole, part, type, MPI_COMM_WORLD); }},
      {"gather", [=] { MPI_Gather(slice, part, type, whole, part, type, 0, MPI_COMM_WORLD); }}};
  if (data.is_contiguous()) {
    return calls.at(kind.collective);
  }
  const auto copy = std::array{copy_elements<1>, copy_elements<2>, copy_elements<4>, copy_elements<8>,
                               copy_elements<16>}[std::countr_zero(width)];
  const bool packs = kind.reduces() || (kind.collective == "broadcast" && rank == 0);
  const bool unpacks = kind.collective.starts_with("all") ||
                       (kind.collective == "broadcast" ? rank != 0 : rank == 0 && kind.collective != "reduce_scatter");
  return [=, &data, call = calls.at(kind.collective)] {
    packs ? copy(data, packed->data(), true) : void();
    call();
    unpacks ? copy(data, packed->data(), false) : void();
  };
}

} // namespace bench
