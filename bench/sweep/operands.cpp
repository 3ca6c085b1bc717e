#include "case.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace bench {

operands::operands(const as::host::communicator& world, const sweep_case& kind, std::size_t bytes)
    : kind_(kind), rank_(world.rank()), ranks_(world.size()) {
  const std::size_t width = size_of(kind.type);
  const auto ranks = static_cast<std::size_t>(ranks_);
  count = std::max<std::size_t>(bytes / width, 1);
  const std::size_t columns = kind.layout == "transposed" ? static_cast<std::size_t>(std::sqrt(count)) : 1;
  const bool has_slices = kind.gathers() || kind.collective == "reduce_scatter";
  count = as::detail::round_up(count, columns * (has_slices ? ranks : 1));
  slice_count = has_slices ? count / ranks : 0;
  shape = {count};
  if (kind.layout == "strided") {
    strides = {2};
  } else if (kind.layout == "transposed") {
    shape = {count / columns, columns};
    strides = {1, count / columns};
  }
  const std::size_t whole_bytes = as::detail::round_up((kind.layout == "strided" ? 2 : 1) * count * width + 64, 64);
  const std::size_t room = whole_bytes + slice_count * width + 64;
  if (kind.layout == "library") {
    library_ = as::allocate<std::byte>(world, room);
    whole = library_.data();
  } else {
    ordinary_.resize(room);
    whole = ordinary_.data() + (kind.layout == "unaligned" ? std::min<std::size_t>(width, 8) : 0);
  }
  slice = whole + whole_bytes;
  input_ = kind.gathers() ? pattern(slice_count, rank_ * slice_count, 1)
                          : pattern(std::min<std::size_t>(count, 1 << 16), 0, kind.reduces() || rank_ == 0 ? 1 : 0);
}

as::detail::tensor_ref operands::whole_ref() const {
  as::detail::tensor_ref tensor(whole, kind_.type, count);
  if (!is_contiguous()) {
    tensor.shape = shape;
    tensor.strides = strides;
  }
  return tensor;
}

std::vector<std::byte> operands::pattern(std::size_t elements, std::size_t first, int odd_value) const {
  std::vector<std::byte> values(elements * size_of(kind_.type));
  as::detail::visit_dtype(kind_.type, [&]<class T>(std::type_identity<T>) {
    const auto odd = static_cast<T>(static_cast<float>(odd_value));
    for (std::size_t i = 1 - first % 2; i < elements; i += 2) {
      std::memcpy(&values[i * sizeof odd], &odd, sizeof odd);
    }
  });
  return values;
}

void operands::fill() const {
  if (kind_.gathers()) {
    std::copy(input_.begin(), input_.end(), slice);
    return;
  }
  const std::size_t period = input_.size() / size_of(kind_.type);
  for (std::size_t index = 0; index * period < count; ++index) {
    as::host::sequence(whole_ref()).write(as::detail::index_range{0, count}.chunk(index, period), input_.data());
  }
}

bool operands::holds_result() const {
  const int odd = !kind_.reduces() ? 1 : kind_.op == "sum" ? ranks_ : kind_.op.ends_with("xor") ? ranks_ % 2 : 1;
  if (kind_.collective == "reduce_scatter") {
    const std::vector<std::byte> expected = pattern(slice_count, rank_ * slice_count, odd);
    return std::equal(expected.begin(), expected.end(), slice);
  }
  std::vector<std::byte> got(count * size_of(kind_.type));
  as::host::communicator::download(whole_ref(), got.data());
  return (rank_ != 0 && (kind_.collective == "reduce" || kind_.collective == "gather")) ||
         got == pattern(count, 0, odd);
}

} // namespace bench
