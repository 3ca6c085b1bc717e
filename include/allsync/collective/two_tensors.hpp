#pragma once

#include <allsync/collective/target.hpp>
#include <allsync/engine/partition.hpp>
#include <allsync/tensor/overlap.hpp>

#include <cstddef>
#include <numeric>
#include <string>
#include <vector>

// What the collectives with an input and an output share: one of the two is a rank's slice of the other.
namespace allsync::detail {

template <class Input, class Target, class Output>
auto output_view(Output&& output) {
  const auto view = companion_view<Input, typename Target::communicator_type::space_type>(std::forward<Output>(output));
  static_assert(std::same_as<canonical_t<typename decltype(view)::element_type>, typename Target::element>,
                "allsync: the input and the output must have the same element type.");
  return view;
}

/// Collective. Where each rank's slice starts, and then the total, from the size of this rank's.
inline std::vector<std::size_t> share_offsets(host::group& team, const call& described, std::size_t own_size) {
  std::vector<std::size_t> offsets = team.share(described, own_size);
  offsets.insert(offsets.begin(), 0);
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

/// Why `part` cannot be slice `rank` of `whole`, or nothing. They may share memory only if it lies just there.
inline std::string misfit(const tensor_ref& whole, const tensor_ref& part, const partition& slices, int rank) {
  if (whole.size != slices.total()) {
    return text({"the ranks' slices add up to ", slices.total(), " elements, but the whole tensor has ", whole.size});
  }
  const bool lies_in_place = whole.is_contiguous() && part.is_contiguous() &&
                             part.data == whole.data + slices[rank].first * size_of(part.type);
  return !lies_in_place && share_memory(whole, part)
             ? "the input and the output overlap, and one is not this rank's slice of the other"
             : "";
}

} // namespace allsync::detail
