#pragma once

#include <allsync/probe/value.hpp>
#include <allsync/tensor/error.hpp>

#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

namespace allsync::detail {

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

using count_table = std::map<std::string, probe_counts>;

inline void pack_counts(packer& out, const count_table& table) {
  for (const auto& [name, counts] : table) {
    out.put(name);
    out.put(std::uint64_t{counts.size()});
    for (const auto& [value, count] : counts) {
      out.put(value);
      out.put(count);
    }
  }
}

/// Adds to `counts_of(name)`, until the message ends.
template <class CountsOf>
void unpack_counts(unpacker& in, CountsOf counts_of) {
  while (!in.is_done()) {
    probe_counts& counts = counts_of(in.take_text());
    for (auto left = in.take<std::uint64_t>(); left > 0; --left) {
      std::uint64_t& count = counts[in.take_value()];
      count += in.take<std::uint64_t>();
    }
  }
}

} // namespace allsync::detail
