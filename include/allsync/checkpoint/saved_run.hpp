#pragma once

#include <allsync/checkpoint/manifest.hpp>
#include <allsync/checkpoint/safetensors.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync::detail {

/// A folder that `save` wrote. It opens a rank's file when something in it is first asked for.
class saved_run {
public:
  using key_map = std::map<std::string, std::string>;

  std::int64_t step = 0;
  std::vector<saved_rank> ranks;

  explicit saved_run(const fs::path& manifest) : saved_run(manifest, read_whole(manifest, max_json_bytes)) {}

  saved_run(const fs::path& manifest, const std::string& source) : path_(manifest) {
    const json tree = parse_json(manifest, source);
    with_json(manifest, "it is corrupt", [&] {
      if (const auto version = tree.at("version").get<std::int64_t>(); version < 1 || version > run_format_version) {
        fail_on(manifest, {"it has format version ", version, ", and this allsync reads up to ", run_format_version,
                           "; use a newer one"});
      }
      step = tree.at("step").get<std::int64_t>();
      folder_ = file_named_in(manifest, tree.at("folder").get<std::string>());
      tree.at("ranks").get_to(ranks);
    });
    bool is_whole = !ranks.empty();
    for (const saved_rank& rank : ranks) {
      for (const saved_value& value : rank.values) {
        is_whole = is_whole && !value.names.empty() && rank.keys.contains(value.scope) && dtype_named(value.type) &&
                   checked_size(value.shape);
        shared_scopes_.insert(value.scope);
      }
    }
    shared_scopes_.erase("local");
    if (!is_whole) {
      fail_on(manifest, {"it is corrupt: it has no ranks, or a tensor without a name, a scope, a type or a shape"});
    }
  }

  const fs::path& path() const { return path_; }
  int size() const { return static_cast<int>(ranks.size()); }

  /// The keys that decide which model a rank holds: those of the scopes that have tensors, and of any `others`.
  key_map role_of(const key_map& keys, const std::set<std::string>& others = {}) const {
    key_map role = keys;
    std::erase_if(role, [&](const auto& key) {
      return !(shared_scopes_.contains(key.first) || others.contains(key.first)) || key.second.empty();
    });
    return role;
  }

  /// Whether a rank with `keys` is in the group that `rank` had in `scope`.
  bool is_with(const key_map& keys, int rank, const std::string& scope) const {
    const auto ours = keys.find(scope);
    const auto theirs = ranks[rank].keys.find(scope);
    return ours != keys.end() && theirs != ranks[rank].keys.end() && ours->second == theirs->second;
  }

  /// A tensor in `rank`'s file.
  const stored_tensor& find(int rank, std::string_view name) {
    auto opened = files_.find(rank);
    if (opened == files_.end()) {
      opened = files_.emplace(rank, source_->add(folder_ / saved_name::file_of(rank))).first;
    }
    return opened->second.at(name);
  }

  /// The same, with the name, type and shape of `like`, whose size it must have.
  stored_tensor find_like(int rank, std::string_view name, stored_tensor like) {
    const stored_tensor& stored = find(rank, name);
    if (stored.bytes != like.bytes) {
      fail_on(files_.at(rank).path,
              {"tensor ", quote(name), " is ", to_string(stored), ", and the manifest says ", to_string(like)});
    }
    like.place = stored.place;
    return like;
  }

  void read(const stored_tensor& found, std::uint64_t offset, std::span<std::byte> out) const {
    source_->read(found, found.place, offset, out);
  }

  /// All that a rank with `keys` shares, under the model's own names.
  checkpoint model_with(const key_map& keys) {
    checkpoint model{.path = path_, .format = file_format::training_run, .source = source_};
    model.metadata["step"] = text({step});
    for (int rank = 0; rank < size(); ++rank) {
      for (const saved_value& value : ranks[rank].values) {
        for (const std::string& name :
             is_with(keys, rank, value.scope) ? std::span(value.names) : std::span<std::string>()) {
          stored_tensor& added = model.tensors.emplace_back(find_like(
              rank, saved_name::value(value.names[0]), stored_tensor::of(name, *dtype_named(value.type), value.shape)));
          added.same_as = name == value.names[0] ? "" : value.names[0];
        }
      }
    }
    model.settle();
    return model;
  }

  /// The model of the first rank of a task, which is named by its key in any scope, or as `scope=key`.
  checkpoint model_of(std::string_view task) {
    const std::map<std::string, int> first_ranks = tasks();
    const auto found = first_ranks.find(std::string(task));
    if (found != first_ranks.end() && found->second >= 0) {
      return model_with(ranks[found->second].keys);
    }
    std::vector<std::string> known;
    for (const auto& [name, rank] : first_ranks) {
      if (name.find('=') != std::string::npos && rank >= 0) {
        known.push_back(name);
      }
    }
    fail_on(path_, {task.empty() ? "its ranks held several models" : text({quote(task), " does not name one model"}),
                    "; choose a task among ", list_some(known)});
  }

private:
  /// For each way to name some ranks, the first of them, or -1 if they held different models.
  std::map<std::string, int> tasks() const {
    std::map<std::string, int> first_ranks;
    std::vector<key_map> roles;
    for (int rank = 0; rank < size(); ++rank) {
      roles.push_back(role_of(ranks[rank].keys));
      for (const auto& [scope, key] : ranks[rank].keys) {
        if (key.empty() || scope == "local") {
          continue;
        }
        const std::string name = scope == "global" ? "" : text({scope, "=", key_text(key)});
        int& first = first_ranks.try_emplace(name, rank).first->second;
        first = first >= 0 && roles[first] == roles[rank] ? first : -1;
      }
    }
    std::map<std::string, int> by_key;
    for (const auto& [name, rank] : first_ranks) {
      if (rank >= 0 && !name.empty()) {
        int& first = by_key.try_emplace(name.substr(name.find('=') + 1), rank).first->second;
        first = first >= 0 && roles[first] == roles[rank] ? first : -1;
      }
    }
    first_ranks.merge(by_key);
    return first_ranks;
  }

  fs::path path_;
  fs::path folder_;
  std::set<std::string> shared_scopes_;
  std::shared_ptr<safetensors_source> source_ = std::make_shared<safetensors_source>();
  std::map<int, checkpoint> files_;
};

} // namespace allsync::detail
