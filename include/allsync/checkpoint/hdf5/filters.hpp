#pragma once

#include <allsync/checkpoint/hdf5/session.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <vector>

namespace allsync::detail::h5 {

struct filter {
  H5Z_filter_t id = H5Z_FILTER_NONE;
  unsigned first_setting = 0;
  std::string name{};
};

/// Those of a dataset's creation properties, in the order in which they pack.
inline std::vector<filter> filters_of(hid_t properties) {
  std::vector<filter> filters;
  for (int index = 0; index < H5Pget_nfilters(properties); ++index) {
    filter& found = filters.emplace_back();
    std::size_t settings = 1;
    std::array<char, 64> name{};
    found.id = H5Pget_filter2(properties, static_cast<unsigned>(index), nullptr, &settings, &found.first_setting,
                              name.size() - 1, name.data(), nullptr);
    found.name = name.data();
  }
  return filters;
}

inline void require_filters(const session& in, hid_t properties) {
  for (const filter& needed : filters_of(properties)) {
    if (H5Zfilter_avail(needed.id) <= 0) {
      in.fail(text({"it is compressed with ", quote(needed.name), " (filter ", needed.id,
                    "), which needs a plugin on HDF5_PLUGIN_PATH; or save it with compression=\"gzip\""}));
    }
  }
}

/// Whether its filters are known to give back what they were given. Scale-offset, ZFP and SZ, for three, round.
inline bool is_lossless(hid_t properties) {
  constexpr std::array built_in{H5Z_FILTER_DEFLATE, H5Z_FILTER_SHUFFLE, H5Z_FILTER_FLETCHER32, H5Z_FILTER_SZIP,
                                H5Z_FILTER_NBIT};
  constexpr std::array plugins{307, 32000, 32001, 32004, 32008, 32015}; // bzip2, LZF, Blosc, LZ4, bitshuffle, zstd
  const std::vector<filter> filters = filters_of(properties);
  return std::all_of(filters.begin(), filters.end(), [&](const filter& used) {
    return std::count(built_in.begin(), built_in.end(), used.id) > 0 ||
           std::count(plugins.begin(), plugins.end(), used.id) > 0;
  });
}

} // namespace allsync::detail::h5
