#pragma once

#include <allsync/engine/host/transport.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace allsync::host {

/// Stamps each message with its call, and checks the stamps that arrive. A call that was compared in advance makes no
/// round trip to compare it again, and still cannot be mixed up with another.
class courier {
public:
  /// The room that a payload needs before it.
  static constexpr std::size_t stamp_bytes = 16;

  courier(transport& messages, detail::lookout& watch) : messages_(&messages), watch_(&watch) {}

  std::byte* buffer() const { return messages_->buffer(); }
  bool needs_exact_sizes() const { return messages_->needs_exact_sizes(); }

  // These list the messages of the next exchange on a lane. Empty ones are left out.
  void send(int lane, int peer, std::byte* payload, std::size_t bytes) { add(lanes_[lane].sent, peer, payload, bytes); }
  void receive(int lane, int peer, std::byte* payload, std::size_t bytes) {
    add(lanes_[lane].received, peer, payload, bytes);
  }

  void start(int lane, std::uint64_t stamp) {
    exchange& listed = lanes_[lane];
    listed.stamp = stamp;
    for (const transport::message& sent : listed.sent) {
      std::memcpy(sent.bytes.data(), &stamp, sizeof stamp);
    }
    messages_->start(lane, listed.sent, listed.received, *watch_);
  }

  void finish(int lane) {
    exchange& listed = lanes_[lane];
    messages_->finish(lane, *watch_);
    for (const transport::message& received : listed.received) {
      if (std::memcmp(received.bytes.data(), &listed.stamp, sizeof listed.stamp) != 0) {
        throw detail::wait_failure{detail::wait_failure::cause::out_of_step, {received.peer}};
      }
    }
    listed.sent.clear();
    listed.received.clear();
  }

private:
  struct exchange {
    std::vector<transport::message> sent;
    std::vector<transport::message> received;
    std::uint64_t stamp = 0;
  };

  static void add(std::vector<transport::message>& list, int peer, std::byte* payload, std::size_t bytes) {
    if (bytes > 0) {
      list.push_back({peer, {payload - stamp_bytes, stamp_bytes + bytes}});
    }
  }

  transport* messages_;
  detail::lookout* watch_;
  std::array<exchange, transport::lanes> lanes_;
};

} // namespace allsync::host
