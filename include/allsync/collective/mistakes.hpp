#pragma once

#include <allsync/collective/target.hpp>

#include <concepts>

// Calls that newcomers write. Each is here so that the compiler's first error says what to write instead.
namespace allsync {

template <ranks Where, class Tensor>
auto allreduce(const Where& /*where*/, Tensor&& /*data*/) {
  static_assert(sizeof(Where) == 0, "allsync: allreduce needs an op, such as as::sum or as::mean.");
}

template <ranks Where, class T, std::integral Count, class Op>
auto allreduce(const Where& /*where*/, T* /*data*/, Count /*count*/, Op /*op*/) {
  static_assert(sizeof(Where) == 0, "allsync: pass as::view(pointer, {count}) in place of a pointer and a count.");
}

template <topology_type Topology, class T, class Op>
auto allreduce_value(const Topology& /*topo*/, T value, Op /*op*/) {
  static_assert(sizeof(Topology) == 0, "allsync: on a topology, name the scope: as::allreduce_value<scope>(...).");
  return value;
}

template <ranks Where, class Tensor, std::integral Rank>
auto broadcast(const Where& /*where*/, Tensor&& /*data*/, Rank /*from*/) {
  static_assert(sizeof(Where) == 0,
                "allsync: write the root as as::root{rank}; a pointer needs as::view(pointer, {count}).");
}

template <ranks Where, class Tensor, class Op, std::integral Rank>
auto reduce(const Where& /*where*/, Tensor&& /*data*/, Op /*op*/, Rank /*to*/) {
  static_assert(sizeof(Where) == 0, "allsync: write the root as as::root{rank}.");
}

template <ranks Where, class Input, std::integral Rank>
auto gather(const Where& /*where*/, Input&& /*input*/, Rank /*to*/) {
  static_assert(sizeof(Where) == 0, "allsync: write the root as as::root{rank}.");
}

} // namespace allsync
