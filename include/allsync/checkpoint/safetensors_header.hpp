#pragma once

#include <allsync/checkpoint/contents.hpp>
#include <allsync/checkpoint/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync::detail {

static_assert(std::endian::native == std::endian::little, "allsync: checkpoints need a little-endian machine.");

struct safetensors_type {
  std::string_view name;
  std::uint64_t bits;
  std::optional<dtype> type{};
};

inline constexpr std::array<safetensors_type, 22> safetensors_types{{{"F32", 32, dtype::float32},
                                                                     {"BF16", 16, dtype::bfloat16},
                                                                     {"F16", 16, dtype::float16},
                                                                     {"F64", 64, dtype::float64},
                                                                     {"BOOL", 8, dtype::boolean},
                                                                     {"C64", 64, dtype::complex64},
                                                                     {"I8", 8, dtype::int8},
                                                                     {"I16", 16, dtype::int16},
                                                                     {"I32", 32, dtype::int32},
                                                                     {"I64", 64, dtype::int64},
                                                                     {"U8", 8, dtype::uint8},
                                                                     {"U16", 16, dtype::uint16},
                                                                     {"U32", 32, dtype::uint32},
                                                                     {"U64", 64, dtype::uint64},
                                                                     {"F4", 4},
                                                                     {"F6_E2M3", 6},
                                                                     {"F6_E3M2", 6},
                                                                     {"F8_E4M3", 8},
                                                                     {"F8_E5M2", 8},
                                                                     {"F8_E8M0", 8},
                                                                     {"F8_E4M3FNUZ", 8},
                                                                     {"F8_E5M2FNUZ", 8}}};

/// The format's type that is `type`, or without one that has this name; null if there is none.
inline const safetensors_type* find_safetensors_type(std::optional<dtype> type, std::string_view name) {
  for (const safetensors_type& known : safetensors_types) {
    if (type ? known.type == type : known.name == name) {
      return &known;
    }
  }
  return nullptr;
}

/// Takes a header's JSON event by event, so that it stops at the first fault, sees repeated keys, and builds no tree.
class header_parser {
public:
  header_parser(const fs::path& path, checkpoint& into) : path_(path), into_(into) {}

  bool start_object(std::size_t /*size*/) { return enter(depth_ < 2); }
  bool start_array(std::size_t /*size*/) { return enter(depth_ == 2 && is_in({field::shape, field::offsets})); }
  bool end_array() { return (--depth_, true); }
  bool end_object() {
    if (--depth_ == 1 && !is_metadata_) {
      finish_tensor();
    }
    return true;
  }

  bool key(std::string& name) {
    if (depth_ == 1) {
      is_metadata_ = name == "__metadata__";
      require(!is_metadata_ || !std::exchange(has_metadata_, true), "is there twice");
      tensor_ = {.name = std::move(name)};
      offsets_.clear();
      seen_ = {};
      field_ = field::none;
    } else if (is_metadata_) {
      const auto [entry, is_new] = into_.metadata.try_emplace(std::move(name));
      require(is_new, "has a key twice");
      metadata_value_ = &entry->second;
    } else if (depth_ == 2) {
      field_ = name == "dtype"          ? field::type
               : name == "shape"        ? field::shape
               : name == "data_offsets" ? field::offsets
                                        : field::unknown;
      require(field_ == field::unknown || !std::exchange(seen_[static_cast<std::size_t>(field_)], true),
              "has a key twice");
    }
    return true;
  }

  bool string(std::string& value) {
    if (depth_ == 2 && is_metadata_) {
      *metadata_value_ = std::move(value);
    } else if (depth_ == 2 && field_ == field::type) {
      tensor_.foreign_type = std::move(value);
    } else {
      return other_value();
    }
    return true;
  }

