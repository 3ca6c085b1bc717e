#pragma once

#include <allsync/tensor/element.hpp>
#include <allsync/tensor/error.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

namespace allsync {

/// A number or a string. An integer is unsigned only if it is too large to be signed.
using probe_value = std::variant<std::int64_t, std::uint64_t, double, std::string>;

/// How often each value was seen.
using probe_counts = std::map<probe_value, std::uint64_t>;

template <class T>
concept probe_number = std::integral<T> || real_element<canonical_t<T>>;

template <class T>
concept probe_string = std::convertible_to<const T&, std::string_view>;

template <class T>
concept probe_scalar = probe_number<T> || probe_string<T>;

namespace detail {

template <probe_scalar T>
probe_value value_from(const T& value) {
  if constexpr (probe_string<T>) {
    return std::string(std::string_view(value));
  } else if constexpr (half_element<canonical_t<T>>) {
    return double{static_cast<float>(bit_cast<canonical_t<T>>(value))};
  } else if constexpr (std::floating_point<T>) {
    return static_cast<double>(value);
  } else if (const auto whole = static_cast<std::int64_t>(value);
             std::is_signed_v<T> || whole >= 0) { // NOLINT(bugprone-signed-char-misuse)
    return whole;
  } else {
    return static_cast<std::uint64_t>(value);
  }
}

/// Appends plain values, strings and probes' values to a message. Counts are saved in this form, so it cannot change.
struct packer {
  std::string bytes;

  template <class Plain>
    requires std::is_trivially_copyable_v<Plain>
  void put(const Plain& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void put(const std::string& value) {
    put(std::uint64_t{value.size()});
    bytes += value;
  }
  void put(const probe_value& value) {
    put(static_cast<std::uint8_t>(value.index()));
    std::visit([this](const auto& held) { put(held); }, value);
  }
};

/// Takes them back, in the same order.
class unpacker {
public:
  explicit unpacker(std::string_view bytes) : rest_(bytes) {}

  bool is_done() const { return rest_.empty(); }

  template <class Plain>
  Plain take() {
    Plain value{};
    std::memcpy(static_cast<void*>(&value), take_bytes(sizeof value).data(), sizeof value);
    return value;
  }
  std::string_view take_text() { return take_bytes(take<std::uint64_t>()); }
  probe_value take_value() {
    switch (take<std::uint8_t>()) {
    case 0: return take<std::int64_t>();
    case 1: return take<std::uint64_t>();
    case 2: return take<double>();
    default: return std::string(take_text());
    }
  }

private:
  std::string_view take_bytes(std::uint64_t size) {
    if (size > rest_.size()) {
      throw error("allsync: these bytes are not what probes.saved_counts() gave, or they are cut short");
    }
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
};

} // namespace detail
} // namespace allsync
