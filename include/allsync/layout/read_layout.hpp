#pragma once

#include <allsync/layout/layout.hpp>
#include <allsync/layout/yaml_reader.hpp>

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync {
namespace detail {

inline constexpr std::uint64_t max_layout_bytes = 1 << 20;

class layout_parser {
public:
  explicit layout_parser(const fs::path& path) : yaml_(path), result_{path} {}

  layout parse(const std::string& source) && {
    const YAML::Node root = yaml_.only_document(source);
    if (!root.IsMap()) {
      yaml_.fail(root, {"a layout starts with \"tasks:\"; see allsync plan --template"});
    }
    YAML::Node tasks;
    for (const auto& [key, value] : yaml_.entries_of(root, std::array<std::string_view, 1>{"tasks"})) {
      tasks.reset(value);
    }
    if (!tasks.IsSequence() || tasks.size() == 0) {
      yaml_.fail(root, {"\"tasks\" must be a list of at least one task, such as: - {name: a, ratio: 1}"});
    }
    std::int64_t common = 0;
    for (const YAML::Node& task : tasks) {
      common = std::gcd(common, result_.tasks.emplace_back(read_task(task)).ratio);
    }
    for (layout_task& task : result_.tasks) {
      task.ratio /= common;
      check_ids(task);
    }
    if (result_.least_ranks() > INT32_MAX) {
      yaml_.fail(root, {"these ratios need ", result_.least_ranks(), " ranks at least; use small whole numbers"});
    }
    return std::move(result_);
  }

private:
  static constexpr double ratio_scale = 1e6;

  std::int64_t read_ratio(const YAML::Node& key, const YAML::Node& value) const {
    const double scaled = yaml_.number(key, value) * ratio_scale;
    if (scaled < 0.5 || scaled > ratio_scale * ratio_scale || std::abs(scaled - std::round(scaled)) > 1e-3) {
      yaml_.fail(key, {"ratio must be above 0 and at most a million, with at most 6 decimals; use whole numbers"});
    }
    return std::llround(scaled);
  }

  std::vector<layout_task::share> read_shares(const YAML::Node& key, const YAML::Node& value) const {
    if (!value.IsMap() && !value.IsNull()) {
      yaml_.fail(key, {"share must give an id for each scope, such as: share: {backbone: 0}"});
    }
    std::vector<layout_task::share> shares;
    for (const auto& [scope, given] : yaml_.entries_of(value)) {
      const std::string& name = scope.Scalar();
      if (name == global::name || name == local::name) {
        yaml_.fail(scope, {"scope ", quote(name), " is built in; leave it out"});
      }
      const std::string id =
          yaml_.word(scope, given, text({"the id for scope ", quote(name), " (as in \"backbone: 0\")"}));
      const std::optional<double> value_of_id = as_number(id); // 1, 01 and 1.0 are one id
      const bool is_whole = value_of_id && std::abs(*value_of_id) < 1e15 && *value_of_id == std::round(*value_of_id);
      shares.push_back({name, is_whole ? group_key(std::llround(*value_of_id)) : group_key(id), line_of(scope)});
    }
    return shares;
  }

  /// Ids that look alike would quietly part what was meant to be shared. A task's name is its key where it shares
  /// nothing, so the same word as an id would pool the two.
  void check_ids(const layout_task& task) {
    for (const layout_task::share& share : task.shares) {
      const std::string written(key_text(share.key.encoded()));
      const auto* alike = first_alike_.try_emplace({share.scope, looks_of(written)}, &share).first->second;
      if (alike->key.encoded() != share.key.encoded()) {
        fail_at(result_.path, share.line,
                {"the id ", quote(written), " is nearly that on line ", alike->line, ", ",
                 quote(key_text(alike->key.encoded())), "; spell them alike, or quite differently"});
      }
      const auto named = index_of_.find(share.key.encoded());
      if (named != index_of_.end() && result_.tasks[named->second].share_in(share.scope) == nullptr) {
        const std::string id = quote(result_.tasks[named->second].name);
        fail_at(result_.path, share.line,
                {"the id ", id, " is the name of a task that keeps scope ", quote(share.scope),
                 " private; give that task the id too, or choose another id"});
      }
    }
  }

  layout_task read_task(const YAML::Node& node) {
    if (!node.IsMap()) {
      yaml_.fail(node, {"a task must have keys, such as: - {name: a, ratio: 1}"});
    }
    layout_task task{.name = "", .ratio = std::llround(ratio_scale), .line = line_of(node)};
    for (const auto& [key, value] :
         yaml_.entries_of(node, std::array<std::string_view, 4>{"name", "ratio", "weight", "share"})) {
      if (key.Scalar() == "name") {
        task.name = yaml_.word(key, value, "name");
      } else if (key.Scalar() == "ratio") {
        task.ratio = read_ratio(key, value);
      } else if (key.Scalar() == "weight") {
        task.weight = yaml_.number(key, value);
      } else {
        task.shares = read_shares(key, value);
      }
    }
    if (task.name.empty()) {
      yaml_.fail(node, {"give this task a name"});
    }
    if (!index_of_.emplace(group_key(task.name).encoded(), result_.tasks.size()).second) {
      yaml_.fail(node, {"there is a task ", quote(task.name), " already; give this one another name"});
    }
    return task;
  }

  yaml_reader yaml_;
  layout result_;
  std::map<std::pair<std::string, std::string>, const layout_task::share*> first_alike_; ///< By scope and looks.
  std::map<std::string, std::size_t> index_of_; ///< Each task's, by its name as a key.
};

} // namespace detail

/// Errors call the text `path`.
inline layout parse_layout(const std::string& yaml, const std::filesystem::path& path = "layout") {
  return detail::layout_parser(path).parse(yaml);
}

/// Reads a layout file on this rank alone. docs/scopes.md has the format.
inline layout read_layout(const std::filesystem::path& path) {
  return parse_layout(detail::read_whole(path, detail::max_layout_bytes), path);
}

} // namespace allsync
