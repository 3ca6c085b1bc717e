#pragma once

#include <allsync/checkpoint/contents.hpp>

#include <memory>
#include <optional>

namespace allsync::detail {

/// Including <allsync/hdf5.hpp> anywhere in a program fills this in, so that only such programs need the library.
struct hdf5_format {
  checkpoint (*open)(const fs::path& path) = nullptr;
  std::unique_ptr<tensor_sink> (*create)(const fs::path& path, const checkpoint& plan,
                                         std::optional<int> compression) = nullptr;
};

inline hdf5_format hdf5_hook;

inline const hdf5_format& hdf5_for(const fs::path& path) {
  if (hdf5_hook.open == nullptr) {
    fail_on(path, {"for HDF5, include <allsync/hdf5.hpp> and link allsync::hdf5"});
  }
  return hdf5_hook;
}

} // namespace allsync::detail
