#pragma once

#include <allsync/engine/host/communicator.hpp>
#include <allsync/engine/host/processes.hpp>
#include <allsync/engine/mpi/direct.hpp>
#include <allsync/engine/mpi/environment.hpp>
#include <allsync/engine/mpi/transport.hpp>

#include <mpi.h>

#include <concepts>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>

namespace allsync::mpi {

struct options {
  seconds timeout = default_timeout; ///< Covers start-up too, which `set_timeout` comes too late for.
  bool shared_memory = true;         ///< Whether ranks on one host meet in shared memory. Give the same on every rank.
};

/// Specialise this to let a wrapper of your own be passed as a communicator: `static MPI_Comm get(const T&)`.
template <class T>
struct native_handle {};

/// Ranks that are MPI processes. Those on one host meet in shared memory.
class communicator : public host::communicator {
public:
  /// Collective over `comm`, which is duplicated, so the program may go on using it or free it.
  explicit communicator(MPI_Comm comm, const options& settings = {}) : communicator(start(comm, settings)) {}

  template <class Wrapper>
    requires requires(const Wrapper& wrapper) { native_handle<Wrapper>::get(wrapper); }
  explicit communicator(const Wrapper& wrapper, const options& settings = {})
      : communicator(native_handle<Wrapper>::get(wrapper), settings) {}

  /// Our own duplicate, valid while this communicator is.
  MPI_Comm native() const { return native_; }

  std::optional<communicator> split(int color, std::string_view name = "a split group") const {
    auto part = host::split(control(), color, name);
    return part ? std::optional(communicator(std::move(part))) : std::nullopt;
  }
  communicator branch(const communicator* /*sibling*/) const { return *split(0, control().members().name); }
  communicator self() const { return communicator(host::split_off_self(control())); }

  template <class T, class Op>
  static constexpr bool has_direct_allreduce = has_right_call<T, Op>;

  template <class T>
  [[gnu::always_inline]] void direct_broadcast(T* data, std::size_t count, int root) const {
    mpi::direct_broadcast(native_, data, count, root);
  }

  template <class T, class Op>
  [[gnu::always_inline]] void direct_allreduce(T* data, std::size_t count, Op /*op*/) const {
    mpi::direct_allreduce<T, Op>(native_, data, count);
    if constexpr (std::same_as<Op, mean_t>) {
      divide(data, count, size());
    }
  }

private:
  friend communicator world();

  explicit communicator(std::shared_ptr<host::group> team)
      : host::communicator(std::move(team)),
        native_(control().messages() != nullptr ? static_cast<transport*>(control().messages())->native()
                                                : MPI_COMM_SELF) {}

  /// A timed, non-blocking duplicate comes first, so the blocking calls after it know that every rank has arrived.
  [[gnu::cold]] static std::unique_ptr<transport> duplicate(MPI_Comm comm, seconds timeout) {
    const detail::timeout_setting limit(timeout);
    const auto copy = std::make_shared<MPI_Comm>(MPI_COMM_NULL);
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Comm_idup(comm, copy.get(), &request), "MPI_Comm_idup");
    detail::waiter pace(limit, false);
    int status = MPI_SUCCESS;
    while (!finishes_soon(request, status)) {
      if (pace.pause() == detail::waiter::phase::expired) {
        const char* reason = "allsync: start-up timed out: every rank of the MPI communicator must make its "
                             "as::mpi::communicator, or first call as::mpi::world(), at the same point";
        job_state::instance().record_failure(reason, copy); // MPI cannot cancel a collective
        throw timeout_error(reason);
      }
    }
    check(status, "MPI_Comm_idup");
    return std::make_unique<transport>(*copy);
  }

  /// The lowest rank on this host.
  [[gnu::cold]] static int first_neighbour(MPI_Comm comm, int rank) {
    MPI_Comm neighbours = MPI_COMM_NULL;
    check(MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &neighbours), "MPI_Comm_split_type");
    check(MPI_Bcast(&rank, 1, MPI_INT, 0, neighbours), "MPI_Bcast");
    check(MPI_Comm_free(&neighbours), "MPI_Comm_free");
    return rank;
  }

  /// Collective over `comm`, whose ranks have all arrived.
  [[gnu::cold]] static void plan_farewell(MPI_Comm comm, int size) {
    job_state& job = job_state::instance();
    int job_size = 0;
    check(MPI_Comm_size(MPI_COMM_WORLD, &job_size), "MPI_Comm_size");
    int is_wanted = size == job_size && job.owns_mpi && !job.farewell ? 1 : 0;
    check(MPI_Allreduce(MPI_IN_PLACE, &is_wanted, 1, MPI_INT, MPI_MIN, comm), "MPI_Allreduce");
    if (is_wanted != 0) {
      MPI_Comm copy = MPI_COMM_NULL;
      check(MPI_Comm_dup(comm, &copy), "MPI_Comm_dup");
      job.farewell = std::make_shared<owned_comm>(copy);
    }
  }

  [[gnu::cold]] static std::shared_ptr<host::group> start(MPI_Comm comm, const options& settings) {
    require_running();
    require_one_world();
    int is_inter = 0;
    if (comm == MPI_COMM_NULL || MPI_Comm_test_inter(comm, &is_inter) != MPI_SUCCESS || is_inter != 0) {
      throw error("allsync: an MPI communicator must be an intracommunicator, and not MPI_COMM_NULL");
    }
    std::unique_ptr<transport> messages = duplicate(comm, settings.timeout);
    int rank = 0;
    int size = 0;
    check(MPI_Comm_rank(comm, &rank), "MPI_Comm_rank");
    check(MPI_Comm_size(comm, &size), "MPI_Comm_size");
    plan_farewell(messages->native(), size);
    host::process_options placement{static_cast<std::uint64_t>(first_neighbour(messages->native(), rank)),
                                    settings.timeout, 0};
    check(MPI_Comm_rank(MPI_COMM_WORLD, &placement.rank_in_job), "MPI_Comm_rank");
    if (!settings.shared_memory) {
      placement.segments = nullptr;
    }
    return host::start_processes(std::move(messages), rank, size, placement);
  }

  MPI_Comm native_;
};

/// All ranks of the job. The first call is collective, and later ones return the same communicator.
inline communicator world() {
  job_state& job = job_state::instance();
  const std::scoped_lock lock(job.world_mutex);
  if (!job.world) {
    job.world = communicator::start(MPI_COMM_WORLD, {});
  }
  return communicator(job.world);
}

} // namespace allsync::mpi
