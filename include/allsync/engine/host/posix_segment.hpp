#pragma once

#include <allsync/engine/host/segment.hpp>
#include <allsync/tensor/text.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace allsync::host {

/// A segment for ranks that are processes, in POSIX shared memory.
///
/// An MPI-3 window lies in the same place, but freeing one is collective and illegal after MPI_Finalize, and a lack of
/// space shows as SIGBUS or a hang. Here a destructor never waits, and `claim` reports the lack.
class posix_segment final : public segment {
public:
  /// Takes over `file`. `data()` is null if it cannot be mapped.
  posix_segment(std::uint64_t token, std::size_t bytes, int file) : segment(token, bytes), file_(file) {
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

  bool claim(std::size_t offset, std::size_t length) override {
    int status = EINTR;
    while (status == EINTR) {
      status = posix_fallocate(file_, static_cast<off_t>(offset), static_cast<off_t>(length));
    }
    // The kernel drops this lock when the process ends, however it ends.
    flock lock = lock_on(offset);
    return data_ != nullptr && status == 0 && fcntl(file_, F_OFD_SETLK, &lock) == 0;
  }

  bool is_abandoned(std::size_t offset) const override {
    flock lock = lock_on(offset);
    return fcntl(file_, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
  }

  void seal() override {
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

  int file_;
  std::byte* data_ = nullptr;
};

/// A segment has a name only while ranks attach, when it is still empty, so a killed job leaves no memory behind.
class posix_segments final : public segment_source {
public:
  std::shared_ptr<segment> create(std::size_t bytes) override {
    std::uint64_t token = 0;
    return getentropy(&token, sizeof token) == 0 ? open(token | 1, bytes, O_CREAT | O_EXCL) : nullptr;
  }

  std::shared_ptr<segment> attach(std::uint64_t token, std::size_t bytes) override { return open(token, bytes, 0); }
  void withdraw(std::uint64_t token) noexcept override { shm_unlink(name_of(token).c_str()); }

private:
  static std::string name_of(std::uint64_t token) { return detail::text({"/allsync-", token}); }

  static std::shared_ptr<segment> open(std::uint64_t token, std::size_t bytes, int flags) {
    const int file = shm_open(name_of(token).c_str(), O_RDWR | flags, S_IRUSR | S_IWUSR);
    return file < 0 ? nullptr : std::make_shared<posix_segment>(token, bytes, file);
  }
};

} // namespace allsync::host
