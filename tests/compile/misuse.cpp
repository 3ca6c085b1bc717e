// Each case is a misuse and its twin, which compiles. With -DCASE=n that one misuse is built, and the compiler's first
// error must have the words in its comment; without it, all the twins are.
#include <allsync/mpi.hpp>

#include <utility>
#include <vector>

namespace as = allsync;

#ifndef CASE
#define CASE 0
#endif

struct task : as::scope<"task"> {};
struct neck : as::scope<"neck"> {};
struct other_task : as::scope<"task"> {};

template <class T>
const as::tensor_view<T> one;

void misuse(const as::mpi::communicator& world, as::model<as::topology<as::mpi::communicator, task>>& model,
            std::vector<float>& v, std::vector<float>& dv) {
  const auto& topo = model.topology();
#if CASE == 25 // allreduce needs an op
  as::allreduce(world, v);
#else
  as::allreduce(world, v, as::sum);
#endif
#if CASE == 26 // in place of a pointer and a count
  as::allreduce(world, v.data(), 3, as::sum);
#else
  as::allreduce(world, as::view(v.data(), {3}), as::sum);
#endif
#if CASE == 27 // name the scope
  (void)as::allreduce_value(model.topology(), 1, as::sum);
#else
  (void)as::allreduce_value<task>(model.topology(), 1, as::sum);
#endif
#if CASE == 28 // write the root as
  as::broadcast(world, v, 0);
#else
  as::broadcast(world, v, as::root{0});
#endif
#if CASE == 31 // write the root as
  (void)as::gather(world, v, 0);
#else
  (void)as::gather(world, v, as::root{0});
#endif
#if CASE == 32 // write the root as
  as::reduce(world, v, as::sum, 0);
#else
  as::reduce(world, v, as::sum, as::root{0});
#endif
#if CASE == 29 // a parameter needs its gradient
  model.parameter("w", as::shared<task>(v));
#else
  model.parameter("w", as::shared<task>(v), as::frozen);
#endif
#if CASE == 30 // give a scope and an element type
  as::parameter<float>(model, "w", {1});
#else
  as::parameter<task, float>(model, "w", {1});
#endif
#if CASE == 24 // as::wire is for sums and means of float
  as::allreduce(world, v, as::max, as::wire<as::bfloat16>);
#else
  as::allreduce(world, v, as::mean, as::wire<as::bfloat16>);
#endif
#if CASE == 1 // cannot have a second
  (void)as::shared<task>(as::shared<task>(v));
#elif CASE == 0
  (void)as::shared<task>(v);
#endif
#if CASE == 2 // the topology lacks this scope
  as::allreduce(topo, as::shared<neck>(v), as::sum);
#elif CASE == 0
  as::allreduce(topo, as::shared<task>(v), as::sum);
#endif
#if CASE == 3 // a bare communicator has no scopes
  as::broadcast(world, as::shared<task>(v));
#elif CASE == 0
  as::broadcast(world, v);
#endif
#if CASE == 4 // every tensor needs a scope
  as::allreduce(topo, v, as::sum);
#elif CASE == 0
  as::allreduce(topo, as::shared<as::global>(v), as::sum);
#endif
#if CASE == 5 // every tensor needs a scope
  model.parameter("w", v, dv);
#elif CASE == 0
  model.parameter("w", as::shared<task>(v), dv);
#endif
#if CASE == 6 // read-only view
  as::allreduce(world, std::as_const(v), as::sum);
#elif CASE == 0
  (void)as::allgather(world, std::as_const(v));
#endif
#if CASE == 7 // an owning temporary
  model.buffer("b", as::shared<task>(std::vector<float>(4)));
#elif CASE == 0
  model.buffer("b", as::shared<task>(std::span(v)));
#endif
#if CASE == 8 // an owning temporary
  model.parameter("w", as::shared<task>(v), std::vector<float>(4));
#elif CASE == 0
  model.parameter("w", as::shared<task>(v), std::span(dv));
#endif
#if CASE == 9 // lacks that op
  as::allreduce(world, one<bool>, as::mean);
#elif CASE == 0
  as::allreduce(world, one<bool>, as::logical_or);
#endif
#if CASE == 10 // lacks that op
  as::allreduce(world, v, as::bit_and);
#elif CASE == 0
  as::allreduce(world, one<int>, as::bit_and);
#endif
#if CASE == 11 // must be T
  as::allreduce(world, v, std::plus<int>());
#elif CASE == 0
  as::allreduce(world, v, std::plus<>());
#endif
#if CASE == 12 // cannot reach that memory
  as::broadcast(world, as::device_view(v.data(), {4}));
#elif CASE == 0
  as::broadcast(world, as::view(v.data(), {4}));
#endif
#if CASE == 13 // elements must be
  as::broadcast(world, one<long double>);
#elif CASE == 0
  as::broadcast(world, one<double>);
#endif
#if CASE == 14 // pass a contiguous range
  as::broadcast(world, v[0]);
#elif CASE == 0
  as::broadcast(world, as::view(v.data()));
#endif
#if CASE == 15 // no right call
  as::allreduce(world, one<int>, as::mean, as::direct);
#elif CASE == 0
  as::allreduce(world, one<int>, as::sum, as::direct);
#endif
#if CASE == 16 // no right call
  as::allreduce(world, one<std::int8_t>, as::sum, as::direct);
#elif CASE == 0
  as::allreduce(world, one<std::int8_t>, as::max, as::direct);
#endif
#if CASE == 17 // no right call
  as::allreduce(world, one<unsigned>, as::min, as::direct);
#elif CASE == 0
  as::allreduce(world, one<unsigned>, as::min);
#endif
#if CASE == 18 // no right call
  as::allreduce(world, one<as::float16>, as::sum, as::direct);
#elif CASE == 0
  as::broadcast(world, one<as::float16>, as::direct);
#endif
#if CASE == 19 // only contiguous views
  as::broadcast(world, as::view(v.data(), {2}, {2}), as::direct);
#elif CASE == 0
  as::broadcast(world, as::view(v.data(), {2}, {2}));
#endif
#if CASE == 20 // a name of its own
  (void)as::topology(world, as::by_key<task>(0), as::by_key<other_task>(0));
#elif CASE == 0
  (void)as::topology(world, as::by_key<task>(0), as::by_key<neck>(0));
#endif
#if CASE == 21 // same element type
  as::allgather(world, v, one<double>);
#elif CASE == 0
  as::allgather(world, v, dv);
#endif
#if CASE == 22 // a gradient has its parameter
  model.parameter("w", as::shared<task>(v), one<double>);
#elif CASE == 0
  model.parameter("w", as::shared<task>(one<as::float16>), one<float>);
#endif
#if CASE == 23 // has no gradient
  as::buffer<task, int>(model, "b", {}).gradient();
#elif CASE == 0
  as::buffer<task, int>(model, "b", {}).value();
#endif
}
