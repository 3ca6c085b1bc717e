#pragma once

#include <allsync/checkpoint/hdf5/structure.hpp>

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace allsync::detail::h5 {

/// The library writes the structure. Plain data goes straight to the file, and each thread gzips its own chunks.
class sink final : public tensor_sink {
public:
  sink(const fs::path& path, const checkpoint& plan, std::optional<int> compression)
      : draft_(path), tensors_(plan.tensors) {
    draft_.reserve(1 << 12); // the library copes worst with a disk that is full from the start
    session in(path, "write");
    try {
      structure made(in, draft_.path(), file_, plan, compression);
      draft_.contents().write(0, std::as_bytes(std::span(made.user_block)));
      routes_ = std::move(made.routes);
      std::uint64_t end = 1;
      for (std::size_t index = 0; index < routes_.size(); ++index) {
        end = std::max(end, routes_[index].offset ? *routes_[index].offset + tensors_[index].bytes : 0);
      }
      draft_.reserve(end);
    } catch (...) {
      abandon();
      throw;
    }
  }
  sink(const sink&) = delete;
  sink& operator=(const sink&) = delete;
  ~sink() override { abandon(); }

  std::size_t grain(std::size_t index) const override {
    return routes_[index].offset || !routes_[index].takes_data ? 0 : routes_[index].layout.band();
  }

  void write(std::size_t index, std::uint64_t offset, std::span<const std::byte> bytes) override {
    const structure::route& route = routes_[index];
    if (route.offset) {
      draft_.contents().write(*route.offset + offset, bytes);
    } else if (route.takes_data && !bytes.empty()) {
      for (const box& part : route.layout.boxes(offset, bytes.size())) {
        write_box(index, part, bytes.data());
      }
    }
  }

  void publish(durability how) override {
    {
      const session in(draft_.target(), "write");
      in.check(H5Fflush(file_, H5F_SCOPE_GLOBAL));
      dataset_ = {};
      in.check(H5Fclose(file_.release()));
    }
    draft_.publish(how);
  }

private:
  void write_box(std::size_t index, const box& part, const std::byte* range) {
    const chunking& layout = routes_[index].layout;
    const std::vector<point> corners = layout.own_chunks(part);
    for (const point& corner : corners) {
      const std::vector<std::byte> packed = layout.pack(part, corner, range);
      session in(draft_.target(), "write");
      turn_to(in, index);
      in.check(H5Dwrite_chunk(dataset_, H5P_DEFAULT, 0, corner.data(), packed.size(), packed.data()));
    }
    if (corners.empty()) {
      session in(draft_.target(), "write");
      turn_to(in, index);
      const auto [in_memory, in_file] = spaces_of(in, dataset_, part);
      const handle type = memory_type(in, in.own(H5Dget_type(dataset_)), tensors_[index].type);
      in.check(H5Dwrite(dataset_, type, in_memory, in_file, H5P_DEFAULT, range + part.offset));
    }
  }

  /// One dataset stays open, whose cache holds the chunk that is partly written.
  void turn_to(session& in, std::size_t index) {
    if (dataset_.is_open() && index != open_index_) {
      in.check(H5Dflush(dataset_)); // closing would hide an error
      dataset_ = {};
    }
    in.subject = tensors_[index].name;
    if (!dataset_.is_open()) {
      dataset_ = in.own(H5Dopen2(file_, in.subject.c_str(), H5P_DEFAULT));
      open_index_ = index;
    }
  }

  /// Closing writes, and on a full disk fails in a way that makes the library crash at exit. So it gets a file in
  /// memory to write to.
  void abandon() noexcept {
    const session quiet(draft_.target(), "write");
    void* descriptor = nullptr;
    if (file_.is_open() && H5Fget_vfd_handle(file_, H5P_DEFAULT, &descriptor) >= 0) {
      const int scrap = ::memfd_create("allsync", MFD_CLOEXEC);
      ::dup2(scrap, *static_cast<int*>(descriptor));
      ::close(scrap);
    }
    dataset_ = {};
    file_ = {};
  }

  draft draft_;
  std::vector<stored_tensor> tensors_;
  std::vector<structure::route> routes_;
  handle file_;
  handle dataset_;
  std::size_t open_index_ = 0;
};

inline std::unique_ptr<tensor_sink> create(const fs::path& path, const checkpoint& plan,
                                           std::optional<int> compression) {
  return std::make_unique<sink>(path, plan, compression);
}

} // namespace allsync::detail::h5
