#pragma once

#include <allsync/engine/host/segment.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>

namespace allsync::host {

inline constexpr std::size_t page_size = 4096;

/// Page-aligned memory that has not been touched, or null if there is too little.
inline std::shared_ptr<std::byte> try_allocate_pages(std::size_t bytes) {
  constexpr std::align_val_t alignment{page_size};
  return {static_cast<std::byte*>(::operator new(bytes, alignment, std::nothrow)),
          [](std::byte* memory) { ::operator delete(memory, std::align_val_t{page_size}); }};
}

inline std::shared_ptr<std::byte> allocate_pages(std::size_t bytes) {
  auto memory = try_allocate_pages(bytes);
  if (!memory) {
    throw std::bad_alloc();
  }
  return memory;
}

/// A segment for ranks that are threads of one process.
class heap_segment final : public segment {
public:
  heap_segment(std::uint64_t token, std::size_t bytes) : segment(token, bytes), memory_(try_allocate_pages(bytes)) {}

  std::byte* data() const override { return memory_.get(); }

  bool claim(std::size_t offset, std::size_t length) override {
    if (memory_) {
      std::memset(memory_.get() + offset, 0, length);
    }
    return memory_ != nullptr;
  }

private:
  std::shared_ptr<std::byte> memory_;
};

/// Zeroed.
[[gnu::cold]] inline std::shared_ptr<segment> make_heap_segment(std::size_t bytes) {
  auto memory = std::make_shared<heap_segment>(1, bytes);
  if (!memory->claim(0, bytes)) {
    throw std::bad_alloc();
  }
  return memory;
}

} // namespace allsync::host
