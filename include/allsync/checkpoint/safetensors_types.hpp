#pragma once

#include <allsync/tensor/element.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace allsync::detail {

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

} // namespace allsync::detail
