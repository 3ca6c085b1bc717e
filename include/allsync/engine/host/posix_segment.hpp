#pragma once

#include <allsync/engine/host/segment.hpp>
#include <allsync/tensor/text.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace allsync::host {

/// A segment for ranks that are processes, in POSIX shared memory.
///
/// An MPI-3 window lies in the same place, but freeing one is collective and illegal after MPI_Finalize, and a lack of
/// space shows as SIGBUS or a hang. Here a destructor never waits, and `claim` reports the lack.
class posix_segment final : public segment {
public:
  /// Takes over `file`. `data()` is null if it cannot be mapped.
  posix_segment(const segment_address& address, std::size_t bytes, int file)
      : segment(address.token, bytes), address_(address), file_(file) {
    if (void* mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0); mapped != MAP_FAILED) {
      data_ = static_cast<std::byte*>(mapped);
    }
  }
  posix_segment(const posix_segment&) = delete;
  posix_segment& operator=(const posix_segment&) = delete;

  ~posix_segment() override {
    if (data_ != nullptr) {
      munmap(data_, bytes());
    }
    posix_segment::seal();
  }

  std::byte* data() const override { return data_; }
  segment_address address() const override { return address_; }

  bool claim(std::size_t offset, std::size_t length) override {
    int status = EINTR;
    while (status == EINTR) {
      status = posix_fallocate(file_, static_cast<off_t>(offset), static_cast<off_t>(length));
    }
    {
      const std::scoped_lock guard(mutex_);
      own_parts_.push_back(offset);
    }
    // The kernel drops this lock when the process ends, however it ends, and a forked child does not inherit it.
    flock lock = lock_on(offset);
    return data_ != nullptr && status == 0 && fcntl(file_, F_SETLK, &lock) == 0;
  }

  bool is_abandoned(std::size_t offset) const override {
    flock lock = lock_on(offset);
    const std::scoped_lock guard(mutex_);
    return std::count(own_parts_.begin(), own_parts_.end(), offset) == 0 && fcntl(file_, F_GETLK, &lock) == 0 &&
           lock.l_type == F_UNLCK;
  }

  void seal() override {
    const std::scoped_lock guard(mutex_);
    if (file_ >= 0) {
      close(file_);
      file_ = -1;
    }
  }

private:
  using flock = struct flock;

  static flock lock_on(std::size_t offset) {
    flock lock{};
    lock.l_type = F_WRLCK;
    lock.l_start = static_cast<off_t>(offset);
    lock.l_len = 1;
    return lock;
  }

  segment_address address_;
  int file_;
  std::byte* data_ = nullptr;
  mutable std::mutex mutex_;
  std::vector<std::size_t> own_parts_; ///< A process cannot see its own locks.
};

/// A nameless segment is reached through its creator's entry in /proc, so no kill leaves a file behind. Ranks in
/// containers of their own cannot see that, and need a name, which lasts only while they attach to the empty file.
class posix_segments final : public segment_source {
public:
  std::shared_ptr<segment> create(std::size_t bytes, naming how) override {
    const std::scoped_lock guard(opened().mutex);
    if (how == naming::named) {
      std::uint64_t token = 0;
      return getentropy(&token, sizeof token) == 0 ? open_named({token | 1}, bytes, O_CREAT | O_EXCL) : nullptr;
    }
    const int file = open("/dev/shm", O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    struct stat facts {};
    fstat(file, &facts);
    return adopt({facts.st_ino, facts.st_dev, getpid(), file}, bytes, file);
  }

  std::shared_ptr<segment> attach(const segment_address& address, std::size_t bytes) override {
    const std::scoped_lock guard(opened().mutex);
    if (const auto found = opened().by_token.find(address.token); found != opened().by_token.end()) {
      if (auto known = found->second.lock()) {
        return known;
      }
    }
    if (address.process == 0) {
      return open_named(address, bytes, 0);
    }
    // In another PID namespace this is some other process's file, which must not even be opened.
    const std::string path = detail::text({"/proc/", address.process, "/fd/", address.file});
    struct stat facts {};
    const bool is_ours =
        stat(path.c_str(), &facts) == 0 && facts.st_ino == address.token && facts.st_dev == address.device;
    return is_ours ? adopt(address, bytes, open(path.c_str(), O_RDWR | O_CLOEXEC)) : nullptr;
  }

  void withdraw(const segment_address& address) noexcept override {
    if (address.process == 0) {
      shm_unlink(name_of(address).c_str());
    }
  }

private:
  /// Closing a file drops all of the process's locks on it, so ranks that are threads of one process open it once.
  struct open_segments {
    std::mutex mutex;
    std::map<std::uint64_t, std::weak_ptr<segment>> by_token;
  };
  static open_segments& opened() {
    static open_segments all;
    return all;
  }

  static std::string name_of(const segment_address& address) { return detail::text({"/allsync-", address.token}); }

  static std::shared_ptr<segment> adopt(const segment_address& address, std::size_t bytes, int file) {
    std::erase_if(opened().by_token, [](const auto& known) { return known.second.expired(); });
    auto made = file < 0 ? nullptr : std::make_shared<posix_segment>(address, bytes, file);
    opened().by_token[address.token] = made;
    return made;
  }

  static std::shared_ptr<segment> open_named(const segment_address& address, std::size_t bytes, int flags) {
    return adopt(address, bytes, shm_open(name_of(address).c_str(), O_RDWR | flags, S_IRUSR | S_IWUSR));
  }
};

} // namespace allsync::host
