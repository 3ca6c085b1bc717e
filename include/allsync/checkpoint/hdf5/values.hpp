#pragma once

#include <allsync/checkpoint/hdf5/types.hpp>
#include <allsync/checkpoint/stored_tensor.hpp>
#include <allsync/engine/partition.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <vector>

// Reads and writes the values of datasets and attributes.
namespace allsync::detail::h5 {

/// Calls `transfer(memory_space, file_space, offset)` for each of the few boxes that make up the elements in `range`,
/// where `offset` counts the elements before that box.
template <class Transfer>
void for_each_box(const session& in, hid_t dataset, std::span<const std::int64_t> shape, index_range range,
                  Transfer transfer) {
  const handle space = in.own(H5Dget_space(dataset));
  if (shape.empty()) {
    return transfer(space, space, std::size_t{0});
  }
  for (std::size_t done = 0; done < range.count;) {
    std::vector<hsize_t> start(shape.size());
    std::vector<hsize_t> count(shape.size(), 1);
    std::size_t rest = range.first + done;
    std::size_t size = 1;
    bool grows = true; // as long as the box is whole in all later dimensions
    for (std::size_t dimension = shape.size(); dimension-- > 0;) {
      const auto extent = static_cast<std::size_t>(shape[dimension]);
      start[dimension] = rest % extent;
      rest /= extent;
      if (grows && size <= range.count - done) {
        count[dimension] = std::min<hsize_t>(extent - start[dimension], (range.count - done) / size);
        size *= count[dimension];
      }
      grows = grows && count[dimension] == extent;
    }
    in.check(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
    transfer(in.own(H5Screate_simple(static_cast<int>(count.size()), count.data(), nullptr)), space, done);
    done += size;
  }
}

/// All of a small dataset or of an attribute, in its own type, with whatever memory the library gave its strings.
class whole_value {
public:
  static constexpr std::size_t most_bytes = std::size_t{64} << 20;

  handle type;
  handle space;
  std::vector<std::byte> bytes;

  whole_value(const session& in, hid_t object) {
    const bool is_attribute = H5Iget_type(object) == H5I_ATTR;
    type = in.own(H5Tcopy(in.own(is_attribute ? H5Aget_type(object) : H5Dget_type(object))));
    space = in.own(is_attribute ? H5Aget_space(object) : H5Dget_space(object));
    const auto count = static_cast<std::size_t>(in.check(H5Sget_simple_extent_npoints(space)));
    if (count > most_bytes / std::max<std::size_t>(H5Tget_size(type), 1)) {
      in.fail("an attribute or a dataset of strings may have at most 64 MiB");
    }
    bytes.resize(count * H5Tget_size(type));
    if (count > 0) {
      in.check(is_attribute ? H5Aread(object, type, bytes.data())
                            : H5Dread(object, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes.data()));
    }
  }
  whole_value(const whole_value&) = delete;
  whole_value& operator=(const whole_value&) = delete;
  ~whole_value() {
    if (!bytes.empty()) {
#if H5_VERSION_GE(1, 12, 0)
      H5Treclaim(type, space, H5P_DEFAULT, bytes.data());
#else
      H5Dvlen_reclaim(type, space, H5P_DEFAULT, bytes.data());
#endif
    }
  }

  /// Its strings of variable length, each with a zero after it.
  std::string joined_text() const {
    std::string out;
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(char*)) {
      const char* piece = nullptr;
      std::memcpy(static_cast<void*>(&piece), &bytes[at], sizeof(char*));
      out.append(piece != nullptr ? piece : "").push_back('\0');
    }
    return out;
  }
};

/// An attribute that is one string or number, as text.
inline std::optional<std::string> text_of(const session& in, hid_t attribute) {
  if (H5Sget_simple_extent_type(in.own(H5Aget_space(attribute))) != H5S_SCALAR) {
    return std::nullopt;
  }
  const handle type = in.own(H5Aget_type(attribute));
  const auto number = [&](auto value, hid_t as) {
    in.check(H5Aread(attribute, as, &value));
    std::array<char, 32> digits{};
    return std::string(digits.data(), std::to_chars(digits.data(), &digits.back(), value).ptr);
  };
  switch (H5Tget_class(type)) {
  case H5T_INTEGER:
    return H5Tget_sign(type) == H5T_SGN_NONE ? number(std::uint64_t{}, H5T_NATIVE_UINT64)
                                             : number(std::int64_t{}, H5T_NATIVE_INT64);
  case H5T_FLOAT: return number(0.0, H5T_NATIVE_DOUBLE);
  case H5T_STRING: {
    const whole_value value(in, attribute);
    const std::string padded = is_text(type)
                                   ? value.joined_text()
                                   : std::string(reinterpret_cast<const char*>(value.bytes.data()), value.bytes.size());
    return padded.substr(0, padded.find('\0'));
  }
  default: return std::nullopt;
  }
}

inline void write_text_attribute(const session& in, hid_t object, const std::string& name, const std::string& value) {
  if (name.empty() || (name + value).find('\0') != std::string::npos) {
    in.fail(text({"HDF5 cannot hold the metadata ", quote(name), ", whose name is empty or which has a zero byte"}));
  }
  const handle type = in.own(H5Tcopy(H5T_C_S1));
  in.check(H5Tset_size(type, H5T_VARIABLE));
  in.check(H5Tset_cset(type, H5T_CSET_UTF8));
  const char* const pointer = value.c_str();
  in.check(
      H5Awrite(in.own(H5Acreate2(object, name.c_str(), type, in.own(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT)),
               type, static_cast<const void*>(&pointer)));
}

} // namespace allsync::detail::h5
