#pragma once

#include <allsync/engine/communicator.hpp>
#include <allsync/engine/host/group.hpp>
#include <allsync/engine/worker.hpp>

#include <exception>
#include <memory>
#include <utility>

namespace allsync {

/// A collective that runs while the program goes on. Leave its tensors alone until `wait` has returned or `test` has
/// returned true. It takes its place among the communicator's other calls when it is started.
///
/// Destroying a request that is under way stops it, and the communicator is then spent, unless the peers had arrived.
template <communicator Communicator>
class [[nodiscard]] request {
public:
  /// `work(comm)` makes collective calls on `comm`, each time the request is started.
  template <class Work>
  request(const Communicator& comm, Work work) : state_(std::make_unique<holding<Work>>(comm, std::move(work))) {}

  void start() {
    require_idle();
    if constexpr (Communicator::is_stream_ordered) {
      state_->call();
      state_->end.place_for_host(state_->comm.stream());
    } else {
      state_->queue().submit(*state_);
    }
    state_->is_started = true;
  }

  /// Throws what the call threw.
  void wait() {
    if (std::exchange(state_->is_started, false)) {
      if (const std::exception_ptr failure = state_->queue().finish(*state_)) {
        std::rethrow_exception(failure);
      }
      state_->end.wait();
    }
  }

  /// Whether the call is complete; if so, it has been waited for.
  bool test() {
    const bool is_complete = !state_->is_started || (state_->queue().is_done(*state_) && state_->end.is_reached());
    if (is_complete) {
      wait();
    }
    return is_complete;
  }

  /// Makes the call on this thread, as the blocking form would.
  void run() {
    require_idle();
    state_->call();
  }

private:
  struct state : detail::task {
    explicit state(const Communicator& on) : comm(on), end(on) {}
    detail::worker& queue() const { return comm.control().background(); }
    virtual void call() = 0;
    void run() override { call(); }

    Communicator comm;
    typename Communicator::marker end;
    bool is_started = false;
  };

  template <class Work>
  struct holding final : state {
    holding(const Communicator& on, Work action) : state(on), work(std::move(action)) {}
    ~holding() override {
      this->queue().cancel(*this);
      this->queue().finish(*this);
    }
    void call() override { work(std::as_const(this->comm)); }

    Work work;
  };

  void require_idle() const {
    if (state_->is_started) {
      throw error("allsync: this request is still under way; wait for it before starting it again");
    }
  }

  std::unique_ptr<state> state_;
};

/// Starts any collective calls without waiting: `as::start(comm, [&](auto& c) { as::allgather(c, in, out); })`.
template <communicator Communicator, class Work>
request<Communicator> start(const Communicator& comm, Work work) {
  request started(comm, std::move(work));
  started.start();
  return started;
}

} // namespace allsync
