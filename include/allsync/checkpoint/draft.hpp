#pragma once

#include <allsync/checkpoint/file.hpp>

#include <array>
#include <cstdint>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>

namespace allsync::detail {

/// Twelve random hexadecimal digits, for names that no other writer picks.
inline std::string random_token() {
  std::array<unsigned char, 12> noise{};
  check_call(::getentropy(noise.data(), noise.size()) == 0, "getentropy", "get random bytes");
  std::string token;
  for (const unsigned char byte : noise) {
    token += "0123456789abcdef"[byte & 15];
  }
  return token;
}

inline fs::path folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

inline void make_folders(const fs::path& folder) {
  std::error_code problem;
  if (fs::create_directories(folder, problem); problem) {
    fail_on(folder, {"cannot make this folder: ", problem.message()});
  }
}

/// Whether a new file must outlast a power cut, which a file that could be made again need not wait for.
enum class durability : std::uint8_t { cached, on_disk };

/// A file that is written under a hidden name, and takes the place of its target only when it is whole.
class draft {
public:
  explicit draft(const fs::path& target)
      : target_(target), path_(folder_of(target) / text({".allsync-", random_token(), ".draft"})) {
    struct stat old {};
    const bool replaces = ::stat(target.c_str(), &old) == 0;
    if (replaces && !S_ISREG(old.st_mode)) {
      fail_on(target, {"cannot write it: it is there already, and is not a regular file"});
    }
    file_ = file(path_, O_RDWR | O_CREAT | O_EXCL, target);
    mode_ = replaces ? static_cast<int>(old.st_mode & 0777) : -1;
    if (replaces) { // no more readable than the target, and writable until it is whole
      ::fchmod(file_.descriptor(), (old.st_mode & 0777) | S_IRUSR | S_IWUSR);
    }
  }
  draft(const draft&) = delete;
  draft& operator=(const draft&) = delete;
  ~draft() { ::unlink(path_.c_str()); }

  const fs::path& target() const { return target_; }
  const fs::path& path() const { return path_; }
  const file& contents() const { return file_; }

  /// Finds a full disk before any work is done, on the file systems that can tell.
  void reserve(std::uint64_t bytes) const {
    const bool is_reserved = ::fallocate(file_.descriptor(), 0, 0, static_cast<off_t>(bytes)) == 0;
    file_.check(is_reserved || (errno != ENOSPC && errno != EDQUOT && errno != EFBIG), "write it");
  }

  /// Ends the writing. After this only a rename is left, which needs no space.
  void seal(durability how) {
    if (file_.is_open()) {
      if (mode_ >= 0) {
        ::fchmod(file_.descriptor(), static_cast<mode_t>(mode_));
      }
      if (how == durability::on_disk) {
        file_.flush();
      }
      file_.close();
    }
  }

  void publish(durability how) {
    seal(how);
    check_call(std::rename(path_.c_str(), target_.c_str()) == 0, target_, "replace it");
    if (how == durability::on_disk) {
      file(folder_of(target_), O_RDONLY).flush();
    }
  }

private:
  fs::path target_;
  fs::path path_;
  file file_;
  int mode_ = -1;
};

inline void write_whole(const fs::path& target, std::string_view contents, durability how) {
  draft out(target);
  out.contents().write(0, std::as_bytes(std::span(contents)));
  out.publish(how);
}

} // namespace allsync::detail
