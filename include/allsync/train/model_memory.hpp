#pragma once

#include <allsync/engine/communicator.hpp>
#include <allsync/train/bound_bucket.hpp>
#include <allsync/train/schedule.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

// Gives addresses to a model's tensors in the library's memory.
namespace allsync::detail {

/// Collective over `comm`, which is the schedule's `team`. One allocation holds all of its buckets, with tensors of one
/// kind in the order of registration, so that any run of them is one block, also for an optimizer of a part of the
/// model.
template <communicator Communicator>
std::shared_ptr<std::byte> allocate_team(const Communicator& comm, const schedule& plan, std::size_t team,
                                         std::span<entry> entries) {
  std::vector<const schedule::bucket*> buckets;
  for (const schedule::bucket& bucket : plan.buckets) {
    if (bucket.team == team && bucket.is_library) {
      buckets.push_back(&bucket);
    }
  }
  const auto key = [](const schedule::bucket* b) { return std::tuple(b->what, b->type, b->partner, -b->lateness); };
  std::sort(buckets.begin(), buckets.end(), [&](const auto* a, const auto* b) { return key(a) < key(b); });

  std::vector<std::pair<storage*, std::size_t>> offsets;
  std::size_t bytes = 0;
  for (const schedule::bucket* bucket : buckets) {
    bytes = round_up(bytes, padding_granule * size_of(bucket->type));
    for (const std::size_t index : bucket->members) {
      offsets.emplace_back(storage_for(entries[index], bucket->what), bytes);
      bytes += size_in(*bucket, entries[index]) * size_of(bucket->type);
    }
  }
  std::shared_ptr<std::byte> block = bytes > 0 ? comm.allocate({"commit"}, bytes) : nullptr;
  for (const auto& [part, offset] : offsets) {
    part->tensor.data = block.get() + offset;
    part->block = block;
  }
  return block;
}

/// Library memory that is in no block: a peer keeps that tensor in its own, or it is a frozen parameter's gradient.
template <communicator Communicator>
void allocate_strays(const Communicator& alone, std::span<entry> entries,
                     std::vector<std::shared_ptr<std::byte>>& blocks) {
  for (entry& tensor : entries) {
    for (storage* part : {&tensor.value, tensor.gradient ? &*tensor.gradient : nullptr}) {
      if (part != nullptr && part->is_library && part->tensor.data == nullptr && part->tensor.size > 0) {
        part->block = blocks.emplace_back(alone.allocate({"commit"}, part->tensor.bytes()));
        part->tensor.data = part->block.get();
      }
    }
  }
}

} // namespace allsync::detail
