#pragma once

#include <allsync/checkpoint/file.hpp>

#include <hdf5.h>

#include <mutex>
#include <string>
#include <string_view>
#include <utility>

namespace allsync::detail::h5 {

/// Most builds of the library are not thread-safe, and ranks may be threads.
inline std::recursive_mutex library_mutex;

/// Any of the library's objects.
class handle {
public:
  handle() = default;
  explicit handle(hid_t id) : id_(id) {}
  handle(const handle&) = delete;
  handle(handle&& other) noexcept : id_(other.release()) {}
  handle& operator=(const handle&) = delete;
  handle& operator=(handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~handle() {
    if (is_open()) {
      const std::scoped_lock lock(library_mutex);
      H5Idec_ref(id_);
    }
  }

  operator hid_t() const { return id_; }
  bool is_open() const { return id_ >= 0; }
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

private:
  hid_t id_ = H5I_INVALID_HID;
};

/// While it lives, this thread has the library, whose errors become ours instead of being printed.
class session {
public:
  std::string subject{}; ///< What is being worked on, for errors.

  session(const fs::path& path, const char* action) : path_(path), action_(action) {
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  session(const session&) = delete;
  session& operator=(const session&) = delete;
  ~session() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }

  template <class Result>
  Result check(Result result) const {
    if (result < 0) {
      fail(cause());
    }
    return result;
  }
  handle own(hid_t id) const { return handle(check(id)); }

  [[noreturn]] void fail(std::string_view why) const {
    fail_on(path_, {"cannot ", action_, " ", subject.empty() ? "it" : quote(subject), ": ", why});
  }

private:
  /// The innermost message, or just the system's where it quotes one.
  static std::string cause() {
    std::string found;
    const auto keep_first = [](unsigned depth, const H5E_error2_t* entry, void* out) -> herr_t {
      if (depth == 0 && entry->desc != nullptr) {
        *static_cast<std::string*>(out) = entry->desc;
      }
      return 0;
    };
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &found);
    constexpr std::string_view lead = "error message = '";
    if (const std::size_t at = found.find(lead); at != std::string::npos) {
      found = found.substr(at + lead.size(), found.find('\'', at + lead.size()) - at - lead.size());
    }
    if (found.starts_with("bad version number")) {
      found += text({"; HDF5 ", H5_VERS_MAJOR, ".", H5_VERS_MINOR,
                     " may be too old for it, so write it without libver=\"latest\""});
    }
    return printable(found.starts_with("truncated file") ? "it is cut short (" + found + ")" : found);
  }

  std::scoped_lock<std::recursive_mutex> lock_{library_mutex};
  fs::path path_;
  const char* action_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

} // namespace allsync::detail::h5
