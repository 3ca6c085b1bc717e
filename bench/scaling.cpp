// How costs grow with ranks, which are simulated, and with tensors.
#include "../tests/support/simulated_hosts.hpp"
#include "session.hpp"
#include "timed_model.hpp"

#include <malloc.h>

#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

namespace bench {
namespace {

struct task : as::scope<"task"> {};

std::size_t heap_in_use() { return mallinfo2().uordblks + mallinfo2().hblkhd; }

/// Prints the most that any rank sends to other hosts in each stage.
void count_on(int ranks, int per_host) {
  std::vector<int> hosts;
  for (int rank = 0; rank < ranks; ++rank) {
    hosts.push_back(rank / per_host);
  }
  test::network net(hosts);
  net.run([&](as::host::communicator& world) {
    std::string line = as::detail::text({ranks, " ranks"});
    test::network::traffic before;
    const auto report = [&](const char* stage) {
      const test::network::traffic sent = net.sent_by(world.rank()) - before;
      std::array most{sent.messages, sent.bytes};
      as::allreduce(world, most, as::max);
      line += as::detail::text({"; ", stage, ": ", most[0], " messages, ", most[1] >> 10, " KiB"});
      before = net.sent_by(world.rank());
    };
    as::model model{as::topology(world, as::by_block<task>(2 * per_host))};
    as::parameter<as::global, float>(model, "backbone", {1 << 18});
    as::parameter<task, float>(model, "head", {1 << 14});
    model.commit();
    as::optimizer optimizer(model, as::adamw{});
    report("set-up");
    model.broadcast();
    report("broadcast");
    optimizer.step();
    report("step");
    as::barrier(world);
    report("barrier");
    if (world.rank() == 0) {
      std::puts(line.c_str());
    }
  });
}

} // namespace

void count_messages(session& current) {
  for (int ranks = 16; ranks <= 1024 && current.world.rank() == 0; ranks *= 4) {
    count_on(ranks, 8);
  }
}

void time_commit(session& current) {
  for (const std::size_t count : {10U, 10'000U, 100'000U}) {
    const std::vector<parameter_spec> parameters = read_parameters(as::detail::text({count, "_tensors"}));
    for (const memory kind : {memory::library, memory::ordinary}) {
      std::vector<double> times;
      std::size_t bytes = 0;
      for (int round = 0; round < 7; ++round) {
        as::barrier(current.world);
        const std::size_t before = heap_in_use();
        const auto start = std::chrono::steady_clock::now();
        const timed_model timed(current.world, parameters, kind);
        times.push_back(as::seconds(std::chrono::steady_clock::now() - start).count());
        bytes = heap_in_use() - before;
      }
      if (current.world.rank() == 0) {
        std::printf("%6zu tensors in %s memory: registering and commit take %8.2f ms and hold %7zu KiB\n", count,
                    kind == memory::library ? "library " : "ordinary", median(times) * 1e3, bytes >> 10);
      }
    }
  }
}

} // namespace bench
