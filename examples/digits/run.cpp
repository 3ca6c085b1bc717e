// What a real run needs around its step: a layout file, probes, and checkpoints to stop at and resume from.
#include "run.hpp"
#include "train.hpp"

#include <allsync/checkpoint.hpp>
#include <allsync/layout.hpp>
#include <allsync/probe.hpp>

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <random>
#include <sstream>
#include <stdexcept>
#include <string>

namespace digits {

namespace {

const task_spec& task_named(const std::string& name) {
  for (const task_spec& known : tasks) {
    if (name == known.name) {
      return known;
    }
  }
  throw std::runtime_error("the layout's tasks must be called digit, parity or 5 or more");
}

/// What is a rank's own in a checkpoint: where it is in its data, and the labels that it has counted.
struct rank_state {
  std::mt19937 random;
  as::probes probes{};

  std::string bytes() const {
    std::ostringstream out;
    out << random << '\n' << probes.saved_counts();
    return out.str();
  }

  /// Of a rank that is no longer there, only the counts go on.
  void take(const std::string& saved, bool is_own) {
    if (is_own) {
      std::istringstream(saved) >> random;
    }
    probes.add_counts(saved.substr(saved.find('\n') + 1));
  }
};

void print_figures(const as::probe_report& report, const std::string& heading, const std::string& figure) {
  std::printf("%-18s", heading.c_str());
  for (const task_spec& each : tasks) {
    if (const std::string name = each.name + ("/" + figure); report.contains(name)) {
      std::printf("  %s %.4f", each.name, report[name].number());
    }
  }
  std::printf("\n");
}

} // namespace

int least_ranks(const std::filesystem::path& layout) { return static_cast<int>(as::read_layout(layout).least_ranks()); }

void run(const as::host::communicator& world, const dataset& data, const run_options& options) {
  const auto placed = options.layout.empty()
                          ? std::nullopt
                          : std::optional(as::load_layout<backbone, neck, task>(world, options.layout));
  const task_spec& mine = placed ? task_named(placed->task.name) : task_of(world.rank());
  learner<as::host::communicator> pupil(placed ? placed->topology : take_turns(world), mine, {});
  if (placed) {
    as::weigh_tasks<task>(pupil.model, placed->task.weight);
  }

  rank_state own{std::mt19937(world.rank())};
  const bool writes = !options.folder.empty();
  std::int64_t step = 0;
  if (writes && as::can_resume(world, options.folder)) {
    const as::resumed_run resumed = as::resume(options.folder, pupil.model, pupil.optimizer);
    step = resumed.step;
    if (resumed.own_bytes) {
      own.take(*resumed.own_bytes, true);
    }
    for (const std::string& bytes : resumed.inherited_bytes) {
      own.take(bytes, false);
    }
    if (world.rank() == 0) {
      std::printf("resumed at step %lld\n", static_cast<long long>(step));
    }
  }

  const as::name_scope in(mine.name); // the probes are "digit/loss" and so on
  const auto report = [&](const std::string& heading, const std::string& figure) {
    const as::probe_report gathered = as::gather_probes(world, own.probes, as::mean);
    if (world.rank() == 0) {
      print_figures(gathered, heading, figure);
    }
    if (writes) {
      as::log_probes(options.folder / "probes.jsonl", world, step, gathered);
    }
    return gathered;
  };

  while (step < pupil.schedule.steps && (options.stop_at == 0 || step < options.stop_at)) {
    const batch rows = draw_batch(data, mine, own.random);
    pupil.learn(rows);
    own.probes.record("loss", pupil.net.mean_score().loss);
    own.probes.count("labels", rows.labels);
    ++step;
    if (step % 100 == 0 || step == options.stop_at) {
      report("step " + std::to_string(step) + " loss", "loss");
      if (writes) {
        as::save(options.folder, pupil.model, pupil.optimizer, {.step = step, .own_bytes = own.bytes()});
      }
    }
  }

  pupil.net.forward_pass(held_out_batch(data, mine));
  own.probes.record("accuracy", pupil.net.mean_score().is_right);
  const as::probe_report last = report("held-out accuracy", "accuracy");
  for (const task_spec& each : tasks) {
    if (writes && last.contains(each.name + std::string("/accuracy"))) {
      as::export_model<task>(options.folder / "models" / (each.name + std::string(".safetensors")), pupil.model,
                             each.name);
    }
  }
}

} // namespace digits
