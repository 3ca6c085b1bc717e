#pragma once

#include <allsync/checkpoint/hdf5/types.hpp>
#include <allsync/checkpoint/utf8.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

// The values of attributes, and of datasets of strings.
namespace allsync::detail::h5 {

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

/// One string without its padding, or nothing if it holds other bytes than text, such as a pickle.
inline std::optional<std::string> string_of(const whole_value& value) {
  std::string held = is_text(value.type)
                         ? value.joined_text()
                         : std::string(reinterpret_cast<const char*>(value.bytes.data()), value.bytes.size());
  const H5T_str_t padding = is_text(value.type) ? H5T_STR_NULLTERM : H5Tget_strpad(value.type);
  held.resize(padding == H5T_STR_NULLTERM ? std::min(held.find('\0'), held.size())
                                          : held.find_last_not_of(padding == H5T_STR_SPACEPAD ? ' ' : '\0') + 1);
  return held.find('\0') == std::string::npos && is_utf8(held) ? std::optional(held) : std::nullopt;
}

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
  case H5T_STRING: return string_of(whole_value(in, attribute));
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
