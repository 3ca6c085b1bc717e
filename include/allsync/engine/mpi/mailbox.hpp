#pragma once

#include <allsync/engine/host/transport.hpp>
#include <allsync/engine/mpi/job_state.hpp>
#include <allsync/engine/mpi/owned_comm.hpp>

#include <mpi.h>

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace allsync::mpi {

/// Letters are about a failure that is being reported anyway, so one that cannot be delivered is dropped.
class mailbox final : public host::mailbox {
public:
  explicit mailbox(std::shared_ptr<owned_comm> comm) : comm_(std::move(comm)) {}

  void send(int rank, std::span<const std::byte> letter) override {
    const auto copy = std::make_shared<std::vector<std::byte>>(letter.begin(), letter.end());
    job_state::instance().keep(copy);
    comm_->keep();
    MPI_Request request = MPI_REQUEST_NULL;
    if (may_call_mpi() && MPI_Isend(copy->data(), static_cast<int>(copy->size()), MPI_BYTE, rank,
                                    owned_comm::letter_tag, comm_->get(), &request) == MPI_SUCCESS) {
      MPI_Request_free(&request);
    }
  }

  /// A letter is short enough to have arrived whole once it can be seen.
  bool receive(std::span<std::byte> letter) override {
    return comm_->has_letter() && MPI_Recv(letter.data(), static_cast<int>(letter.size()), MPI_BYTE, MPI_ANY_SOURCE,
                                           owned_comm::letter_tag, comm_->get(), MPI_STATUS_IGNORE) == MPI_SUCCESS;
  }

private:
  std::shared_ptr<owned_comm> comm_;
};

} // namespace allsync::mpi
