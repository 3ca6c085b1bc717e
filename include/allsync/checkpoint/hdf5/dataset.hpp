#pragma once

#include <allsync/checkpoint/hdf5/chunks.hpp>
#include <allsync/checkpoint/hdf5/tree.hpp>
#include <allsync/checkpoint/hdf5/values.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

// How one open dataset is stored.
namespace allsync::detail::h5 {

/// Whether a dataset's elements are stored just as they lie in memory.
inline bool is_native(const session& in, hid_t dataset, std::optional<dtype> type) {
  const handle stored = in.own(H5Dget_type(dataset));
  return type && H5Tequal(stored, memory_type(in, stored, type)) > 0;
}

/// Where such elements lie in one block of the file, so that the library is not needed for them.
inline std::optional<std::uint64_t> plain_offset(const session& in, hid_t dataset, const stored_tensor& stored) {
  const bool is_plain = H5Pget_layout(creation_properties(in, dataset)) == H5D_CONTIGUOUS && stored.bytes > 0 &&
                        H5Dget_storage_size(dataset) == stored.bytes && is_native(in, dataset, stored.type);
  return is_plain ? std::optional<std::uint64_t>(H5Dget_offset(dataset)) : std::nullopt;
}

inline chunking chunking_of(const session& in, hid_t dataset, std::span<const std::int64_t> shape,
                            std::optional<dtype> type) {
  return {creation_properties(in, dataset), shape, H5Tget_size(in.own(H5Dget_type(dataset))),
          is_native(in, dataset, type)};
}

/// Whether the library skips the parts of a dataset that were never written, for want of a value to fill them with.
inline bool skips_gaps(const session& in, hid_t properties) {
  H5D_fill_time_t time{};
  H5D_fill_value_t value{};
  in.check(H5Pget_fill_time(properties, &time));
  in.check(H5Pfill_value_defined(properties, &value));
  return time == H5D_FILL_TIME_NEVER || value == H5D_FILL_VALUE_UNDEFINED;
}

/// Keras marks it so.
inline bool is_opaque_bfloat16(const session& in, hid_t dataset, hid_t type) {
  return H5Tget_class(type) == H5T_OPAQUE && H5Tget_size(type) == 2 && H5Aexists(dataset, "dtype") > 0 &&
         text_of(in, in.own(H5Aopen(dataset, "dtype", H5P_DEFAULT))) == "bfloat16";
}

/// A box as the library takes it: the space in memory, and that in the file.
inline std::pair<handle, handle> spaces_of(const session& in, hid_t dataset, const box& part) {
  handle in_file = in.own(H5Dget_space(dataset));
  if (!part.start.empty()) {
    in.check(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, part.start.data(), nullptr, part.count.data(), nullptr));
  }
  return {in.own(H5Screate_simple(static_cast<int>(part.count.size()), part.count.data(), nullptr)),
          std::move(in_file)};
}

/// A chunk as the file has it. Empty if it was never written, or skipped a filter.
inline std::vector<std::byte> read_packed(const session& in, hid_t dataset, const point& corner,
                                          std::size_t most_bytes) {
  hsize_t size = 0;
  std::uint32_t skipped = 0;
  if (H5Dget_chunk_storage_size(dataset, corner.data(), &size) < 0 || size == 0 || size > most_bytes) {
    return {};
  }
  std::vector<std::byte> packed(size);
#if H5_VERSION_GE(2, 0, 0)
  std::size_t room = packed.size();
  in.check(H5Dread_chunk2(dataset, H5P_DEFAULT, corner.data(), &skipped, packed.data(), &room));
#else
  in.check(H5Dread_chunk(dataset, H5P_DEFAULT, corner.data(), &skipped, packed.data()));
#endif
  return skipped == 0 ? packed : std::vector<std::byte>();
}

} // namespace allsync::detail::h5
