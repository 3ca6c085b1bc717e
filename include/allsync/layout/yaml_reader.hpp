#pragma once

#include <allsync/checkpoint/utf8.hpp>
#include <allsync/layout/layout.hpp>
#include <allsync/layout/spelling.hpp>
#include <allsync/ops/pack.hpp>

#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync::detail {

inline std::optional<double> as_number(std::string digits) {
  if (digits.starts_with('+')) {
    digits.erase(0, 1);
  }
  double value = 0;
  const auto [end, problem] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return problem == std::errc{} && *end == '\0' && is_finite(value) ? std::optional(value) : std::nullopt;
}

inline int line_of(const YAML::Node& node) { return std::max(node.Mark().line + 1, 1); }

/// Reads YAML that a person typed. It refuses what yaml-cpp would let pass, and its errors name the line and the cure.
class yaml_reader {
public:
  using entries = std::vector<std::pair<YAML::Node, YAML::Node>>;

  explicit yaml_reader(const fs::path& path) : path_(path) {}

  [[noreturn]] void fail(const YAML::Node& where, std::initializer_list<text_part> cause) const {
    fail_at(path_, line_of(where), cause);
  }

  YAML::Node only_document(std::string source) const {
    if (source.find('\n') == std::string::npos) { // yaml-cpp does not end a line at a lone CR
      std::replace(source.begin(), source.end(), '\r', '\n');
    }
    std::vector<YAML::Node> documents;
    try {
      documents = YAML::LoadAll(source);
    } catch (const YAML::DeepRecursion& problem) {
      fail_at(path_, problem.mark.line + 1, {"it is nested too deeply"});
    } catch (const YAML::Exception& problem) {
      const auto has = [&](const char* part) { return source.find(part) != std::string::npos; };
      fail_at(path_, problem.mark.line + 1,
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

  double number(const YAML::Node& key, const YAML::Node& value) const {
    std::string digits = word(key, value, key.Scalar());
    std::erase(digits, '_');
    const std::optional<double> found = as_number(digits);
    if (!found || *found < 0) {
      fail(key, {key.Scalar(), " must be a number from 0 up, such as 2 or 0.5, and is ", quote(value.Scalar())});
    }
    return *found;
  }

private:
  static constexpr std::size_t most_keys = 256;

  void push_merged(std::vector<YAML::Node>& pending, const YAML::Node& key, const YAML::Node& value) const {
    for (std::size_t index = value.IsSequence() ? value.size() : 1; index-- > 0;) {
      pending.push_back(value.IsSequence() ? value[index] : value);
      if (!pending.back().IsMap()) {
        fail(key, {"<< takes a map, or a list of maps"});
      }
    }
  }

  fs::path path_;
};

} // namespace allsync::detail
