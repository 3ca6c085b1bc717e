#pragma once

#include <allsync/engine/nccl/background.hpp>
#include <allsync/engine/nccl/memory.hpp>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

namespace allsync::nccl {

/// The life of one `ncclComm_t`, which another thread may have to stop.
///
/// Our communicators are blocking ones, since NCCL starts a thread for every call on a non-blocking one. Aborting frees
/// the communicator, so a caller who is inside NCCL is first sent out by ncclCommRevoke, which frees nothing.
class link : public std::enable_shared_from_this<link> {
public:
  enum class ownership : std::uint8_t { owned, borrowed };

  /// `comm` is null for a group of one, which needs none.
  link(ncclComm_t comm, ownership whose) : comm_(comm), whose_(whose), gpu_(current_gpu()) { background::instance(); }
  link(const link&) = delete;
  link& operator=(const link&) = delete;

  ~link() {
    if (comm_ != nullptr && is_owned() && !is_stopped_) {
      background::run(gpu_, [comm = comm_, registered = std::move(registered_)] {
        check(ncclCommDestroy(comm), "ncclCommDestroy");
      });
    }
  }

  ncclComm_t get() const { return comm_; }
  int gpu() const { return gpu_; }
  bool is_owned() const { return whose_ == ownership::owned; }
  bool is_in_use() const { return is_in_use_.load(); }

  /// Memory that must outlive the communicator, since it is registered there.
  std::vector<memory>& registered() { return registered_; }

  /// Brackets the calls that use the communicator. If it converts to false, they must not be made.
  class use {
  public:
    explicit use(link& target) : link_(&target) { link_->is_in_use_.store(true); }
    use(const use&) = delete;
    use& operator=(const use&) = delete;
    ~use() { link_->is_in_use_.store(false, std::memory_order_release); }
    explicit operator bool() const { return !link_->is_stopped_.load(); }

  private:
    link* link_;
  };

  /// Ends the operations in flight, which frees the stream. A borrowed communicator is left for its owner to destroy.
  void stop() {
    if (is_stopped_.exchange(true) || comm_ == nullptr) {
      return;
    }
    background::run(gpu_, [self = shared_from_this()] {
      if (self->is_in_use() || !self->is_owned()) {
        ncclCommRevoke(self->comm_, NCCL_REVOKE_DEFAULT); // it reports the failure that we are handling
      }
      while (self->is_in_use()) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
      if (self->is_owned()) {
        check(ncclCommAbort(self->comm_), "ncclCommAbort");
      }
    });
  }

private:
  ncclComm_t comm_;
  ownership whose_;
  int gpu_;
  std::vector<memory> registered_;
  std::atomic<bool> is_in_use_{false};
  std::atomic<bool> is_stopped_{false};
};

} // namespace allsync::nccl
