#pragma once

#include <cstdint>
#include <string_view>

namespace allsync::detail {

/// Folds `value` into a 64-bit digest. Each step is a bijection, so inputs that differ in one value never collide.
constexpr std::uint64_t mix(std::uint64_t digest, std::uint64_t value) {
  const std::uint64_t product = (digest ^ value) * 0x9e3779b97f4a7c15U;
  return product ^ (product >> 29);
}

constexpr std::uint64_t digest_of(std::string_view bytes) {
  std::uint64_t digest = bytes.size();
  for (const char byte : bytes) {
    digest = mix(digest, static_cast<unsigned char>(byte));
  }
  return digest;
}

/// A name with its digest, so that ranks compare names without hashing them at each call.
struct label {
  std::string_view text;
  std::uint64_t digest = 0;

  constexpr label() = default;
  consteval label(const char* literal) : text(literal), digest(digest_of(text)) {}
  constexpr explicit label(std::string_view name) : text(name), digest(digest_of(name)) {}
  constexpr label(std::string_view name, std::uint64_t identity) : text(name), digest(identity) {}
};

} // namespace allsync::detail
