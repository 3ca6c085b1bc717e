#pragma once

#include <allsync/engine/host/heap_segment.hpp>
#include <allsync/probe/packer.hpp>
#include <allsync/probe/report.hpp>
#include <allsync/probe/summary.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>

namespace allsync::detail {

/// What all records of one probe must have in common, on every rank.
struct probe_form {
  probe_kind kind = probe_kind::none;
  probe_reduction::kind how = probe_reduction::kind::none;
  dtype type = dtype::uint8;
  extents shape{}; ///< With `any` for the first extent.

  friend bool operator==(const probe_form&, const probe_form&) = default;

  std::string describe() const {
    return kind == probe_kind::tensor   ? text({"a tensor ", name_of(type), to_string(shape)})
           : kind == probe_kind::number ? text({"a number with ", reduction_name(how)})
                                        : std::string(name_of(kind));
  }
};

/// One rank's records under one name since the last gather.
struct recorded_probe {
  probe_form form{};
  number_summary summary{};
  probe_value last{};
  std::string object_type{};
  std::size_t length = 0; ///< Of a list or a tensor.
  packer items{};
  std::shared_ptr<std::byte> rows{}; ///< Kept from one gather to the next, since fresh pages cost more than the copy.
  std::size_t capacity = 0;
  std::size_t bytes = 0;

  std::byte* extend(std::size_t more) {
    if (bytes + more > capacity) {
      const std::size_t wanted = std::max(bytes + more, 2 * capacity);
      std::shared_ptr<std::byte> larger = host::allocate_pages(wanted);
      std::copy_n(rows.get(), bytes, larger.get());
      rows = std::move(larger);
      capacity = wanted;
    }
    return rows.get() + std::exchange(bytes, bytes + more);
  }
};

} // namespace allsync::detail
