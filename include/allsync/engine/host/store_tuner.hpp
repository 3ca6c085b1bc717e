#pragma once

#include <allsync/engine/host/sequence.hpp>
#include <allsync/ops/copy.hpp>

#include <chrono>
#include <cstddef>

namespace allsync::host {

/// Chooses how the root of a broadcast, or a rank in a gather, stores its chunks. Receivers that share the root's
/// last-level cache are served fastest through it. For others, taking each line back from the receiver costs three
/// times as much as streaming through memory. Virtual machines hide which is the case, and change it, so the root times
/// both now and then. The choice changes no bit, and the receivers need not know it.
class store_tuner {
public:
  /// Copies `range` to `page`.
  void stage(const sequence& data, detail::index_range range, bool has_one_reader, std::byte* page) {
    const std::size_t half = range.count / 2;
    if ((has_one_reader && detail::hands_lines_back()) || half * data.element_size() < shortest_trial) {
      return data.read(range, page);
    }
    // From the third chunk on, the page was last read by the receivers, as it is in the steady state.
    if (chunks_++ % chunks_between_trials != 2) {
      return data.read(range, page, choice_);
    }
    const auto start = clock::now();
    data.read({range.first, half}, page, detail::stores::cached);
    const auto middle = clock::now();
    data.read({range.first + half, range.count - half}, page + half * data.element_size(), detail::stores::streamed);
    choice_ = 4 * (middle - start) > 5 * (clock::now() - middle) ? detail::stores::streamed : detail::stores::cached;
  }

private:
  using clock = std::chrono::steady_clock;
  static constexpr std::size_t chunks_between_trials = 32;
  static constexpr std::size_t shortest_trial = std::size_t{4} << 10;

  std::size_t chunks_ = 0;
  detail::stores choice_ = detail::stores::cached;
};

} // namespace allsync::host
