#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/engine/nccl/link.hpp>
#include <allsync/engine/nccl/memory.hpp>
#include <allsync/engine/nccl/queue.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace allsync::nccl {

/// The memory that is registered with one communicator. Every rank has the same list of blocks.
class library_memory {
public:
  bool is_empty() const { return blocks_.empty(); }

  /// Which block holds `address`, and where; 0 for none. NCCL needs this to be equal on all ranks.
  std::uint64_t placement_of(const std::byte* address) const {
    for (std::size_t index = 0; index < blocks_.size(); ++index) {
      const auto offset =
          reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(blocks_[index].data);
      if (offset < blocks_[index].bytes) {
        return detail::mix(index + 1, offset << 16) | 1;
      }
    }
    return 0;
  }

  /// Collective. Registers `block` as a symmetric window where NCCL has those, and as a plain buffer otherwise.
  void add(link& connection, const queue& calls, const memory& block, std::size_t bytes) {
    connection.registered().push_back(block);
    registration& added = blocks_.emplace_back(registration{block.get(), bytes});
    // It succeeds without writing the handle where there are no windows.
    calls.check(ncclCommWindowRegister(calls.comm, added.data, bytes, &added.window, NCCL_WIN_COLL_SYMMETRIC),
                "ncclCommWindowRegister");
    if (added.window == nullptr) {
      calls.check(ncclCommRegister(calls.comm, added.data, bytes, &added.buffer), "ncclCommRegister");
    }
  }

  /// One byte for each block: whether this rank's program has dropped it.
  static std::string dropped_blocks(link& connection) {
    std::string dropped;
    for (const memory& block : connection.registered()) {
      dropped += block.use_count() == 1 ? 'y' : 'n';
    }
    return dropped;
  }

  /// Frees the blocks that all ranks have dropped. A destructor cannot: windows must go in one order on all ranks.
  void release(link& connection, const queue& calls, const std::vector<std::string>& dropped_by_rank) {
    for (std::size_t index = blocks_.size(); index-- > 0;) {
      if (std::any_of(dropped_by_rank.begin(), dropped_by_rank.end(),
                      [&](const auto& dropped) { return dropped[index] != 'y'; })) {
        continue;
      }
      check(cudaStreamSynchronize(calls.stream), "cudaStreamSynchronize");
      if (const registration& block = blocks_[index]; block.window != nullptr) {
        calls.check(ncclCommWindowDeregister(calls.comm, block.window), "ncclCommWindowDeregister");
      } else if (block.buffer != nullptr) {
        calls.check(ncclCommDeregister(calls.comm, block.buffer), "ncclCommDeregister");
      }
      blocks_.erase(blocks_.begin() + static_cast<std::ptrdiff_t>(index));
      connection.registered().erase(connection.registered().begin() + static_cast<std::ptrdiff_t>(index));
    }
  }

private:
  struct registration {
    std::byte* data;
    std::size_t bytes;
    ncclWindow_t window = nullptr;
    void* buffer = nullptr;
  };

  std::vector<registration> blocks_;
};

} // namespace allsync::nccl
