#pragma once

#include <allsync/allsync.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace bench {

namespace as = allsync;

/// One collective on one kind of tensor. The slices of `reduce_scatter` and the gathers are contiguous.
struct sweep_case {
  std::string collective;
  as::dtype type;
  std::string op;
  std::string layout;

  bool reduces() const { return collective == "allreduce" || collective == "reduce" || collective == "reduce_scatter"; }
  bool gathers() const { return collective == "allgather" || collective == "gather"; }
};

/// A case's tensors on one rank. Element i of every input is i % 2, so results are known for every type and op.
class operands {
public:
  operands(const as::host::communicator& world, const sweep_case& kind, std::size_t bytes);

  void fill() const;
  bool holds_result() const;

  std::byte* whole = nullptr;
  as::extents shape;
  as::extents strides;
  std::byte* slice = nullptr;
  std::size_t count = 0;       ///< Of the whole.
  std::size_t slice_count = 0; ///< The same on every rank.

  as::detail::tensor_ref whole_ref() const;
  bool is_contiguous() const { return strides.rank() == 0; }

private:
  std::vector<std::byte> pattern(std::size_t elements, std::size_t first, int odd_value) const;

  sweep_case kind_;
  int rank_;
  int ranks_;
  as::array<std::byte> library_;
  std::vector<std::byte> ordinary_;
  std::vector<std::byte> input_;
};

/// The call as a user makes it, or nothing if the type lacks the op.
std::function<void()> allsync_call(const as::host::communicator& world, const sweep_case& kind, const operands& data);

/// The same with MPI, on a copy that is packed by hand if the tensor is strided. `is_right` is false where MPI has no
/// right call, and a wrong one on as many bytes stands in.
std::function<void()> mpi_call(const sweep_case& kind, const operands& data, bool& is_right);

} // namespace bench
