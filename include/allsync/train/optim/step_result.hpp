#pragma once

#include <allsync/engine/communicator.hpp>
#include <allsync/train/optim/update.hpp>

#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace allsync {
namespace detail {

/// Where a step's kernels leave its report for the host.
template <communicator Communicator>
struct report_slot {
  explicit report_slot(const Communicator& comm) : memory(comm.allocate_readable(sizeof(step_report))), written(comm) {}
  step_report* report() const { return reinterpret_cast<step_report*>(memory.get()); }

  std::shared_ptr<std::byte> memory;
  typename Communicator::marker written;
  bool is_in_a_graph = false; ///< Replays write to it, so it is never reused.
};

/// Slots are reused once their results have been dropped. Two serve a loop that keeps the last result.
template <communicator Communicator>
class report_slots {
public:
  explicit report_slots(const Communicator& comm) : slots_{make(comm), make(comm)} {}

  const std::shared_ptr<report_slot<Communicator>>& take(const Communicator& comm) {
    for (const auto& slot : slots_) {
      if (slot.use_count() == 1 && !slot->is_in_a_graph) {
        return slot;
      }
    }
    return slots_.emplace_back(make(comm));
  }

private:
  static auto make(const Communicator& comm) { return std::make_shared<report_slot<Communicator>>(comm); }

  std::vector<std::shared_ptr<report_slot<Communicator>>> slots_;
};

} // namespace detail

/// What became of one step. On a GPU, reading it waits until the step's norm is known, and not reading it costs
/// nothing.
template <communicator Communicator>
class step_result {
public:
  step_result() = default;
  explicit step_result(std::shared_ptr<const detail::report_slot<Communicator>> slot) : slot_(std::move(slot)) {}

  /// Whether a non-finite gradient on some rank made all ranks skip the step.
  bool was_skipped() const { return slot_ && read().was_skipped; }

  /// The global norm of the scaled gradients before clipping, if the guard or clipping by norm had it measured.
  std::optional<double> norm() const { return slot_ ? std::optional(read().norm) : std::nullopt; }

private:
  detail::step_report read() const {
    slot_->written.wait();
    return *slot_->report();
  }

  std::shared_ptr<const detail::report_slot<Communicator>> slot_;
};

} // namespace allsync