  bool number_unsigned(std::uint64_t value) {
    if (depth_ != 3 || !is_in({field::shape, field::offsets})) {
      return other_value();
    }
    std::vector<std::int64_t>& list = field_ == field::shape ? tensor_.shape : offsets_;
    require(value <= std::numeric_limits<std::int64_t>::max(), "has a number that is too large");
    require(list.size() < max_stored_dimensions, "has more than 32 dimensions or offsets");
    list.push_back(static_cast<std::int64_t>(value));
    return true;
  }

  bool null() { return (depth_ == 1 && is_metadata_) || other_value(); }
  bool boolean(bool /*value*/) { return other_value(); }
  bool number_integer(std::int64_t /*value*/) { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*source*/) { return other_value(); }
  bool binary(json::binary_t& /*value*/) { return other_value(); }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const json::exception& problem) {
    fail_on(path_, {"its header is corrupt: ", cause_of(problem)});
  }

private:
  enum class field : std::uint8_t { type, shape, offsets, unknown, none };

  bool is_in(std::initializer_list<field> fields) const {
    return std::find(fields.begin(), fields.end(), field_) != fields.end();
  }

  void require(bool holds, std::string_view otherwise) const {
    if (!holds) {
      const std::string subject = depth_ == 0    ? "it"
                                  : is_metadata_ ? "__metadata__"
                                                 : text({"tensor ", quote(tensor_.name.substr(0, 200))});
      fail_on(path_, {"its header is corrupt: ", subject, " ", otherwise});
    }
  }

  /// Only a tensor's key that we do not know may have one, as the format's own reader skips those.
  bool other_value() const {
    require(field_ == field::unknown, depth_ == 0    ? "is not a JSON object"
                                      : is_metadata_ ? "must be an object of strings"
                                                     : "needs a dtype, and lists of whole numbers from 0 up as its "
                                                       "shape and data_offsets");
    return true;
  }

  bool enter(bool is_expected) {
    require(depth_ < 32, "is nested more than 32 deep");
    const bool goes_on = is_expected || other_value();
    ++depth_;
    return goes_on;
  }

  void finish_tensor() {
    require(seen_[0] && seen_[1] && offsets_.size() == 2, "needs a dtype, a shape and two data_offsets");
    const safetensors_type* known = find_safetensors_type(std::nullopt, tensor_.foreign_type);
    if (known == nullptr) {
      require(false, text({"has the unknown dtype ", quote(tensor_.foreign_type.substr(0, 40))}));
      return;
    }
    const std::optional<std::uint64_t> size = checked_size(tensor_.shape);
    require(size.has_value(), "has more than 2^48 elements");
    tensor_.bytes = *size * known->bits / 8;
    if (*size * known->bits % 8 != 0 || offsets_[1] - offsets_[0] != static_cast<std::int64_t>(tensor_.bytes)) {
      require(false, text({"is ", to_string(tensor_), ", which its data_offsets [", offsets_[0], ", ", offsets_[1],
                           "] do not fit"}));
    }
    if (known->type) {
      tensor_.type = known->type;
      tensor_.unit = size_of(*known->type);
      tensor_.foreign_type.clear();
    }
    tensor_.place.offset = static_cast<std::uint64_t>(offsets_[0]);
    into_.tensors.push_back(std::move(tensor_));
  }

  const fs::path& path_;
  checkpoint& into_;
  int depth_ = 0;
  bool is_metadata_ = false;
  bool has_metadata_ = false;
  std::string* metadata_value_ = nullptr;
  field field_ = field::none;
  std::array<bool, 3> seen_{};
  stored_tensor tensor_;
  std::vector<std::int64_t> offsets_;
};

