#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace allsync {

/// An element type, at run time.
enum class dtype : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128
};

constexpr std::string_view name_of(dtype type) {
  constexpr std::array names{"bool",   "int8",    "int16",    "int32",   "int64",   "uint8",     "uint16",    "uint32",
                             "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  return names[static_cast<std::size_t>(type)];
}

} // namespace allsync
