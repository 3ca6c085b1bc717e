#pragma once

#include <allsync/checkpoint/utf8.hpp>
#include <allsync/layout/layout.hpp>
#include <allsync/ops/pack.hpp>

#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync {
namespace detail {

inline constexpr std::uint64_t max_layout_bytes = 1 << 20;

class layout_parser {
public:
  explicit layout_parser(const fs::path& path) : result_{path} {}

  layout parse(std::string source) && {
    if (source.find('\n') == std::string::npos) { // yaml-cpp does not end a line at a lone CR
      std::replace(source.begin(), source.end(), '\r', '\n');
    }
    const YAML::Node root = only_document(source);
    if (!root.IsMap()) {
      fail(root, {"a layout starts with \"tasks:\"; see allsync plan --template"});
    }
    YAML::Node tasks;
    for (const auto& [key, value] : entries_of(root, std::array<std::string_view, 1>{"tasks"})) {
      tasks.reset(value);
    }
    if (!tasks.IsSequence() || tasks.size() == 0) {
      fail(root, {"\"tasks\" must be a list of at least one task, such as: - {name: a, ratio: 1}"});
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
      fail(root, {"these ratios need ", result_.least_ranks(), " ranks at least; use small whole numbers"});
    }
    return std::move(result_);
  }

private:
  using entries = std::vector<std::pair<YAML::Node, YAML::Node>>;
  static constexpr std::size_t most_keys = 256;
  static constexpr double ratio_scale = 1e6;

  static int line_of(const YAML::Node& node) { return std::max(node.Mark().line + 1, 1); }
  [[noreturn]] void fail(const YAML::Node& where, std::initializer_list<text_part> cause) const {
    fail_at(result_.path, line_of(where), cause);
  }

  YAML::Node only_document(const std::string& source) const {
    std::vector<YAML::Node> documents;
    try {
      documents = YAML::LoadAll(source);
    } catch (const YAML::DeepRecursion& problem) {
      fail_at(result_.path, problem.mark.line + 1, {"it is nested too deeply"});
    } catch (const YAML::Exception& problem) {
      const auto has = [&](const char* part) { return source.find(part) != std::string::npos; };
      fail_at(result_.path, problem.mark.line + 1,
              {"this is not valid YAML: ", printable(problem.msg),
               has("```")      ? "; remove the lines with ```"
               : has("\u00a0") ? "; replace the no-break spaces with plain ones"
               : has("\t")     ? "; indent with spaces, not tabs"
                               : ""});
    }
    std::optional<YAML::Node> found;
    for (const YAML::Node& document : documents) {
      if (found && !document.IsNull()) {
        fail(document, {"a second YAML document starts here; keep one"});
      }
      if (!document.IsNull()) {
        found.emplace(document);
      }
    }
    return found.value_or(YAML::Node());
  }

  /// A map's entries, with those that it takes from others by `<<`. Without any `known` keys, all are allowed.
  entries entries_of(const YAML::Node& map, std::span<const std::string_view> known = {}) const {
    entries found;
    std::set<std::string> taken;
    std::vector<YAML::Node> pending{map};
    for (std::size_t visits = 0; !pending.empty(); ++visits) {
      const YAML::Node next = pending.back();
      pending.pop_back();
      if (visits + pending.size() + next.size() + found.size() > most_keys) {
        fail(map, {"this has more than ", most_keys, " keys and merges"});
      }
      std::set<std::string> own;
      for (const auto& item : next) {
        const YAML::Node key = item.first;
        const std::string name = word(key, key, "a key");
        if (!own.insert(name).second) {
          fail(key, {"the key ", quote(name), " is there twice; remove one"});
        }
        if (name == "<<") {
          push_merged(pending, key, item.second);
        } else if (!known.empty() && std::find(known.begin(), known.end(), name) == known.end()) {
          fail(key, {"unknown key ", quote(name), "; ", suggest(name, known)});
        } else if (taken.insert(name).second) {
          found.emplace_back(key, item.second);
        }
      }
    }
    return found;
  }

  void push_merged(std::vector<YAML::Node>& pending, const YAML::Node& key, const YAML::Node& value) const {
    for (std::size_t index = value.IsSequence() ? value.size() : 1; index-- > 0;) {
      pending.push_back(value.IsSequence() ? value[index] : value);
      if (!pending.back().IsMap()) {
        fail(key, {"<< takes a map, or a list of maps"});
      }
    }
  }

