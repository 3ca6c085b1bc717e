#pragma once

#include <allsync/train/model.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace allsync {

/// An embedding table whose gradient comes as rows. Only rows that some rank touched travel and are updated.
template <real_element T, communicator Communicator>
class sparse_table {
  using space = typename Communicator::space_type;

public:
  sparse_table(std::shared_ptr<detail::model_core<Communicator>> core, std::size_t index)
      : core_(std::move(core)), index_(index) {}

  operator parameter_id() const { return parameter_id{index_}; }

  /// Adds one row of `values` for each of `rows`, which may repeat, to this step's gradient. `rows` is in host memory,
  /// and `values` in the engine's. Both are read now, on a GPU in the order of the stream.
  template <class Values>
  void add_gradient(std::span<const std::int64_t> rows, Values&& values) const {
    const auto source = detail::usable_view<space, detail::access::read>(std::forward<Values>(values));
    using given = canonical_t<typename decltype(source)::element_type>;
    detail::require_gradient_type<T, given>();
    static_assert(decltype(source)::is_always_contiguous, "allsync: a sparse gradient's values must be contiguous.");
    gradient().add(core_->world(), rows, reinterpret_cast<const given*>(source.data()), source.size());
  }

  /// After `allreduce_gradients`: the rows that any rank touched, ascending, and their gradients.
  std::span<const std::int64_t> rows() const { return gradient().rows(); }
  tensor_view<detail::real_t<T>, space> row_gradients() const {
    return {reinterpret_cast<detail::real_t<T>*>(gradient().values()), {rows().size(), gradient().width()}};
  }

private:
  detail::sparse_gradient<Communicator>& gradient() const {
    core_->require_committed("a sparse gradient");
    return core_->sparse.at(index_);
  }

  std::shared_ptr<detail::model_core<Communicator>> core_;
  std::size_t index_;
};

/// Registers `table`, a scoped tensor of shape {rows, width} in your memory.
template <class Topology, class Table>
auto sparse_parameter(model<Topology>& owner, std::string_view name, Table&& table) {
  using element_type = typename decltype(detail::aim<detail::access::write>(owner.topology(), table))::element;
  static_assert(real_element<element_type>, "allsync: a sparse parameter holds floating-point numbers.");
  const parameter_id id = owner.parameter(name, std::forward<Table>(table), frozen);
  detail::entry& added = owner.core()->last_added();
  added.is_sparse = true;
  if (added.shape.rank() != 2) {
    added.flaw = "a sparse parameter has the shape {rows, width}";
  }
  return sparse_table<element_type, typename Topology::communicator_type>(owner.core(), id.index);
}

} // namespace allsync
