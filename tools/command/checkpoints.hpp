#pragma once

#include "terminal.hpp"

#include <allsync/checkpoint/average.hpp>
#include <allsync/checkpoint/diff.hpp>
#include <allsync/hdf5.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

// What the commands on checkpoints do and print.
namespace command {

inline void report_on(const as::write_report& report) {
  const auto note = [](const char* heading, const std::vector<std::string>& names) {
    if (!names.empty()) {
      say({heading, " (", names.size(), "):"});
    }
    for (const std::string& name : names) {
      say({"  ", printable(name)});
    }
  };
  say({"wrote ", count_of(report.tensors, "tensor"), " to ", printable(report.path.native())});
  note("integer and bool tensors that differed, whose means are rounded toward zero", report.differing_integers);
  note("copied as they are, since allsync has no arithmetic for their types", report.copied);
  note("attributes left out, since safetensors has no place for them", report.dropped_attributes);
}

inline void average(const std::vector<std::string>& inputs, const std::string& output, as::average_options options) {
  report_on([&] {
    progress_bar bar;
    options.output.on_progress = std::ref(bar);
    return as::average({inputs.begin(), inputs.end()}, output, options);
  }());
}

inline void inspect(const as::checkpoint& opened) {
  std::vector<std::vector<std::string>> rows{{"name", "type", "shape", "size"}};
  std::uint64_t elements = 0;
  std::uint64_t bytes = 0;
  for (const as::stored_tensor& stored : opened.tensors) {
    rows.push_back({stored.name, stored.type_name(), as::detail::shape_text(stored.shape), size_text(stored.bytes),
                    !stored.same_as.empty()  ? "same as " + stored.same_as
                    : stored.compression > 0 ? text({"gzip ", stored.compression})
                                             : ""});
    elements += as::detail::checked_size(stored.shape).value_or(0);
    bytes += stored.bytes;
  }
  say({printable(opened.path.native()), ": ", name_of(opened.format), ", ", count_of(opened.tensors.size(), "tensor"),
       ", ", count_of(elements, "element"), ", ", size_text(bytes)});
  for (const auto& [key, value] : opened.metadata) {
    say({"metadata ", printable(key), " = ", printable(value)});
  }
  for (const std::string& name : opened.attributes) {
    say({"attribute ", printable(name)});
  }
  print_table(rows);
}

/// A training run without a task: every tensor, with the group that it belongs to.
inline void inspect(const as::detail::saved_run& run) {
  std::vector<std::vector<std::string>> rows{{"name", "type", "shape", "scope", "group"}};
  for (const as::detail::saved_rank& rank : run.ranks) {
    for (const as::detail::saved_value& value : rank.values) {
      const std::string& key = rank.keys.at(value.scope);
      for (const std::string& name : value.names) {
        rows.push_back({name, value.type, as::detail::shape_text(value.shape), value.scope,
                        std::string(as::detail::key_text(key))});
      }
    }
  }
  say({printable(run.path().native()), ": training run, step ", run.step, ", ", count_of(run.ranks.size(), "rank")});
  for (const as::detail::saved_optimizer& optimizer : run.ranks.front().optimizers) {
    say({"optimizer ", printable(optimizer.rule), " after ", optimizer.steps, " steps"});
  }
  print_table(rows);
}

inline void inspect(const std::string& path, const std::string& task) {
  const std::filesystem::path file = as::detail::find_checkpoint(path);
  if (task.empty() && as::detail::format_of(file) == as::file_format::training_run) {
    inspect(as::detail::saved_run(file));
  } else {
    inspect(as::open_checkpoint(file, task));
  }
}

/// Returns whether they are the same.
inline bool diff(const as::checkpoint& first, const as::checkpoint& second, as::diff_options options,
                 bool ignores_metadata) {
  const as::difference found = [&] {
    progress_bar bar;
    options.on_progress = std::ref(bar);
    return as::diff(first, second, options);
  }();
  std::vector<std::vector<std::string>> rows;
  for (const as::tensor_difference& tensor : found.tensors) {
    rows.push_back({tensor.name, tensor.second.empty()           ? "only in " + first.path.native()
                                 : tensor.first.empty()          ? "only in " + second.path.native()
                                 : tensor.first != tensor.second ? text({tensor.first, " against ", tensor.second})
                                                                 : tensor.first});
    if (tensor.unequal > 0) {
      const bool has_numbers = first.at(tensor.name).type.has_value();
      rows.back().push_back(has_numbers ? text({tensor.unequal, " of ", tensor.compared, " differ, by up to ",
                                                number_text(tensor.largest)})
                                        : "the data differs");
    }
  }
  const auto value_in = [](const as::checkpoint& side, const std::string& key) {
    return side.metadata.contains(key) ? text({"\"", side.metadata.at(key), "\""}) : "nothing";
  };
  for (const std::string& key : ignores_metadata ? std::vector<std::string>() : found.metadata) {
    rows.push_back({"metadata " + key, text({value_in(first, key), " against ", value_in(second, key)})});
  }
  print_table(rows);
  say({rows.empty() ? text({"no differences in ", count_of(first.tensors.size(), "tensor")})
                    : count_of(rows.size(), "difference")});
  return rows.empty();
}

} // namespace command
