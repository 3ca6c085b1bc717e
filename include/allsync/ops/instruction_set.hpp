#pragma once

#include <cstddef>
#include <cstdint>

/// Compiles a function for the wide instruction set, whatever the program's flags. FMA is left out on purpose:
/// contraction would make the bits depend on the processor.
#ifdef __x86_64__
#define ALLSYNC_WIDE_TARGET __attribute__((target("avx2,f16c")))
#else
#define ALLSYNC_WIDE_TARGET
#endif

/// Unrolls the loop that follows, which -O2 alone does not. nvcc lacks this pragma.
#ifdef __CUDACC__
#define ALLSYNC_UNROLL
#else
#define ALLSYNC_UNROLL _Pragma("GCC unroll 8")
#endif

namespace allsync::detail {

inline constexpr std::size_t cache_line = 64;
inline constexpr std::size_t narrow_register = 16;
inline constexpr std::size_t wide_register = 32;

/// Whether functions marked `ALLSYNC_WIDE_TARGET` can run here. Every processor with AVX2 has F16C.
inline bool has_wide_registers() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2");
#else
  return false;
#endif
}

/// The processors whose caches need particular care.
enum class processor : std::uint8_t { other, amd_before_zen4, amd_from_zen4 };

inline processor this_processor() {
#ifdef __x86_64__
  if (__builtin_cpu_is("amd")) {
    return __builtin_cpu_supports("avx512f") ? processor::amd_from_zen4 : processor::amd_before_zen4;
  }
#endif
  return processor::other;
}

/// How much of a pass over `length` to `fetch_ahead`. Zen 3 gains up to a tenth by it, and Zen 4 loses as much.
inline std::size_t length_to_fetch(std::size_t length) {
  return this_processor() == processor::amd_from_zen4 ? 0 : length;
}

/// Asks for the line that a pass over `bytes` of `data` will need soon after `offset`. What lies past the end may be a
/// peer's slice, and is left in its cache.
[[gnu::always_inline]] inline void fetch_ahead(const std::byte* data, std::size_t offset, std::size_t bytes) {
  constexpr std::size_t distance = 1024;
  if (offset + distance < bytes) {
    __builtin_prefetch(data + offset + distance);
  }
}

/// Tells the processor that this is a spin loop.
inline void relax() {
#if defined(__x86_64__)
  asm volatile("pause");
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

} // namespace allsync::detail
