#pragma once

#include <allsync/checkpoint/contents.hpp>
#include <allsync/checkpoint/json.hpp>
#include <allsync/checkpoint/safetensors_types.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync::detail {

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

} // namespace allsync::detail
