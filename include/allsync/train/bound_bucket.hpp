#pragma once

#include <allsync/engine/communicator.hpp>
#include <allsync/train/bucketing.hpp>

#include <cstddef>
#include <span>
#include <vector>

namespace allsync::detail {

/// Tensors in the library's memory are padded to a multiple of this many elements, so that values and gradients line up
/// whatever their types, and start where the widest loads can.
inline constexpr std::size_t padding_granule = 32;

/// How many elements `tensor` takes in `bucket`. Padding travels too, which makes the bucket one block.
inline std::size_t size_in(const bucket_layout& bucket, const entry& tensor) {
  return bucket.is_library ? round_up(tensor.value.tensor.size, padding_granule) : tensor.value.tensor.size;
}

/// Collective over `comm`. The members' values or gradients, as the engine moves them.
template <communicator Communicator>
typename Communicator::bucket bind_tensors(const Communicator& comm, const bucket_layout& bucket,
                                           std::span<const entry> entries, cargo what) {
  std::vector<tensor_ref> tensors;
  for (const std::size_t index : bucket.members) {
    tensors.push_back(storage_for(entries[index], what)->tensor);
    tensors.back().size = size_in(bucket, entries[index]);
  }
  return comm.make_bucket(tensors);
}

/// Runs `step` for each index. A rank whose step fails still makes the later ones, which its peers in other groups wait
/// for, and then all ranks of `world` throw.
template <class Step>
void together(host::group& world, const call& described, std::size_t count, Step step) {
  std::string complaint;
  for (std::size_t index = 0; index < count; ++index) {
    const std::string problem = host::complaint_from([&] { step(index); });
    complaint = complaint.empty() ? problem : complaint;
  }
  world.fail_together<error>(described, complaint);
}

} // namespace allsync::detail
