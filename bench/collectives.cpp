// float32 allreduce and broadcast, beside the MPI that this is built with.
#include "session.hpp"
#include "values.hpp"

#ifdef ALLSYNC_BENCH_BOOST
#include <boost/mpi/collectives/all_reduce.hpp>
#endif

#include <cmath>
#include <span>
#include <vector>

namespace {

namespace as = allsync;

struct everyone : as::scope<"everyone"> {};

/// Up to 4 KiB a call is too short to time alone, so a sample is a batch of calls.
int calls_per_sample(std::size_t bytes) { return bytes <= 4096 ? 16 : 1; }

class collectives {
public:
  collectives(bench::session& session, std::size_t bytes)
      : session_(session), world_(session.world), bytes_(bytes), ordinary_(bytes / sizeof(float)),
        library_(as::allocate<float>(world_, ordinary_.size())) {}

  void allreduce() {
    std::vector<bench::contender> all{
        summing("MPI_Allreduce", ordinary_, [&] { raw_allreduce(); }),
        summing("ordinary", ordinary_, [&] { as::allreduce(world_, ordinary_, as::sum); }),
        summing("library", library_, [&] { as::allreduce(world_, library_, as::sum); })};
#ifdef ALLSYNC_BENCH_BOOST
    const boost::mpi::communicator boost_world;
    all.push_back(summing("Boost.MPI", ordinary_, [&] {
      boost::mpi::all_reduce(
          boost_world, boost::mpi::inplace(ordinary_.data()), count(),
          std::plus<float>()); // NOLINT(modernize-use-transparent-functors): only this one maps to MPI_SUM
    }));
#endif
    run("allreduce", bench::allreduce_bus_factor(world_.size()), all);
  }

  void broadcast() {
    run("broadcast", 1,
        {copying("MPI_Bcast", ordinary_, [&] { raw_broadcast(); }),
         copying("ordinary", ordinary_, [&] { as::broadcast(world_, ordinary_); }),
         copying("library", library_, [&] { as::broadcast(world_, library_); })});
  }

  void direct_allreduce() {
    const as::topology topo(world_, as::by_key<everyone>(0));
    run("direct_allreduce", bench::allreduce_bus_factor(world_.size()),
        {summing("MPI_Allreduce", ordinary_, [&] { raw_allreduce(world_.native()); }),
         summing("direct", ordinary_, [&] { as::allreduce(world_, ordinary_, as::sum, as::direct); }),
         summing("scoped", ordinary_,
                 [&] { as::allreduce(topo, as::shared<everyone>(ordinary_), as::sum, as::direct); })});
  }

  void direct_broadcast() {
    const as::topology topo(world_, as::by_key<everyone>(0));
    run("direct_broadcast", 1,
        {copying("MPI_Bcast", ordinary_, [&] { raw_broadcast(world_.native()); }),
         copying("direct", ordinary_, [&] { as::broadcast(world_, ordinary_, as::direct); }),
         copying("scoped", ordinary_, [&] { as::broadcast(topo, as::shared<everyone>(ordinary_), as::direct); })});
  }

private:
  int count() const { return static_cast<int>(ordinary_.size()); }

  void raw_allreduce(MPI_Comm comm = MPI_COMM_WORLD) {
    MPI_Allreduce(MPI_IN_PLACE, ordinary_.data(), count(), MPI_FLOAT, MPI_SUM, comm);
  }
  void raw_broadcast(MPI_Comm comm = MPI_COMM_WORLD) { MPI_Bcast(ordinary_.data(), count(), MPI_FLOAT, 0, comm); }

  bench::contender summing(const char* name, std::span<float> values, std::function<void()> call) const {
    const double ranks = world_.size();
    return {name, [=, this] { bench::fill(values, world_.rank()); }, std::move(call),
            [=](int calls) { return bench::holds_multiple(values, (ranks + 1) / 2 * std::pow(ranks, calls)); }};
  }

  bench::contender copying(const char* name, std::span<float> values, std::function<void()> call) const {
    return {name, [=, this] { bench::fill(values, world_.rank()); }, std::move(call),
            [=](int /*calls*/) { return bench::holds_multiple(values, 1); }};
  }

  void run(const char* table, double bus_factor, const std::vector<bench::contender>& contenders) {
    session_.results.add({table, "float32", bytes_, bus_factor,
                          bench::race(world_, contenders, calls_per_sample(bytes_), session_.budget)});
  }

  bench::session& session_;
  as::mpi::communicator world_;
  std::size_t bytes_;
  std::vector<float> ordinary_;
  as::array<float> library_;
};

} // namespace

namespace bench {

void time_allreduce(session& current, std::size_t bytes) { collectives(current, bytes).allreduce(); }
void time_broadcast(session& current, std::size_t bytes) { collectives(current, bytes).broadcast(); }
void time_direct_allreduce(session& current, std::size_t bytes) { collectives(current, bytes).direct_allreduce(); }
void time_direct_broadcast(session& current, std::size_t bytes) { collectives(current, bytes).direct_broadcast(); }

} // namespace bench
