#pragma once

#include <allsync/checkpoint/hdf5_hook.hpp>
#include <allsync/checkpoint/saved_run.hpp>
#include <allsync/checkpoint/shards.hpp>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace allsync {
namespace detail {

/// The one checkpoint in a folder, if it has any: a training run's manifest, an index, or a lone safetensors file.
inline std::optional<fs::path> checkpoint_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code problem;
  for (fs::directory_iterator item(folder, problem); !problem && item != fs::directory_iterator();
       item.increment(problem)) {
    names.push_back(item->path().filename());
  }
  if (problem) {
    fail_on(folder, {"cannot list it: ", problem.message()});
  }
  for (const std::string_view ending : {manifest_name, index_suffix, std::string_view(".safetensors")}) {
    std::vector<std::string> found = names;
    std::erase_if(found, [&](const std::string& name) { return !name.ends_with(ending) || name.starts_with('.'); });
    // This is what writing to the folder makes, so another model's index must not hide it.
    if (ending == index_suffix && !found.empty() && found.front() != text({"model", index_suffix}) &&
        std::count(names.begin(), names.end(), "model.safetensors") > 0) {
      found.emplace_back("model.safetensors");
    }
    if (found.size() > 1) {
      fail_on(folder, {"it holds several checkpoints; name one of ", list_some(found)});
    }
    if (!found.empty()) {
      return folder / found.front();
    }
  }
  return std::nullopt;
}

/// Tells the format by the file's first bytes, and explains the files that users mistake for checkpoints.
inline file_format format_of(const fs::path& path) {
  constexpr std::string_view hdf5_signature = "\x89HDF\r\n\x1a\n";
  const file source(path, O_RDONLY);
  const std::uint64_t size = source.size();
  const std::string head = source.read_text(0, std::min<std::uint64_t>(size, 64));
  // A header's length can start like a pickle or a zip file, but its upper half is zero.
  if (head.size() > 8 && head.substr(4, 5) == std::string_view("\0\0\0\0{", 5)) {
    return file_format::safetensors;
  }
  for (std::uint64_t at = 0; at + 8 <= size; at = std::max<std::uint64_t>(2 * at, 512)) { // a user block may come first
    if (source.read_text(at, 8) == hdf5_signature) {
      return file_format::hdf5;
    }
  }
  if (head.starts_with("version https://git-lfs")) {
    fail_on(path, {"it is a Git LFS pointer, not the checkpoint; run git lfs pull"});
  }
  const bool is_zip = head.starts_with("PK\3\4");
  if (is_zip && (path.extension() == ".npz" || path.extension() == ".keras" || path.extension() == ".zip")) {
    fail_on(path, {"it is a zip archive; allsync reads safetensors and HDF5"});
  }
  if (is_zip || (head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5 && head[2] != 0)) {
    fail_on(path, {"it is a pickle, which only Python can read. Convert it:\n"
                   "  python -c \"import sys, torch, safetensors.torch as st; "
                   "d = torch.load(sys.argv[1], map_location='cpu', weights_only=True); "
                   "st.save_file({k: v.contiguous().clone() for k, v in d.get('state_dict', d).items()}, sys.argv[2])\""
                   " IN.pt OUT.safetensors"});
  }
  return path.filename() == manifest_name ? file_format::training_run
         : path.extension() == ".json"    ? file_format::sharded_safetensors
                                          : file_format::safetensors;
}

inline fs::path find_checkpoint(const fs::path& path) {
  const std::optional<fs::path> found = is_folder(path) ? checkpoint_in(path) : path;
  if (!found) {
    fail_on(path, {"this folder has no ", manifest_name, ", *", index_suffix, " or *.safetensors"});
  }
  return *found;
}

} // namespace detail

/// Lists and checks a safetensors or HDF5 file, a sharded checkpoint's index or folder, or a folder that `save` wrote.
/// Of the last, `task` picks the model of the task that has this key; it may be left out if all ranks held one model.
inline checkpoint open_checkpoint(const std::filesystem::path& path, std::string_view task = {}) {
  const std::filesystem::path file = detail::find_checkpoint(path);
  switch (detail::format_of(file)) {
  case file_format::hdf5: return detail::hdf5_for(file).open(file);
  case file_format::sharded_safetensors: return detail::open_shards(file);
  case file_format::training_run: return detail::saved_run(file).model_of(task);
  default: return detail::open_safetensors(file);
  }
}

} // namespace allsync