  /// Errors give the line of the `key`, since a missing value has none.
  std::string word(const YAML::Node& key, const YAML::Node& value, std::string_view what) const {
    if (!value.IsScalar() || value.Scalar().empty() || value.Scalar().size() > 256) {
      fail(key, {what, " must be one word or number, of at most 256 bytes"});
    }
    const std::string& found = value.Scalar();
    if (!is_utf8(found)) {
      fail(key, {what, " is not UTF-8; save the file as UTF-8"});
    }
    if (printable(found) != found || found.find("\u00a0") != std::string::npos ||
        found.find("\u200b") != std::string::npos) {
      fail(key, {what, ", ", quote(found), ", has a no-break space or an invisible character; type the line again"});
    }
    return found;
  }

  static std::optional<double> as_number(std::string digits) {
    if (digits.starts_with('+')) {
      digits.erase(0, 1);
    }
    double value = 0;
    const auto [end, problem] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return problem == std::errc{} && *end == '\0' && is_finite(value) ? std::optional(value) : std::nullopt;
  }

  double number(const YAML::Node& key, const YAML::Node& value) const {
    std::string digits = word(key, value, key.Scalar());
    std::erase(digits, '_');
    const std::optional<double> found = as_number(digits);
    if (!found || *found < 0) {
      fail(key, {key.Scalar(), " must be a number from 0 up, such as 2 or 0.5, and is ", quote(value.Scalar())});
    }
    return *found;
  }

  std::int64_t read_ratio(const YAML::Node& key, const YAML::Node& value) const {
    const double scaled = number(key, value) * ratio_scale;
    if (scaled < 0.5 || scaled > ratio_scale * ratio_scale || std::abs(scaled - std::round(scaled)) > 1e-3) {
      fail(key, {"ratio must be above 0 and at most a million, with at most 6 decimals; use whole numbers"});
    }
    return std::llround(scaled);
  }

  std::vector<layout_task::share> read_shares(const YAML::Node& key, const YAML::Node& value) const {
    if (!value.IsMap() && !value.IsNull()) {
      fail(key, {"share must give an id for each scope, such as: share: {backbone: 0}"});
    }
    std::vector<layout_task::share> shares;
    for (const auto& [scope, given] : entries_of(value)) {
      const std::string& name = scope.Scalar();
      if (name == global::name || name == local::name) {
        fail(scope, {"scope ", quote(name), " is built in; leave it out"});
      }
      const std::string id = word(scope, given, text({"the id for scope ", quote(name), " (as in \"backbone: 0\")"}));
      const std::optional<double> value_of_id = as_number(id); // 1, 01 and 1.0 are one id
      const bool is_whole = value_of_id && std::abs(*value_of_id) < 1e15 && *value_of_id == std::round(*value_of_id);
      shares.push_back({name, is_whole ? group_key(std::llround(*value_of_id)) : group_key(id), line_of(scope)});
    }
    return shares;
  }

  /// Without what a hand or a keyboard changes unnoticed: case, marks at the ends, and full-width forms.
  static std::string looks_of(std::string id) {
    for (std::size_t at = 0; at < id.size(); ++at) {
      if (id.compare(at, 2, "\xef\xbc") == 0 || id.compare(at, 2, "\xef\xbd") == 0) {
        id.replace(at, 3, 1, static_cast<char>(' ' + (id[at + 1] & 1) * 64 + (id[at + 2] & 63)));
      }
      id[at] = static_cast<char>(std::tolower(static_cast<unsigned char>(id[at])));
    }
    id.erase(id.find_last_not_of(" .,;") + 1);
    return id.erase(0, id.find_first_not_of(' '));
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
      fail(node, {"a task must have keys, such as: - {name: a, ratio: 1}"});
    }
    layout_task task{.name = "", .ratio = std::llround(ratio_scale), .line = line_of(node)};
    for (const auto& [key, value] :
         entries_of(node, std::array<std::string_view, 4>{"name", "ratio", "weight", "share"})) {
      if (key.Scalar() == "name") {
        task.name = word(key, value, "name");
      } else if (key.Scalar() == "ratio") {
        task.ratio = read_ratio(key, value);
      } else if (key.Scalar() == "weight") {
        task.weight = number(key, value);
      } else {
        task.shares = read_shares(key, value);
      }
    }
    if (task.name.empty()) {
      fail(node, {"give this task a name"});
    }
    if (!index_of_.emplace(group_key(task.name).encoded(), result_.tasks.size()).second) {
      fail(node, {"there is a task ", quote(task.name), " already; give this one another name"});
    }
    return task;
  }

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
