#pragma once

#include <allsync/checkpoint/safetensors.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Sharded safetensors: several files, and an index that says which of them holds each tensor.
namespace allsync::detail {

inline constexpr std::string_view index_suffix = ".safetensors.index.json";

struct shard_index {
  std::map<fs::path, std::vector<std::string>> names_in;
  std::string metadata;

  explicit shard_index(const fs::path& path) {
    const json index = parse_json(path, read_whole(path, max_json_bytes));
    const auto map = index.find("weight_map");
    if (map == index.end() || !map->is_object()) {
      fail_on(path, {"it is not the index of a sharded checkpoint: it has no \"weight_map\" object"});
    }
    for (auto item = map->begin(); item != map->end(); ++item) {
      if (!item->is_string()) {
        fail_on(path, {"its weight_map gives no file name for tensor ", quote(item.key())});
      }
      names_in[file_named_in(path, item->get<std::string>())].push_back(item.key());
    }
    if (const auto extra = index.find("metadata"); extra != index.end() && extra->is_object()) {
      metadata = extra->dump();
    }
  }
};

inline checkpoint open_shards(const fs::path& path) {
  const shard_index index(path);
  const auto source = std::make_shared<safetensors_source>();
  checkpoint opened{
      .path = path, .format = file_format::sharded_safetensors, .index_metadata = index.metadata, .source = source};
  for (const auto& [shard_path, names] : index.names_in) {
    checkpoint shard = source->add(shard_path);
    for (const std::string& name : names) {
      if (shard.find(name) == nullptr) {
        fail_on(shard_path, {"it lacks tensor ", quote(name), ", which ", quote(path.native()), " says that it has"});
      }
    }
    for (stored_tensor& stored : shard.tensors) {
      if (!std::binary_search(names.begin(), names.end(), stored.name)) {
        fail_on(shard_path,
                {"it has tensor ", quote(stored.name), ", which ", quote(path.native()), " does not say that it has"});
      }
      opened.tensors.push_back(std::move(stored));
    }
    opened.metadata.merge(shard.metadata);
  }
  opened.settle();
  return opened;
}

/// No shard replaces a file, and the index is replaced last, so a reader finds the old checkpoint or the new one.
class sharded_sink final : public tensor_sink {
public:
  /// Without `shard_bytes`, the tensors stay in the parts that they have.
  sharded_sink(const fs::path& path, checkpoint plan, std::uint64_t shard_bytes) : index_(path) {
    if (fs::exists(path)) {
      for (const auto& [shard, names] : shard_index(path).names_in) {
        doomed_.push_back(shard);
      }
    }
    name_shards(path, cut(plan.tensors, shard_bytes));
    json index = json::object();
    index["metadata"] = plan.index_metadata.empty() ? json::object() : parse_json(path, plan.index_metadata);
    json& map = index["weight_map"] = json::object();
    std::uint64_t total = 0;
    for (const stored_tensor& stored : plan.tensors) {
      map[stored.name] = shard_paths_[stored.place.part].filename().native();
      total += stored.bytes;
    }
    index["metadata"]["total_size"] = total;
    shards_ = std::make_unique<safetensors_sink>(shard_paths_, std::move(plan.tensors), plan.metadata);
    const std::string listing = with_json(path, "its name is not UTF-8", [&] { return index.dump(2) + "\n"; });
    index_.contents().write(0, std::as_bytes(std::span(listing)));
  }

  void write(std::size_t index, std::uint64_t offset, std::span<const std::byte> bytes) override {
    shards_->write(index, offset, bytes);
  }

  void publish(durability how) override {
    index_.seal(how);
    shards_->publish(how);
    index_.publish(how);
    for (const fs::path& shard : doomed_) {
      if (std::find(shard_paths_.begin(), shard_paths_.end(), shard) == shard_paths_.end() && is_own(shard)) {
        ::unlink(shard.c_str());
      }
    }
  }

private:
  static std::string stem_of(const fs::path& index) {
    const std::string name = index.filename();
    return name.substr(0, name.size() - index_suffix.size());
  }

  /// An index that was copied under another name still lists the shards of its original, which must stay.
  bool is_own(const fs::path& shard) const {
    const std::string name = shard.filename();
    const std::string stem = stem_of(index_.target()) + "-";
    return shard.parent_path() == index_.target().parent_path() && name.starts_with(stem) &&
           name.find_first_not_of("0123456789", stem.size()) == name.rfind("-of-");
  }

  static std::size_t cut(std::vector<stored_tensor>& tensors, std::uint64_t shard_bytes) {
    std::uint32_t last = 0;
    std::uint64_t filled = 0;
    for (stored_tensor& stored : tensors) {
      if (shard_bytes == 0) {
        last = std::max(last, stored.place.part);
        continue;
      }
      if (filled > 0 && stored.bytes > 0 && filled + stored.bytes > shard_bytes) {
        ++last;
        filled = 0;
      }
      filled += stored.bytes;
      stored.place.part = last;
    }
    return last + 1;
  }

  void name_shards(const fs::path& index, std::size_t count) {
    const auto padded = [](std::size_t number) {
      const std::string digits = std::to_string(number);
      return std::string(digits.size() < 5 ? 5 - digits.size() : 0, '0') + digits;
    };
    for (int attempt = 1; shard_paths_.size() < count;) {
      const fs::path shard =
          index.parent_path() / text({stem_of(index), "-", padded(shard_paths_.size() + 1), "-of-", padded(count),
                                      attempt == 1 ? "" : text({".", attempt}), ".safetensors"});
      shard_paths_.push_back(shard);
      if (fs::exists(fs::symlink_status(shard))) {
        shard_paths_.clear();
        ++attempt;
      }
    }
  }

  draft index_;
  std::vector<fs::path> doomed_;
  std::vector<fs::path> shard_paths_;
  std::unique_ptr<safetensors_sink> shards_;
};

} // namespace allsync::detail
