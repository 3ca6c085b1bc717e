#pragma once

#include <allsync/checkpoint/averager.hpp>
#include <allsync/checkpoint/output.hpp>
#include <allsync/train/pattern.hpp>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace allsync {

struct average_options {
  std::vector<double> weights{}; ///< One for each input; only their proportions count. Without any, all are equal.
  std::string task{};            ///< For inputs that are training runs: see `open_checkpoint`.
  write_options output{};
};

/// What was written, and what a user should know about it.
struct write_report {
  std::filesystem::path path{};
  std::size_t tensors = 0;
  std::vector<std::string> differing_integers{}; ///< Bools too. Their means were rounded toward zero.
  std::vector<std::string> copied{};             ///< Of types without arithmetic, and equal in all inputs.
  std::vector<std::string> dropped_attributes{}; ///< HDF5's, which safetensors has no place for.
};

namespace detail {

inline void apply_type(checkpoint& plan, const write_options& options) {
  if (options.type && !is_real(*options.type)) {
    throw error(
        text({"allsync: floats convert to float16, bfloat16, float32 or float64, not to ", name_of(*options.type)}));
  }
  for (const std::string& pattern : options.keep) {
    if (std::none_of(plan.tensors.begin(), plan.tensors.end(),
                     [&](const stored_tensor& stored) { return matches(pattern, stored.name); })) {
      fail_on(plan.path, {"the pattern ", quote(pattern), " fits none of its tensors"});
    }
  }
  for (stored_tensor& stored : plan.tensors) {
    const auto fits = [&](const std::string& pattern) { return matches(pattern, stored.name); };
    if (options.type && kind_of(stored.type) == type_kind::real &&
        std::none_of(options.keep.begin(), options.keep.end(), fits)) {
      stored.set_type(*options.type);
    }
  }
}

inline write_report write_mean(averager& inputs_mean, const mean_weights& weights, const fs::path& output,
                               const write_options& options) {
  checkpoint& plan = inputs_mean.plan();
  apply_type(plan, options);
  const output_target target(output, plan.format, options);
  const bool replaces_a_file = is_there(target.path);
  write_report report{.path = target.path, .tensors = plan.tensors.size()};
  if (target.format != file_format::hdf5) {
    report.dropped_attributes = plan.attributes;
  }
  for (const stored_tensor& stored : plan.tensors) {
    if (!stored.type) {
      report.copied.push_back(stored.name);
    }
  }
  const auto sink = target.create(plan, options);
  report.differing_integers = inputs_mean.write(*sink, weights, options.on_progress);
  sink->publish(replaces_a_file ? durability::on_disk : durability::cached);
  return report;
}

} // namespace detail

/// Writes the mean of checkpoints, whose tensors are paired by name. Floats add up in float64 and are rounded once;
/// integers get their exact mean, rounded toward zero; a bool is true where all are. The result has the first input's
/// types, structure, metadata and attributes. `output` may be one of the inputs, and is left alone after any error.
inline write_report average(const std::vector<std::filesystem::path>& inputs, const std::filesystem::path& output,
                            const average_options& options = {}) {
  if (inputs.empty()) {
    throw error("allsync: there are no checkpoints to average");
  }
  const detail::mean_weights weights(options.weights, inputs.size());
  std::vector<std::filesystem::path> files;
  std::filesystem::path target = output;
  for (const std::filesystem::path& input : inputs) {
    files.push_back(detail::find_checkpoint(input));
    if (detail::is_folder(input) && detail::is_same_file(input, output) &&
        files.back().filename() != detail::manifest_name) {
      target = files.back(); // in place, whatever the folder's checkpoint is called
    }
  }
  detail::averager all(open_checkpoint(files.front(), options.task));
  for (std::size_t index = 1; index < files.size(); ++index) {
    all.add(open_checkpoint(files[index], options.task));
  }
  return detail::write_mean(all, weights, target, options.output);
}

/// Writes a checkpoint again in another format, type or compression. `output` may be its own path.
inline write_report convert(const checkpoint& input, const std::filesystem::path& output,
                            const write_options& options = {}) {
  detail::averager alone(input);
  return detail::write_mean(alone, detail::mean_weights({}, 1), output, options);
}

inline write_report convert(const std::filesystem::path& input, const std::filesystem::path& output,
                            const write_options& options = {}) {
  return average({input}, output, {.output = options});
}

} // namespace allsync
