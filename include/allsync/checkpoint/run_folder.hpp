#pragma once

#include <allsync/checkpoint/draft.hpp>
#include <allsync/checkpoint/manifest.hpp>

#include <sys/file.h>

#include <cstdint>
#include <string>
#include <vector>

namespace allsync::detail {

/// The first rank's part in a save. The ranks write into a new folder, which counts once the manifest names it.
class run_folder {
public:
  run_folder(const fs::path& root, std::int64_t step)
      : root_(root), step_(step), name_(text({step_folder_prefix, step, "-", random_token()})) {
    make_folders(root);
    lock_ = file(root, O_RDONLY);
    if (::flock(lock_.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      fail_on(root, {"another job is saving to this folder"});
    }
    prune(false); // what a killed save left may be why the disk is full
    make_folders(root / name_);
  }
  run_folder(const run_folder&) = delete;
  run_folder& operator=(const run_folder&) = delete;
  ~run_folder() { prune(true); }

  const std::string& name() const { return name_; }

  void publish(const std::vector<std::string>& ranks) const {
    for (int rank = 0; rank < static_cast<int>(ranks.size()); ++rank) {
      if (!is_there(root_ / name_ / saved_name::file_of(rank))) {
        fail_on(root_, {"rank 0 cannot see what rank ", rank, " wrote there; all ranks must share this folder"});
      }
    }
    const std::string manifest = make_manifest(step_, name_, ranks);
    if (manifest.size() > max_json_bytes) {
      fail_on(root_, {"its manifest would have ", manifest.size(), " bytes, and the limit is ", max_json_bytes});
    }
    lock_.flush();
    write_whole(root_ / manifest_name, manifest, durability::on_disk);
  }

private:
  /// Removes the steps that the manifest does not name. Others than our own go only if it is sure to name a good one.
  void prune(bool has_own) const noexcept try {
    const fs::path listing = root_ / manifest_name;
    const std::string manifest = fs::exists(listing) ? read_whole(listing, max_json_bytes) : "";
    std::vector<fs::path> unnamed;
    bool has_named = false;
    for (const fs::directory_entry& item : fs::directory_iterator(root_)) {
      if (const std::string found = item.path().filename(); found.starts_with(step_folder_prefix)) {
        const bool is_named = manifest.find(text({"\"", found, "\""})) != std::string::npos;
        has_named = has_named || is_named;
        if (!is_named) {
          unnamed.push_back(item.path());
        }
      }
    }
    for (const fs::path& folder : unnamed) {
      if (has_named || (has_own && folder.filename() == name_)) {
        fs::remove_all(folder);
      }
    }
  } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): it only costs space, and the next save tries again
  }

  fs::path root_;
  std::int64_t step_;
  std::string name_;
  file lock_;
};

} // namespace allsync::detail
