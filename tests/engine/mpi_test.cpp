#include "../support/mpi_world.hpp"

#include <complex>
#include <cstdlib>

static_assert(as::communicator<as::mpi::communicator>);

TEST_CASE("direct calls are MPI's own, on a communicator and on a topology") {
  const as::mpi::communicator& world = test::mpi_world();
  const int rank = world.rank();
  const int size = world.size();
  std::vector<std::complex<double>> means(9, {2.0 * rank, 1});
  as::allreduce(world, means, as::mean, as::direct);
  CHECK(means == std::vector<std::complex<double>>(9, {size - 1.0, 1}));
  std::array flags{rank == 0, true};
  as::allreduce(world, flags, as::logical_and, as::direct);
  CHECK(flags == std::array{size == 1, true});

  const as::topology topo(world, as::by_block<test::neck>(2));
  std::vector<std::int64_t> values{rank, -rank};
  as::allreduce(topo, as::shared<as::local>(values), as::sum, as::direct);
  as::allreduce(topo, as::shared<test::neck>(values), as::min, as::direct);
  CHECK(values == std::vector<std::int64_t>{rank & ~1, -std::min(rank | 1, size - 1)});
  std::vector halves{as::float16(static_cast<float>(rank))};
  as::broadcast(topo, as::shared<test::neck>(halves), as::direct);
  CHECK(static_cast<int>(static_cast<float>(halves[0])) == (rank & ~1));
  test::check_throws<as::error>([&] { as::broadcast(world, values, as::root{size}, as::direct); },
                                {"MPI_Bcast failed"});
}

TEST_CASE("a communicator can be made from any MPI_Comm, which the program may then free") {
  MPI_Comm half = MPI_COMM_NULL;
  const int rank = test::mpi_world().rank();
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  const as::mpi::communicator comm(half);
  MPI_Comm_free(&half);
  CHECK(as::allreduce_value(comm, rank, as::min) == rank % 2);
  CHECK((comm.rank() == comm.size() - 1) == (rank < 2));
  test::check_throws<as::error>([] { (void)as::mpi::communicator(MPI_COMM_NULL); }, {"MPI_COMM_NULL"});
}

TEST_CASE("world() is made once, and a second environment leaves MPI alone") {
  CHECK(&as::mpi::world().control() == &as::mpi::world().control());
  CHECK_FALSE(as::mpi::environment().owns_mpi());
  CHECK(as::allreduce_value(as::mpi::world(), 1, as::sum) == test::mpi_world().size());
}

TEST_CASE("the plan shows the path that the ranks' placement allows") {
  const as::mpi::communicator& world = test::mpi_world();
  const bool is_one_host = as::allreduce_value(world, world.local_rank(), as::max) == world.size() - 1;
  CHECK(is_one_host == (std::getenv("TEST_ON_TWO_HOSTS") == nullptr));
  as::model model{as::topology(world)};
  as::buffer<as::global, float>(model, "b", {10});
  model.commit();
  const bool shares_memory = std::getenv("TEST_WITHOUT_SHARED_MEMORY") == nullptr;
  for (const as::plan::bucket& bucket : model.plan().buckets) {
    CHECK(bucket.path == (!shares_memory ? "messages"
                          : is_one_host  ? "shared memory, in place"
                                         : "shared memory within hosts, messages between them"));
  }
}

TEST_CASE("the plan says whether overlap has a thread") {
  as::model model{as::topology(test::mpi_world())};
  as::parameter<as::global, float>(model, "w", {10});
  model.commit();
  const as::step_stages stages(model, {.overlap = true});
  const bool has_threads = std::getenv("TEST_WITHOUT_MPI_THREADS") == nullptr;
  CHECK(to_string(model.plan()).find(has_threads ? "overlap: on a background thread" : "overlap: none, since MPI") !=
        std::string::npos);
}
