#pragma once

#include <allsync/engine/communicator.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

namespace allsync::detail {

/// Rows in an engine's memory, for its kernels. It grows when it must, and then loses its contents.
template <class Row>
class engine_table {
  static_assert(std::is_trivially_copyable_v<Row>);

public:
  Row* data() const { return reinterpret_cast<Row*>(memory_.get()); }

  Row* reserve(const communicator auto& comm, std::size_t rows) {
    if (rows > capacity_ || !memory_) {
      const std::size_t capacity = std::max(rows, capacity_ + capacity_ / 2);
      memory_ = comm.allocate_local(capacity * sizeof(Row));
      capacity_ = capacity;
    }
    return data();
  }

  Row* zeros(const communicator auto& comm, std::size_t rows) {
    comm.zero(tensor_ref(reserve(comm, rows), dtype::uint8, rows * sizeof(Row)));
    return data();
  }

  Row* assign(const communicator auto& comm, const std::vector<Row>& rows) {
    comm.upload(reinterpret_cast<std::byte*>(reserve(comm, rows.size())), std::as_bytes(std::span(rows)));
    return data();
  }

private:
  std::shared_ptr<std::byte> memory_;
  std::size_t capacity_ = 0;
};

} // namespace allsync::detail
