#pragma once

#include "scenario.hpp"

#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <random>
#include <span>
#include <thread>
#include <vector>

// Hard conditions, in which the results must still be right.

struct half_of_world : as::scope<"half"> {};

/// Random calls with random delays. Each value depends on the call, so a stale one shows.
inline void soak(const as::mpi::communicator& world, int calls) {
  std::minstd_rand common(1);
  std::minstd_rand own(world.rank() + 2);
  const as::mpi::communicator again = *world.split(0);
  auto library = as::allocate<int>(world, 70'000);
  std::vector<int> ordinary(library.size());
  const int size = world.size();
  for (int call = 0; call < calls; ++call) {
    if (own() % 4096 == 0) {
      std::this_thread::sleep_for(std::chrono::microseconds(own() % 64 == 0 ? 6000 : own() % 300));
    }
    const std::size_t count = 1 + common() % (common() % 2048 == 0 ? 70'000 : common() % 32 == 0 ? 2000 : 8);
    int* const values = common() % 2 == 0 ? library.data() : ordinary.data();
    const auto data = as::view(values, {count});
    const auto& comm = common() % 4 == 0 ? again : world;
    const int root = static_cast<int>(common() % size);
    for (std::size_t i = 0; i < count; ++i) {
      values[i] = call + static_cast<int>(i) + world.rank();
    }
    int offset = world.rank();
    switch (common() % 16) {
    case 0: as::barrier(comm); break;
    case 1:
    case 2:
      as::reduce(comm, data, as::min, as::root{root});
      offset = world.rank() == root ? 0 : offset;
      break;
    case 3:
      require(as::allgather(comm, data).from(root)[count - 1] == values[count - 1] - offset + root, "allgather");
      break;
    case 4:
    case 5:
    case 6:
    case 7:
      as::broadcast(comm, data, as::root{root});
      offset = root;
      break;
    default: as::allreduce(comm, data, as::max); offset = size - 1;
    }
    for (std::size_t i = 0; i < count; ++i) {
      require(values[i] == call + static_cast<int>(i) + offset, "a value in the soak");
    }
  }
}

inline void train_a_step(const as::mpi::communicator& world, std::size_t count) {
  as::model model{as::topology(world, as::by_block<half_of_world>(2))};
  const auto weights = as::parameter<as::global, float>(model, "w", {count});
  as::parameter<half_of_world, float>(model, "h", {count});
  model.commit();
  weights.gradient()[count - 1] = static_cast<float>(world.rank() * 2);
  model.allreduce_gradients();
  require(weights.gradient()[count - 1] == static_cast<float>(world.size() - 1), "a model's mean");
}

/// A limit on the size of files stands in for a full /dev/shm. "none" leaves too little for a board.
inline void short_memory(const scenario& run) {
  if (run.variant.ends_with("all") || scenario::rank() == 1) {
    const rlim_t bytes = run.variant.starts_with("none") ? 0 : rlim_t{4} << 20;
    const rlimit limit{bytes + 1000, bytes + 1000};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  const as::mpi::communicator world(MPI_COMM_WORLD);
  auto ones = as::allocate<int>(world, 3'000'000);
  ones[2'999'999] = 1;
  as::allreduce(world, ones, as::sum);
  require(ones[2'999'999] == world.size(), "a sum in allocate's memory");
  train_a_step(world, 1'000'000);
}

inline void one_core() {
  cpu_set_t first{};
  int core = sched_getcpu();
  MPI_Bcast(&core, 1, MPI_INT, 0, MPI_COMM_WORLD);
  CPU_SET(core, &first);
  require(sched_setaffinity(0, sizeof first, &first) == 0, "the ranks were not put on one core");
  soak(as::mpi::communicator(MPI_COMM_WORLD), 3000);
}

inline void long_wait(const scenario& run) {
  const as::mpi::communicator world(MPI_COMM_WORLD);
  std::this_thread::sleep_for(std::chrono::seconds(world.rank() == 1 ? 10 : 0));
  const std::clock_t before = std::clock();
  as::barrier(world);
  run.say({"cpu ", (std::clock() - before) / (CLOCKS_PER_SEC / 1000), " ms"});
}

inline void many_topologies(const as::mpi::communicator& world, int count) {
  const auto holdings = [] {
    std::ifstream maps("/proc/self/maps");
    return std::array<std::ptrdiff_t, 3>{std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}),
                                         std::count(std::istreambuf_iterator<char>(maps), {}, '\n'),
                                         static_cast<std::ptrdiff_t>(mallinfo2().uordblks)};
  };
  std::array<std::ptrdiff_t, 3> before{};
  for (int made = -100; made < count; ++made) {
    before = made == 0 ? holdings() : before;
    const as::topology topo(world, as::by_key<half_of_world>(world.rank() == 0 ? std::optional(0) : std::nullopt));
    require(as::member<half_of_world>(topo) == (world.rank() == 0), "a topology");
  }
  const std::array<std::ptrdiff_t, 3> after = holdings();
  require(after[0] == before[0] && after[1] <= before[1] + 4 && after[2] < before[2] + 4 * std::ptrdiff_t{count},
          "a leak");
}

/// Objects go in another order on each rank, some after MPI, beside the program's own messages and other threads.
inline void untidy_program() {
  static std::vector<std::shared_ptr<void>> until_exit;
  const as::mpi::communicator world(MPI_COMM_WORLD);
  const int next = (world.rank() + 1) % world.size();
  std::vector<int> sent(1 << 20, world.rank());
  std::vector<int> received(sent.size(), -1);
  MPI_Request receiving = MPI_REQUEST_NULL;
  MPI_Irecv(received.data(), 1 << 20, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &receiving);
  if (world.rank() == 0) { // it ends only if the receiver, which waits in the barrier, lets MPI make progress
    MPI_Ssend(sent.data(), 1 << 20, MPI_INT, next, 0, MPI_COMM_WORLD);
  }
  as::barrier(world);

  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([own = *world.split(0)] { soak(own, 300); });
  }
  std::vector<std::shared_ptr<void>> objects;
  for (int object = 0; object < 4; ++object) {
    objects.push_back(std::make_shared<as::mpi::communicator>(*world.split(0)));
    objects.push_back(std::make_shared<as::array<float>>(as::allocate<float>(world, 1000)));
    const auto model = std::make_shared<as::model<as::topology<as::mpi::communicator>>>(as::topology(world));
    as::parameter<as::global, float>(*model, "w", {10});
    model->commit();
    objects.push_back(model);
  }
  std::shuffle(objects.begin(), objects.end(), std::minstd_rand(world.rank() + 1));
  for (; objects.size() > 5; objects.pop_back()) {
    as::barrier(world);
  }
  until_exit = std::move(objects);
  threads.clear();

  if (world.rank() != 0) {
    MPI_Send(sent.data(), 1 << 20, MPI_INT, next, 0, MPI_COMM_WORLD);
  }
  MPI_Wait(&receiving, MPI_STATUS_IGNORE);
  require((received.back() + 1) % world.size() == world.rank(), "the program's own message");
}
