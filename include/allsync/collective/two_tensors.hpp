#pragma once

#include <allsync/collective/target.hpp>
#include <allsync/engine/partition.hpp>
#include <allsync/tensor/overlap.hpp>

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <span>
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

/// The ranks' slices, in rows and in elements.
struct slicing {
  partition rows;
  partition elements;
};

/// Collective. Calls `run(call, slicing)`, which makes one call, where this rank's slice has `rows` rows.
///
/// Slices are mostly equal, so host ranks first guess that, and spare a small call the exchange of their sizes.
template <class Target, class Run>
void with_slices(const Target& aimed, const call& described, std::size_t rows, std::size_t row_size, Run run) {
  host::group& team = aimed.comm.control();
  const auto is_small = [&](std::size_t slice_rows) {
    return slice_rows * row_size * sizeof(typename Target::element) <= (std::size_t{4} << 20) / team.size();
  };
  constexpr bool may_guess = !Target::communicator_type::is_stream_ordered;
  team.background().drain(); // earlier non-blocking calls may change what is expected
  if (may_guess && team.expects_equal_slices) {
    guess equal_rows{rows};
    call attempt = described;
    attempt.guess = &equal_rows;
    attempt.refuse_if(is_small(rows) ? nullptr : "it is too large to guess");
    if (const std::size_t total = rows * team.size(); aimed.admit(attempt)) {
      run(attempt, slicing{{total, team.size(), 1}, {total * row_size, team.size(), 1}});
    }
    if (!equal_rows.is_wrong) {
      return;
    }
  }
  std::vector<std::size_t> first_rows(team.size() + 1);
  team.share(described, rows, std::span(first_rows).subspan(1));
  if (may_guess) {
    team.expects_equal_slices =
        is_small(rows) && std::all_of(first_rows.begin() + 1, first_rows.end(), [&](auto n) { return n == rows; });
  }
  std::partial_sum(first_rows.begin(), first_rows.end(), first_rows.begin());
  std::vector<std::size_t> offsets = first_rows;
  for (std::size_t& offset : offsets) {
    offset *= row_size;
  }
  run(described, slicing{partition(first_rows), partition(offsets)});
}

} // namespace allsync::detail
