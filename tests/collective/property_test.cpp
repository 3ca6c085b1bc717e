// Random collectives on random layouts, which differ between ranks, against a serial reference.
#include "../support/buffer.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

namespace {

using floats = test::values<float>;

/// A tensor of three dimensions, laid out at random inside memory whose other elements must not change.
class scattered_tensor {
public:
  scattered_tensor(test::world_type& world, const as::extents& shape, std::mt19937_64& random,
                   as::array<float, test::space>* library)
      : world_(world), shape_(shape) {
    std::array<std::size_t, 3> order{0, 1, 2};
    const bool is_plain = library != nullptr ? random() % 8 != 0 : random() % 2 == 0;
    if (!is_plain) {
      std::shuffle(order.begin(), order.end(), random);
    }
    first_ = static_cast<std::int64_t>(random() % 5);
    std::int64_t stride = is_plain ? 1 : 1 + static_cast<std::int64_t>(random() % 2);
    for (auto dimension = order.rbegin(); dimension != order.rend(); ++dimension) {
      const bool is_reversed = !is_plain && random() % 4 == 0;
      strides_[*dimension] = is_reversed ? -stride : stride;
      first_ += is_reversed ? stride * std::max<std::int64_t>(shape[*dimension] - 1, 0) : 0;
      stride = stride * std::max<std::int64_t>(shape[*dimension], 1) +
               (is_plain ? 0 : static_cast<std::int64_t>(random() % 2));
    }
    image_.assign(stride + 8, -777);
    if (library == nullptr || library->size() < image_.size()) {
      own_ = {world.allocate_local(image_.size() * sizeof(float)), {image_.size()}};
      library = &own_;
    }
    memory_ = {library->data(), {image_.size()}};
    test::write(world_, memory_, image_);
  }

  auto view() const {
    return as::tensor_view<float, test::space, as::layout_strided>(memory_.data() + first_, shape_, {strides_});
  }
  void set(const floats& logical) const { test::write(world_, memory_, image_with(logical)); }
  bool holds(const floats& logical) const { return test::read(world_, memory_) == image_with(logical); }
  bool is_untouched() const { return test::read(world_, memory_) == image_; }

private:
  floats image_with(const floats& logical) const {
    floats image = image_;
    for (std::int64_t i = 0; i < static_cast<std::int64_t>(logical.size()); ++i) {
      image[first_ + i / (shape_[1] * shape_[2]) * strides_[0] + i / shape_[2] % shape_[1] * strides_[1] +
            i % shape_[2] * strides_[2]] = logical[i];
    }
    return image;
  }

  test::world_type world_;
  as::extents shape_;
  as::extents strides_{0, 0, 0};
  std::int64_t first_;
  floats image_;
  as::array<float, test::space> own_;
  as::tensor_view<float, test::space> memory_;
};

floats property_input(std::size_t first, std::size_t count, int rank) {
  floats values(count);
  for (std::size_t i = 0; i < count; ++i) {
    const auto whole = static_cast<float>(((first + i) * 7919 + static_cast<std::size_t>(rank) * 104729) % 100003);
    values[i] = test::adds_in_rank_order ? whole / 3001.0F : whole;
  }
  return values;
}

floats property_sum(std::size_t first, std::size_t count, int ranks) {
  floats total = property_input(first, count, 0);
  for (int rank = 1; rank < ranks; ++rank) {
    const floats next = property_input(first, count, rank);
    std::transform(total.begin(), total.end(), next.begin(), total.begin(), std::plus<>());
  }
  return total;
}

class property_case {
public:
  property_case(test::world_type& world, int seed, as::array<float, test::space>& library)
      : world_(world), common_(seed), own_(seed * 100 + world.rank()),
        library_(common_() % 2 == 0 ? &library : nullptr) {
    const std::uint64_t scale = std::array{3U, 8U, 20U, 90U}[common_() % 4];
    shape_ = {common_() % scale, 1 + common_() % scale, 1 + common_() % scale};
    const bool is_even = seed % 8 >= 5; // several in a row, since slices are guessed to be as the last were
    shape_[0] -= is_even ? shape_[0] % world.size() : 0;
    root_ = static_cast<int>(common_() % world.size());
    for (int rank = 1; rank < world.size(); ++rank) {
      first_rows_.push_back(is_even ? shape_[0] / world.size() * rank : common_() % (shape_[0] + 1));
    }
    first_rows_.push_back(shape_[0]);
    std::sort(first_rows_.begin(), first_rows_.end());
  }

