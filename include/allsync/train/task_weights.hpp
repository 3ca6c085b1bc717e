#pragma once

#include <allsync/train/model.hpp>

#include <cstddef>
#include <string>
#include <vector>

namespace allsync {

/// Collective over the world. Each group of `Task` is a task, and its ranks give its weight. From now on a gradient's
/// mean is the sum, over the tasks that share it, of (the task's weight / the sum of all tasks' weights) x (the mean
/// over that task's ranks). Call it between steps.
template <class Task, class Topology>
void weigh_tasks(model<Topology>& weighted, double weight) {
  auto& core = *weighted.core();
  core.require_committed("weigh_tasks");
  host::group& world = core.world().control();
  const group_layout& tasks = weighted.topology().layouts()[Topology::template index_of<Task>()];
  const char* refusal = !member<Task>(weighted.topology()) ? "every rank must belong to a task"
                        : !detail::is_amount(weight)       ? "a task's weight must be finite and not negative"
                                                           : nullptr;
  const detail::call call{.name = "weigh_tasks", .scope = detail::scope_label<Task>, .refusal = refusal};
  const std::vector<double> weights = world.share(call, weight);
  double total = 0;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (const int leader = tasks.leader_of(rank); weights[rank] != weights[leader]) {
      throw mismatch_error(
          detail::text({world.context(call), "ranks ", leader, " and ", rank, " of one task give different weights"}));
    }
    total += tasks.leader_of(rank) == rank ? weights[rank] : 0;
  }
  if (total == 0) {
    throw error(world.context(call) + "all task weights are zero");
  }
  core.launch_private_gradients();
  core.own_weight.task = tasks.leader_of(world.rank());
  core.own_weight.task_share = weight / total;
}

} // namespace allsync
