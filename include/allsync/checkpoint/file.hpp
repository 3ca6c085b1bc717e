#pragma once

#include <allsync/tensor/error.hpp>
#include <allsync/tensor/text.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <span>
#include <string>
#include <system_error>
#include <tuple>
#include <utility>

// Open files whose errors name them.
namespace allsync::detail {

namespace fs = std::filesystem;

[[noreturn, gnu::cold]] inline void fail_on(const fs::path& file, std::initializer_list<text_part> cause) {
  throw error(text({"allsync: ", quote(file.native()), ": ", text(cause)}));
}

/// Throws unless a system call `succeeded`.
inline void check_call(bool succeeded, const fs::path& file, const char* action) {
  if (!succeeded) {
    fail_on(file, {"cannot ", action, ": ", std::generic_category().message(errno)});
  }
}

// These three are false where the system cannot tell; using the path then gives the error.
inline bool is_there(const fs::path& path) {
  std::error_code unknown;
  return fs::exists(path, unknown);
}

inline bool is_folder(const fs::path& path) {
  std::error_code unknown;
  return fs::is_directory(path, unknown);
}

inline bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code unknown;
  return fs::equivalent(a, b, unknown);
}

class file {
public:
  file() = default;
  /// Errors call it `known_as`, if that is given. Opening a pipe does not wait for its other end.
  file(const fs::path& path, int flags, const fs::path& known_as = {}) : name_(known_as.empty() ? path : known_as) {
    descriptor_ = ::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666);
    check(descriptor_ >= 0, (flags & O_CREAT) != 0 ? "create it" : "open it");
  }
  file(const file&) = delete;
  file(file&& other) noexcept : name_(std::move(other.name_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  file& operator=(const file&) = delete;
  file& operator=(file&& other) noexcept {
    std::swap(name_, other.name_);
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~file() {
    if (is_open()) {
      ::close(descriptor_);
    }
  }

  bool is_open() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  const fs::path& name() const { return name_; }
  void check(bool succeeded, const char* action) const { check_call(succeeded, name_, action); }

  std::uint64_t size() const {
    const struct stat facts = status();
    if (!S_ISREG(facts.st_mode)) {
      fail_on(name_, {S_ISDIR(facts.st_mode) ? "it is a folder, not a file" : "it is not a regular file"});
    }
    return static_cast<std::uint64_t>(facts.st_size);
  }

  /// Changes when the file is rewritten or replaced.
  auto version() const {
    const struct stat facts = status();
    return std::tuple(facts.st_ino, facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec);
  }

  void read(std::uint64_t offset, std::span<std::byte> out) const { transfer(::pread, offset, out, "read it"); }
  void write(std::uint64_t offset, std::span<const std::byte> in) const { transfer(::pwrite, offset, in, "write it"); }

  std::string read_text(std::uint64_t offset, std::size_t length) const {
    std::string out(length, '\0');
    read(offset, std::as_writable_bytes(std::span(out)));
    return out;
  }

  /// Some file systems report a full disk only here.
  void close() { check(::close(std::exchange(descriptor_, -1)) == 0, "write it"); }
  /// Waits until the disk has it. EINVAL comes from file systems that cannot do so.
  void flush() const { check(::fsync(descriptor_) == 0 || errno == EINVAL, "write it"); }

private:
  struct stat status() const {
    struct stat facts {};
    check(::fstat(descriptor_, &facts) == 0, "read it");
    return facts;
  }

  template <class Call, class Byte>
  void transfer(Call call, std::uint64_t offset, std::span<Byte> bytes, const char* action) const {
    for (std::size_t done = 0; done < bytes.size();) {
      const ssize_t moved = call(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
      if (moved == 0) {
        fail_on(name_, {"it was cut short while it was in use"});
      }
      check(moved > 0 || errno == EINTR, action);
      done += moved > 0 ? static_cast<std::size_t>(moved) : 0;
    }
  }

  fs::path name_;
  int descriptor_ = -1;
};

/// A whole file of at most `limit` bytes.
inline std::string read_whole(const fs::path& path, std::uint64_t limit) {
  const file source(path, O_RDONLY);
  if (source.size() > limit) {
    fail_on(path, {"it has ", source.size(), " bytes, and the limit for such a file is ", limit});
  }
  return source.read_text(0, source.size());
}

/// A file that is read again and again, and that can be closed in between without a change going unnoticed.
class input_file {
public:
  explicit input_file(const fs::path& path) : held_(path, O_RDONLY), version_(held_.version()) {}

  const fs::path& name() const { return held_.name(); }
  const file& held() const { return held_; }
  void let_go() {
    if (held_.is_open()) {
      held_.close();
    }
  }

  file reopen() const {
    file again(name(), O_RDONLY);
    if (again.version() != version_) {
      fail_on(name(), {"it changed while it was being read"});
    }
    return again;
  }

  void read(std::uint64_t offset, std::span<std::byte> out) const {
    held_.is_open() ? held_.read(offset, out) : reopen().read(offset, out);
  }

private:
  file held_;
  decltype(held_.version()) version_;
};

} // namespace allsync::detail
