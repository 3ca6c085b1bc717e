#pragma once

#include <allsync/checkpoint/open.hpp>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace allsync {

/// How a checkpoint is written. Its path picks the format: see docs/checkpoints.md.
struct write_options {
  /// The type of floating-point tensors; without it each keeps its own. A value that it cannot hold is an error.
  std::optional<dtype> type{};
  std::vector<std::string> keep{}; ///< Patterns of the names whose types stay, whatever `type` says.
  /// For HDF5: gzip's level from 1 to 9, with shuffle, or 0 for none. Without it each tensor keeps what it has.
  std::optional<int> compression{};
  std::uint64_t shard_bytes = 0; ///< For safetensors: cuts the output into files of at most this much data.
  /// Is told the bytes done and their total, on the calling thread. If it throws, nothing is written.
  std::function<void(std::uint64_t done, std::uint64_t total)> on_progress{};
};

namespace detail {

/// The file that stands for an output, and its format.
struct output_target {
  fs::path path;
  file_format format = file_format::safetensors;

  /// A path that does not tell the format gets that of the `source`.
  output_target(const fs::path& given, file_format source, const write_options& options) : path(given) {
    const bool wants_shards = options.shard_bytes > 0 || source == file_format::sharded_safetensors;
    if (given.empty()) {
      throw error("allsync: the output's path is empty");
    }
    if (is_folder(given) || !given.has_filename() || (wants_shards && !given.has_extension() && !is_there(given))) {
      path = file_in(given, wants_shards);
    }
    format = format_by_name(source);
    if (options.compression && (*options.compression < 0 || *options.compression > 9)) {
      fail_on(path, {"the compression level must be from 0 to 9, not ", *options.compression});
    }
    if (options.compression.value_or(0) > 0 && format != file_format::hdf5) {
      fail_on(path, {"only HDF5 can be compressed; give the output a name that ends in .h5"});
    }
    if (options.shard_bytes > 0 && format != file_format::sharded_safetensors) {
      fail_on(path, {"shards need a new folder as the output, or a name that ends in ", index_suffix});
    }
  }

  std::unique_ptr<tensor_sink> create(const checkpoint& plan, const write_options& options) const {
    make_folders(folder_of(path));
    switch (format) {
    case file_format::hdf5: return hdf5_for(path).create(path, plan, options.compression);
    case file_format::sharded_safetensors: return std::make_unique<sharded_sink>(path, plan, options.shard_bytes);
    default: return std::make_unique<safetensors_sink>(std::span(&path, 1), plan.tensors, plan.metadata);
    }
  }

private:
  /// Another checkpoint that happens to lie in the folder is never replaced: only `model` is.
  static fs::path file_in(const fs::path& folder, bool wants_shards) {
    const fs::path whole = folder / "model.safetensors";
    const fs::path index = folder / text({"model", index_suffix});
    if (is_there(folder / manifest_name)) {
      fail_on(folder, {"it is a training run, which only as::save writes; name another output"});
    }
    return is_there(index) || (wants_shards && !is_there(whole)) ? index : whole;
  }

  file_format format_by_name(file_format source) const {
    std::string extension = path.extension();
    std::transform(extension.begin(), extension.end(), extension.begin(),
                   [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    const auto is_one_of = [&](std::initializer_list<std::string_view> known) {
      return std::find(known.begin(), known.end(), extension) != known.end();
    };
    if (path.native().ends_with(index_suffix)) {
      return file_format::sharded_safetensors;
    }
    if (is_one_of({".json", ".pt", ".pth", ".pkl", ".npz", ".npy", ".keras", ".onnx", ".gguf"})) {
      fail_on(path, {"allsync does not write this format; use .safetensors, .h5, or *", index_suffix});
    }
    const bool is_hdf5 =
        is_one_of({".h5", ".hdf5", ".hdf", ".he5"}) || (source == file_format::hdf5 && !is_one_of({".safetensors"}));
    return is_hdf5 ? file_format::hdf5 : file_format::safetensors;
  }
};

} // namespace detail
} // namespace allsync
