#pragma once

#include <allsync/checkpoint/draft.hpp>
#include <allsync/checkpoint/stored_tensor.hpp>
#include <allsync/engine/partition.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace allsync {

enum class file_format : std::uint8_t { safetensors, sharded_safetensors, hdf5, training_run };

constexpr std::string_view name_of(file_format format) {
  constexpr std::array names{"safetensors", "sharded safetensors", "HDF5", "training run"};
  return names[static_cast<std::size_t>(format)];
}

namespace detail {

/// Reads one checkpoint's data. Any thread may call `read`, unless it is serial.
class tensor_source {
public:
  virtual ~tensor_source() = default;
  /// `stored` gives the name and shape, which may be another checkpoint's if they are equal. `offset` is in bytes.
  virtual void read(const stored_tensor& stored, tensor_place place, std::uint64_t offset,
                    std::span<std::byte> out) const = 0;
  /// From now on it holds no file open between reads.
  virtual void let_go() = 0;
  virtual bool is_serial() const { return false; }
};

/// Writes the tensors that it was made for, in any order and from any thread. Nothing shows before `publish`.
class tensor_sink {
public:
  virtual ~tensor_sink() = default;
  virtual void write(std::size_t index, std::uint64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void publish(durability how) = 0;
  /// See `stored_tensor::grain`.
  virtual std::size_t grain(std::size_t /*index*/) const { return 0; }
};

/// Orders runs of digits by their value, so that "layer2" comes before "layer10".
inline bool comes_before(std::string_view a, std::string_view b) {
  const auto digits_at = [](std::string_view name, std::size_t at) {
    return std::min(name.find_first_not_of("0123456789", at), name.size()) - at;
  };
  std::size_t at = 0;
  for (; at < a.size() && at < b.size(); ++at) {
    if (a[at] != b[at]) {
      break;
    }
  }
  const std::size_t more_in_a = digits_at(a, at);
  const std::size_t more_in_b = digits_at(b, at);
  const bool is_in_number = (more_in_a > 0 && more_in_b > 0) || (at > 0 && a[at - 1] >= '0' && a[at - 1] <= '9');
  return is_in_number && more_in_a != more_in_b ? more_in_a < more_in_b : a.substr(at) < b.substr(at);
}

} // namespace detail

/// An open checkpoint, of any format: see `open_checkpoint`. Its data stays on disk until it is read.
struct checkpoint {
  std::filesystem::path path{};
  file_format format = file_format::safetensors;
  std::vector<stored_tensor> tensors{}; ///< By name, with numbers in numeric order.
  std::map<std::string, std::string> metadata{};
  std::vector<std::string> attributes{}; ///< Those of an HDF5 file that are not metadata, which only HDF5 can hold.
  std::string index_metadata{};          ///< That of a sharded checkpoint's index, as JSON.
  std::shared_ptr<detail::tensor_source> source{};

  /// Null if there is none.
  const stored_tensor* find(std::string_view name) const {
    const auto found = std::partition_point(tensors.begin(), tensors.end(), [&](const stored_tensor& stored) {
      return detail::comes_before(stored.name, name);
    });
    return found != tensors.end() && found->name == name ? &*found : nullptr;
  }

  const stored_tensor& at(std::string_view name) const {
    const stored_tensor* found = find(name);
    if (found == nullptr) {
      detail::fail_on(path, {"it has no tensor ", detail::quote(name)});
    }
    return *found;
  }

  /// Fills `out` with a tensor's bytes from `offset` on: row-major and little-endian.
  void read(const stored_tensor& stored, std::span<std::byte> out, std::uint64_t offset = 0) const {
    if (offset > stored.bytes || out.size() > stored.bytes - offset || offset % stored.unit != 0 ||
        out.size() % stored.unit != 0) {
      detail::fail_on(path, {out.size(), " bytes at ", offset, " are no part of tensor ", detail::quote(stored.name),
                             ", which is ", to_string(stored)});
    }
    if (!out.empty()) {
      source->read(stored, stored.place, offset, out);
    }
  }

  /// Orders `tensors` once they are listed.
  void settle() {
    std::vector<std::size_t> order(tensors.size());
    for (std::size_t index = 0; index < order.size(); ++index) {
      order[index] = index;
    }
    std::sort(order.begin(), order.end(),
              [&](std::size_t a, std::size_t b) { return detail::comes_before(tensors[a].name, tensors[b].name); });
    std::vector<stored_tensor> sorted;
    sorted.reserve(order.size());
    for (const std::size_t index : order) {
      if (!sorted.empty() && sorted.back().name == tensors[index].name) {
        detail::fail_on(path, {"it has the name ", detail::quote(sorted.back().name), " twice"});
      }
      sorted.push_back(std::move(tensors[index]));
    }
    tensors = std::move(sorted);
  }
};

namespace detail {

/// How many of a tensor's units to take at a time. Small blocks stay in the cache, but the HDF5 library has a high cost
/// for each read, and unpacks every chunk that one touches.
inline std::size_t block_units(const stored_tensor& stored) {
  constexpr std::size_t in_cache = std::size_t{1} << 14;
  constexpr std::size_t large = std::size_t{1} << 18;
  constexpr std::size_t most_bytes = std::size_t{16} << 20;
  const std::size_t most = std::max<std::size_t>(most_bytes / std::max<std::size_t>(stored.unit, 4), 1);
  return std::min(stored.grain > 0 ? round_up(large, stored.grain) : in_cache, most);
}

/// The names in `some` that `others` lacks.
inline std::vector<std::string> names_only_in(const checkpoint& some, const checkpoint& others) {
  std::vector<std::string> names;
  for (const stored_tensor& stored : some.tensors) {
    if (others.find(stored.name) == nullptr) {
      names.push_back(stored.name);
    }
  }
  return names;
}

/// `"a", "b", "c" and 5 more`
inline std::string list_some(std::span<const std::string> items, std::string (*show)(std::string_view) = quote) {
  constexpr std::size_t most_shown = 8;
  std::string out;
  for (std::size_t index = 0; index < std::min(items.size(), most_shown); ++index) {
    out += text({index == 0 ? "" : ", ", show(items[index])});
  }
  return items.size() > most_shown ? text({out, " and ", items.size() - most_shown, " more"}) : out;
}

} // namespace detail
} // namespace allsync
