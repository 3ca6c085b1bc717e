#pragma once

#include <allsync/engine/host/heap_segment.hpp>
#include <allsync/engine/host/segment.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

namespace allsync::threads {

/// Hands plain memory from the thread that creates it to those that attach.
class segments final : public host::segment_source {
public:
  std::shared_ptr<host::segment> create(std::size_t bytes, host::naming /*how*/) override {
    const std::scoped_lock lock(mutex_);
    ++last_token_;
    return offered_[last_token_] = std::make_shared<host::heap_segment>(last_token_, bytes);
  }

  std::shared_ptr<host::segment> attach(const host::segment_address& address, std::size_t /*bytes*/) override {
    const std::scoped_lock lock(mutex_);
    const auto found = offered_.find(address.token);
    return found == offered_.end() ? nullptr : found->second;
  }

  void withdraw(const host::segment_address& address) noexcept override {
    const std::scoped_lock lock(mutex_);
    offered_.erase(address.token);
  }

private:
  std::mutex mutex_;
  std::uint64_t last_token_ = 0;
  std::map<std::uint64_t, std::shared_ptr<host::segment>> offered_;
};

} // namespace allsync::threads
