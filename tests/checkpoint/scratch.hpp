#pragma once

#include "../support/world.hpp"

#include <allsync/checkpoint.hpp>

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace test {

namespace fs = std::filesystem;

/// An empty folder that is removed afterwards.
class scratch {
public:
  scratch() { fs::create_directory(path_); }
  scratch(const scratch&) = delete;
  scratch& operator=(const scratch&) = delete;
  ~scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }
  fs::path operator/(const std::string& name) const { return path_ / name; }

private:
  fs::path path_ = fs::temp_directory_path() / ("allsync-test-" + as::detail::random_token());
};

/// Runs `body` with one such folder for all ranks.
inline void in_a_folder(const world_type& world, const std::function<void(const fs::path&)>& body) {
  std::optional<scratch> own;
  body(as::detail::from_first_rank(world.control(), {"test"}, [&] { return own.emplace().path().native(); }));
  as::barrier(world);
}

inline void on_first_rank(const world_type& world, const std::function<void()>& body) {
  as::barrier(world);
  world.control().fail_together({"test"}, [&] {
    if (world.rank() == 0) {
      body();
    }
  });
}

inline std::size_t entries_in(const fs::path& folder) {
  return static_cast<std::size_t>(std::distance(fs::directory_iterator(folder), fs::directory_iterator()));
}

inline std::string contents_of(const fs::path& path) { return as::detail::read_whole(path, 1 << 30); }

inline fs::path write_text(const fs::path& path, const std::string& contents) {
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

struct named_tensor {
  as::stored_tensor stored;
  std::string bytes;

  template <class T>
  named_tensor(const std::string& name, const std::vector<T>& values, const std::vector<std::int64_t>& shape = {-1})
      : stored(as::stored_tensor::of(name, as::dtype_of<T>,
                                     shape == std::vector<std::int64_t>{-1} ? std::vector{std::ssize(values)} : shape)),
        bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)) {}
};

inline fs::path write_file(const fs::path& path, const std::vector<named_tensor>& tensors,
                           const std::map<std::string, std::string>& metadata = {}) {
  std::vector<as::stored_tensor> listed;
  for (const named_tensor& one : tensors) {
    listed.push_back(one.stored);
  }
  as::detail::safetensors_sink sink({&path, 1}, listed, metadata);
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    sink.write(index, 0, std::as_bytes(std::span(tensors[index].bytes)));
  }
  sink.publish(as::detail::durability::cached);
  return path;
}

template <class T>
std::vector<T> read_file(const fs::path& path, const std::string& name, const std::string& task = "") {
  const as::checkpoint opened = as::open_checkpoint(path, task);
  const as::stored_tensor& stored = opened.at(name);
  CHECK(stored.type == as::dtype_of<T>);
  std::vector<T> out(stored.bytes / sizeof(T));
  opened.read(stored, std::as_writable_bytes(std::span(out)));
  return out;
}

inline void check_fails(const std::function<void()>& action, std::initializer_list<std::string_view> phrases) {
  check_throws<as::error>(action, phrases);
}

} // namespace test