  void run() {
    const std::size_t size = shape_.product();
    const int rank = world_.rank();
    const scattered_tensor whole(world_, shape_, own_, library_);
    const scattered_tensor part(world_, {first_rows_[rank + 1] - first_rows_[rank], shape_[1], shape_[2]}, own_,
                                nullptr);
    const std::size_t first = first_rows_[rank] * shape_[1] * shape_[2];
    const floats input = property_input(0, size, rank);
    const std::uint64_t choice = common_() % 6;
    INFO("collective " << choice << " on " << to_string(shape_));
    if (choice < 4) {
      whole.set(input);
    } else {
      part.set(property_input(first, part.view().size(), 0));
    }
    switch (choice) {
    case 0:
      as::allreduce(world_, whole.view(), as::sum);
      CHECK(whole.holds(property_sum(0, size, world_.size())));
      break;
    case 1:
      as::broadcast(world_, whole.view(), as::root{root_});
      CHECK(whole.holds(property_input(0, size, root_)));
      break;
    case 2:
      as::reduce(world_, whole.view(), as::sum, as::root{root_});
      CHECK(whole.holds(rank == root_ ? property_sum(0, size, world_.size()) : input));
      break;
    case 3:
      as::reduce_scatter(world_, whole.view(), part.view(), as::sum);
      CHECK(part.holds(property_sum(first, part.view().size(), world_.size())));
      CHECK(whole.holds(input));
      break;
    case 4:
      as::allgather(world_, part.view(), whole.view());
      CHECK(whole.holds(property_input(0, size, 0)));
      break;
    default:
      as::gather(world_, part.view(), whole.view(), as::root{root_});
      CHECK((rank == root_ ? whole.holds(property_input(0, size, 0)) : whole.is_untouched()));
    }
  }

private:
  test::world_type world_;
  std::mt19937_64 common_; ///< Gives the same numbers on every rank.
  std::mt19937_64 own_;
  as::array<float, test::space>* library_;
  as::extents shape_;
  int root_;
  std::vector<std::size_t> first_rows_{0};
};

} // namespace

TEST_CASE("random collectives on random layouts and kinds of memory match a serial reference") {
  test::on_every_world([](test::world_type& world) {
    auto library = as::allocate<float>(world, 1 << 20);
    for (int seed = 0; seed < test::property_cases; ++seed) {
      INFO("seed " << seed);
      property_case(world, seed, library).run();
    }
  });
}

TEST_CASE("messages of many chunks, in each kind of memory") {
  test::on_every_world([](test::world_type& world) {
    constexpr std::size_t count = 1'300'003;
    auto library = as::allocate<float>(world, count);
    CHECK(test::read(world, library.view()) == floats(count));
    test::buffer<float> ordinary(world, floats(count));
    const floats sum = property_sum(0, count, world.size());
    for (const bool uses_library : {false, true, world.rank() % 2 == 0}) {
      const auto data = uses_library ? library.view() : ordinary.view();
      test::write(world, data, property_input(0, count, world.rank()));
      as::allreduce(world, data, as::sum);
      CHECK(test::read(world, data) == sum);
      test::write(world, data, property_input(0, count, world.rank()));
      as::broadcast(world, data, as::root{world.size() - 1});
      CHECK(test::read(world, data) == property_input(0, count, world.size() - 1));
    }
  });
}
