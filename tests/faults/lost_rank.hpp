#pragma once

#include "scenario.hpp"

#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>
#include <vector>

/// Rank 1 meets its fate "before" a collective, or "during" a run of large ones.
class lost_rank {
public:
  explicit lost_rank(const scenario& run) : run_(&run), world_(MPI_COMM_WORLD) {}

  void play() {
    const bool is_told = run_->name != "stalls" && run_->name != "stopped" && run_->name != "cut";
    as::allreduce(world_, data_, as::max); // so that the hosts are connected
    try {                                  // a slow rank may hear of the loss while it is still in the barrier
      as::barrier(world_);
      world_.set_timeout(std::chrono::seconds(is_told ? 60 : 1));
      if (world_.rank() == 1 && !meet_fate()) {
        return;
      }
      for (int round = 0; round < 100'000; ++round) {
        reduce();
      }
    } catch (const as::error& problem) {
      report(problem);
      throw;
    }
  }

private:
  void reduce() {
    if (run_->name != "throws" || run_->variant != "during") {
      return as::allreduce(world_, data_, as::max);
    }
    as::allreduce(world_, data_, [this](float a, float b) {
      return world_.rank() == 1 && ++additions_ == 50'000 ? throw std::runtime_error("the op threw") : a + b;
    });
  }

  /// Returns whether the rank goes on to the collectives.
  bool meet_fate() {
    run_->say({"fate at ", milliseconds_now()});
    const std::string_view fate = run_->name;
    if (fate == "swaps") {
      as::broadcast(world_, data_);
    } else if (fate == "throws" && run_->variant == "before") {
      throw std::runtime_error("the program threw");
    } else if (fate == "cut") {
      require(std::system("(sleep 0.1; ip link set link0 down) &") == 0, "the link was not cut"); // NOLINT
    } else if (fate == "stalls" || fate == "killed" || fate == "stopped") {
      const auto stall = [](int /*signal*/) { sleep(2); };
      const auto die = [](int /*signal*/) { raise(SIGKILL); };
      const auto stop = [](int /*signal*/) { raise(SIGSTOP); };
      if (fate == "killed" && fork() == 0) { // such as a data loader, which outlives its parent
        sleep(6);
        _exit(0);
      }
      std::signal(SIGUSR2, fate == "stalls" ? +stall : fate == "killed" ? +die : +stop);
      if (run_->variant == "before") {
        raise(SIGUSR2);
      } else {
        std::thread([main = pthread_self()] {
          std::this_thread::sleep_for(std::chrono::milliseconds(50));
          pthread_kill(main, SIGUSR2);
        }).detach();
      }
    }
    return fate != "returns";
  }

  void report(const as::error& problem) {
    const char* kind = dynamic_cast<const as::timeout_error*>(&problem) != nullptr    ? "timeout_error"
                       : dynamic_cast<const as::mismatch_error*>(&problem) != nullptr ? "mismatch_error"
                                                                                      : "peer_error";
    run_->say({kind, " at ", milliseconds_now(), ": ", problem.what()});
    try {
      run_->say({"then the sum is ", as::allreduce_value(world_, 1, as::sum)});
      return;
    } catch (const as::error& later) {
      run_->say({"then ", later.what()});
    }
    // A stalled rank wakes up meanwhile, and MPI delivers what it then sends.
    std::fill(data_.begin(), data_.end(), -7.0F);
    for (const long long end = milliseconds_now() + (run_->name == "stalls" ? 1500 : 0); milliseconds_now() < end;) {
      int is_found = 0;
      MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &is_found, MPI_STATUS_IGNORE);
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    run_->say({data_ == std::vector(data_.size(), -7.0F) ? "memory untouched" : "WRONG: memory was written to"});
  }

  const scenario* run_;
  as::mpi::communicator world_;
  std::vector<float> data_ = std::vector<float>(500'000);
  int additions_ = 0;
};
