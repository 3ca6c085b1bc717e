// Every collective, element type, op and layout.
#include "../session.hpp"
#include "case.hpp"

#include <string>
#include <vector>

namespace bench {
namespace {

/// With batches of calls the values overflow, so the result is checked on a call of its own.
contender entrant(const char* name, const operands& data, const std::function<void()>& call, bool is_right = true) {
  return {name, [&] { data.fill(); }, call,
          [&data, call, is_right](int /*calls*/) {
            data.fill();
            call();
            return !is_right || data.holds_result();
          }};
}

std::vector<sweep_case> cases_in(const options& chosen) {
  std::vector<sweep_case> cases;
  for (const std::string& collective : chosen.collectives) {
    for (const as::dtype type : chosen.types) {
      for (const std::string& layout : chosen.layouts) {
        const sweep_case kind{collective, type, "", layout};
        for (const std::string& op : kind.reduces() ? chosen.ops : std::vector<std::string>{""}) {
          cases.push_back({collective, type, op, layout});
        }
      }
    }
  }
  return cases;
}

void add_row(session& current, const as::host::communicator& world, const sweep_case& kind, std::size_t bytes,
             bool with_mpi) {
  const operands data(world, kind, bytes);
  if (const std::function<void()> call = allsync_call(world, kind, data)) {
    std::vector<contender> contenders;
    bool is_right = true;
    if (with_mpi) {
      const std::function<void()> peer = mpi_call(kind, data, is_right);
      contenders.push_back(entrant("MPI", data, peer, is_right));
    }
    contenders.push_back(entrant(with_mpi ? "allsync" : "threads", data, call));
    const timings times = race(world, contenders, bytes <= 4096 ? 16 : 1, current.budget);
    if (world.rank() == 0) {
      current.results.add({"sweep",
                           as::detail::text({kind.collective, " ", name_of(kind.type), kind.reduces() ? " " : "",
                                             kind.op, " ", kind.layout, is_right ? "" : " (stand-in)"}),
                           bytes, 1, times});
    }
  }
}

} // namespace

void time_sweep(session& current, std::size_t bytes) {
  for (const sweep_case& kind : cases_in(current.chosen)) {
    add_row(current, current.world, kind, bytes, true);
  }
}

/// The other processes sleep meanwhile. The launcher must not bind this one to a core.
void time_threads(session& current, std::size_t bytes) {
  if (current.world.rank() == 0) {
    as::threads::run(current.world.size(), [&](const as::threads::communicator& world) {
      for (const sweep_case& kind : cases_in(current.chosen)) {
        add_row(current, world, kind, bytes, false);
      }
    });
  }
  as::barrier(current.world);
}

} // namespace bench
