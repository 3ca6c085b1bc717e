#pragma once

#include <allsync/checkpoint/json.hpp>
#include <allsync/checkpoint/stored_tensor.hpp>
#include <allsync/scope/group_layout.hpp>

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What a training run's manifest holds. The fields' names are the format: see docs/checkpoints.md before changing one.
namespace allsync::detail {

inline constexpr std::string_view manifest_name = "allsync-manifest.json";
inline constexpr std::string_view step_folder_prefix = "allsync-step-";
inline constexpr int run_format_version = 1;

/// A whole tensor, which one rank wrote for its group.
struct saved_value {
  std::vector<std::string> names; ///< The first is the one that it is stored under; the rest are tied to it.
  std::string scope;
  std::string type;
  std::vector<std::int64_t> shape;
};

/// The optimizer state of some elements of a parameter.
struct saved_slice {
  std::string name;
  std::string scope;
  std::string rule;
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  int states = 0;
  std::int64_t updates = 0;
  std::vector<std::int64_t> order; ///< The dimensions as `first` counts them, outermost first; empty for row-major.
};

struct saved_optimizer {
  std::string rule;
  std::int64_t steps = 0;
  std::map<std::string, double> changed; ///< The options that are no longer what the optimizer was made with.
  std::string first_parameter{};         ///< By name. It tells the optimizers of one model apart.
};

/// Where a rank stood, and what its file holds.
struct saved_rank {
  std::map<std::string, std::string> keys; ///< By scope; empty where it stayed out.
  std::vector<saved_value> values;
  std::vector<std::string> own_buffers; ///< Shared buffers that were not, at the time, what its group wrote.
  std::vector<saved_slice> slices;
  std::vector<saved_optimizer> optimizers;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(saved_value, names, scope, type, shape)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(saved_slice, name, scope, rule, first, count, states, updates, order)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(saved_optimizer, rule, steps, changed, first_parameter)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(saved_rank, keys, values, own_buffers, slices, optimizers)

/// A rank's key in each scope, by the scope's name.
inline std::map<std::string, std::string> keys_of(std::span<const group_layout> scopes, int rank) {
  std::map<std::string, std::string> keys;
  for (const group_layout& scope : scopes) {
    keys.emplace(scope.name(), scope.key_of(rank));
  }
  return keys;
}

/// The names in a rank's file.
struct saved_name {
  static constexpr std::string_view own_bytes = "bytes";
  static std::string value(std::string_view name) { return text({"value/", name}); }
  static std::string own_buffer(std::string_view name) { return text({"own/", name}); }
  static std::string master(std::string_view name) { return text({"master/", name}); }
  static std::string state(int index, std::string_view name) { return text({"state", index, "/", name}); }
  static std::string file_of(int rank) { return text({"rank-", rank, ".safetensors"}); }
};

/// `ranks` holds each one's `saved_rank` as JSON, and each gets a line.
inline std::string make_manifest(std::int64_t step, std::string_view folder, const std::vector<std::string>& ranks) {
  std::string out = text(
      {"{\"version\": ", run_format_version, ", \"step\": ", step, ", \"folder\": \"", folder, "\", \"ranks\": ["});
  for (const std::string& rank : ranks) {
    out += text({&rank == ranks.data() ? "\n" : ",\n", rank});
  }
  return out + "\n]}\n";
}

} // namespace allsync::detail