/// The tensors must cover the data exactly, or the file could hide something, or give two names the same bytes.
inline void check_tiling(const checkpoint& listed, std::uint64_t data_bytes) {
  std::vector<const stored_tensor*> by_offset;
  for (const stored_tensor& stored : listed.tensors) {
    by_offset.push_back(&stored);
  }
  std::sort(by_offset.begin(), by_offset.end(), [](const stored_tensor* a, const stored_tensor* b) {
    return std::pair(a->place.offset, a->bytes) < std::pair(b->place.offset, b->bytes);
  });
  std::uint64_t end = 0;
  for (const stored_tensor* stored : by_offset) {
    if (stored->place.offset != end) {
      fail_on(listed.path, {"its header is corrupt: tensor ", quote(stored->name),
                            stored->place.offset < end ? " overlaps the one before it" : " follows a gap"});
    }
    end += stored->bytes;
  }
  if (end > data_bytes) {
    fail_on(listed.path, {"it is cut short: its tensors need ", end, " bytes, and it has ", data_bytes});
  }
  if (end < data_bytes) {
    fail_on(listed.path, {"it is corrupt: ", data_bytes - end, " bytes follow its last tensor"});
  }
}

/// Lists and checks a safetensors file. The result has no source yet, and its places count from the file's start.
inline checkpoint read_safetensors_header(const file& source) {
  checkpoint listed{.path = source.name()};
  const std::uint64_t size = source.size();
  std::uint64_t length = 0;
  if (size < sizeof length) {
    fail_on(listed.path, {size == 0 ? "it is empty" : "it is cut short: it ends within its first 8 bytes"});
  }
  source.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > max_json_bytes) {
    fail_on(listed.path, {"it is corrupt, or not safetensors: its header claims ", length, " bytes, and the limit is ",
                          max_json_bytes});
  }
  const std::uint64_t start = sizeof length + length;
  if (start > size) {
    fail_on(listed.path, {"it is cut short: its header claims ", length, " bytes, and the file has ", size});
  }
  const std::string header = source.read_text(sizeof length, length);
  if (header.find('\0') != std::string::npos) { // which the parser would take for the end
    fail_on(listed.path, {"its header is corrupt: it has a zero byte"});
  }
  header_parser parser(listed.path, listed);
  json::sax_parse(header, &parser);
  listed.settle();
  check_tiling(listed, size - start);
  for (stored_tensor& stored : listed.tensors) {
    stored.place.offset += start;
  }
  return listed;
}

/// The bytes that come before the data. Gives each tensor its offset in the file, aligned for its type.
inline std::string make_safetensors_header(const fs::path& path, std::vector<stored_tensor*> tensors,
                                           const std::map<std::string, std::string>& metadata) {
  std::sort(tensors.begin(), tensors.end(), [](const stored_tensor* a, const stored_tensor* b) {
    return a->unit != b->unit ? a->unit > b->unit : a < b;
  });
  std::string header = with_json(path, "a name or its metadata is not UTF-8", [&] {
    std::string entries = metadata.empty() ? "" : text({",\"__metadata__\":", json(metadata).dump()});
    std::uint64_t end = 0;
    for (stored_tensor* stored : tensors) {
      const safetensors_type* known = find_safetensors_type(stored->type, stored->foreign_type);
      if (known == nullptr || stored->name == "__metadata__") {
        fail_on(path, {"safetensors cannot hold tensor ", quote(stored->name), ", which is ", to_string(*stored)});
      }
      stored->place.offset = std::exchange(end, end + stored->bytes);
      entries += text({",", json(stored->name).dump(), ":{\"dtype\":\"", known->name, "\",\"shape\":",
                       json(stored->shape).dump(), ",\"data_offsets\":[", stored->place.offset, ",", end, "]}"});
    }
    return text({"{", std::string_view(entries).substr(entries.empty() ? 0 : 1), "}"});
  });
  const std::uint64_t length = (header.size() + 7) / 8 * 8;
  if (length > max_json_bytes) {
    fail_on(path, {"its header would have ", length, " bytes, and the limit is ", max_json_bytes});
  }
  header.resize(length, ' ');
  header.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  for (stored_tensor* stored : tensors) {
    stored->place.offset += header.size();
  }
  return header;
}

} // namespace allsync::detail
