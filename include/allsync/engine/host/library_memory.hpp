#pragma once

#include <allsync/engine/host/segment.hpp>
#include <allsync/engine/host/sequence.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace allsync::host {

/// Where a tensor lies in shared memory, in terms that mean the same to every rank.
struct placement {
  std::uint64_t token = 0; ///< Of the segment; 0 for ordinary memory.
  std::uint64_t offset = 0;
};

/// The segments that `allocate` gave to one rank. Tensors are found by address, so a span or a view of such memory is
/// as fast as the array that owns it.
class library_memory : public std::enable_shared_from_this<library_memory> {
public:
  /// The part of `whole` that starts at `offset`. The segment is known here for as long as that part is held.
  std::shared_ptr<std::byte> adopt(std::shared_ptr<segment> whole, std::size_t offset) {
    std::byte* part = whole->data() + offset;
    {
      const std::scoped_lock lock(mutex_);
      segments_.emplace(whole->data(), whole.get());
    }
    return {part, [self = shared_from_this(), whole = std::move(whole)](std::byte* /*part*/) mutable {
              const std::scoped_lock lock(self->mutex_);
              self->segments_.erase(whole->data());
              whole.reset();
            }};
  }

  placement find(const sequence& data) const {
    const std::byte* first = data.contiguous_data();
    const std::scoped_lock lock(mutex_);
    const auto below = segments_.lower_bound(first);
    if (below == segments_.end()) {
      return {};
    }
    const auto offset = reinterpret_cast<std::uintptr_t>(first) - reinterpret_cast<std::uintptr_t>(below->first);
    return offset + data.bytes() <= below->second->bytes() ? placement{below->second->token(), offset} : placement{};
  }

private:
  mutable std::mutex mutex_; // an array may be dropped on any thread
  std::map<const std::byte*, const segment*, std::greater<>> segments_;
};

} // namespace allsync::host
