// A program of its own: it replaces operator new, and takes gigabytes.
#include "../support/world.hpp"

#include <cstdlib>
#include <new>

namespace {
thread_local std::size_t allocations = 0;
thread_local std::size_t allocated_bytes = 0;

void* counted_allocation(std::size_t bytes, std::size_t alignment) {
  ++allocations;
  allocated_bytes += bytes;
  return std::aligned_alloc(alignment, as::detail::round_up(bytes + 1, alignment));
}
} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
[[gnu::noinline]] void* operator new(std::size_t bytes) { return counted_allocation(bytes, alignof(std::max_align_t)); }
[[gnu::noinline]] void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return counted_allocation(bytes, static_cast<std::size_t>(alignment));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

TEST_CASE("collectives and a committed model's calls allocate nothing") {
  as::threads::run(3, [](auto& world) {
    std::vector<float> w(2'000'000);
    std::vector<float> dw(w.size());
    const as::topology topo(world, as::by_block<test::neck>(2));
    as::model model(topo);
    model.parameter("w", as::shared<as::global>(w), dw);
    as::parameter<test::neck, as::bfloat16>(model, "n", {1000, 100});
    model.commit();
    const std::size_t before = allocations;
    model.broadcast();
    model.allreduce_gradients(as::mean);
    as::allreduce(topo, as::shared<test::neck>(as::view(w.data(), {1000, 1000}, {1, 2000})), as::sum);
    CHECK(as::allreduce_value(world, 1, as::sum) == 3);
    CHECK(allocations == before);
    CHECK(before > 0);
  });
}

TEST_CASE("a steady step allocates nothing, in one pass, in stages and with overlap") {
  for (const int variant : {0, 1, 2}) {
    as::threads::run(2, [&](auto& world) {
      std::vector<float> w(20000);
      std::vector<float> dw(w.size());
      std::vector<float> table(400);
      const std::vector<std::int64_t> rows{3, world.rank(), 3};
      as::model model{as::topology(world)};
      const as::parameter_id id = model.parameter("w", as::shared<as::global>(w), dw);
      const auto unused = as::parameter<as::global, as::bfloat16, float>(model, "unused", {5000});
      const auto embedding =
          as::sparse_parameter(model, "table", as::shared<as::global>(as::view(table.data(), {100, 4})));
      model.commit();
      as::optimizer optimizer(
          model, as::adamw{},
          {.step = {.clip = variant == 1 ? as::clip_global_norm(1) : as::clipping{}}, .overlap = variant == 2});
      const auto step = [&] {
        optimizer.rule().lr *= 0.9;
        embedding.add_gradient(rows, as::view(dw.data(), {3, 4}));
        model.mark_ready(id);
        model.mark_absent(unused);
        return optimizer.step();
      };
      auto last = step();
      const std::size_t before = allocations;
      for (int round = 0; round < 5; ++round) {
        last = step();
      }
      CHECK(allocations == before);
    });
  }
}

TEST_CASE("a group takes at most 8 MiB a rank") {
  const std::size_t before = allocated_bytes;
  const auto world = as::threads::make_world(4);
  CHECK(allocated_bytes - before <= 4 * (std::size_t{8} << 20));
  CHECK(allocated_bytes - before >= 4 * as::host::board::part_bytes);
  static_assert(as::host::board::part_bytes + as::host::transport::buffer_bytes <= std::size_t{8} << 20);
}

TEST_CASE("more than 2^31 elements") {
  as::threads::run(2, [](auto& world) {
    constexpr std::size_t count = (std::size_t{1} << 31) + 1001;
    std::vector<std::uint8_t> data(count, static_cast<std::uint8_t>(world.rank() + 1));
    data.back() = 100;
    as::allreduce(world, data, as::sum);
    CHECK(static_cast<std::size_t>(std::count(data.begin(), data.end(), 3)) == count - 1);
    CHECK(data.back() == 200);
    data.front() = data.back() = static_cast<std::uint8_t>(world.rank());
    as::broadcast(world, data, as::root{1});
    CHECK(data.front() + data.back() == 2);
  });
}
