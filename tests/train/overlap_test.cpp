// What only threads can show: that work really goes on in the background, and is safe to drop.
#include "../support/scalars.hpp"

#include <latch>
#include <thread>

namespace {

/// It watches memory that another thread writes, which is a race by design.
__attribute__((no_sanitize("thread"), noinline)) void wait_for_background(const volatile float& value, float expected) {
  while (value != expected) {
    std::this_thread::yield();
  }
}

} // namespace

TEST_CASE("a request completes while its rank does something else") {
  std::latch completed(1);
  as::threads::run(2, [&](auto& world) {
    std::vector<int> data(100000, 1);
    auto request = as::iallreduce(world, data, as::sum);
    world.rank() == 0 ? completed.wait() : (request.wait(), completed.count_down());
    request.wait();
    CHECK(data.back() == 2);
  });
}

TEST_CASE("a bucket is reduced during backward, from any thread, beside the user's own collectives") {
  as::threads::run(2, [&](auto& world) {
    as::model model(as::topology<test::world_type>(world), {.bucket_bytes = 1});
    const auto first = as::parameter<as::global, float>(model, "first", {50000});
    const auto last = as::parameter<as::global, float>(model, "last", {50000});
    model.commit();
    as::step_stages stages(model, {.overlap = true});
    CHECK(model.plan().optimizers.at(0).ends_with("overlap: on a background thread"));
    std::fill(first.gradient().begin(), first.gradient().end(), 1.0F + 2.0F * static_cast<float>(world.rank()));

    // Rank 0 marks before its own collective, and rank 1 after.
    const auto backward = [&] {
      std::thread other([&] { model.mark_ready(first); });
      model.mark_ready(last);
      other.join();
    };
    if (world.rank() == 0) {
      backward();
    }
    CHECK(as::allreduce_value(world, 1, as::sum) == 2);
    if (world.rank() == 1) {
      backward();
    }
    // The reduced slice appears although no rank has asked for it yet.
    wait_for_background(stages.shards().back().gradient()[0], 2);
    stages.reduce_scatter();
    CHECK(stages.shards().back().gradient()[0] == 2);
  });
}

TEST_CASE("dropping a request or an optimizer does not wait for a peer that never comes") {
  std::latch dropped(1);
  as::threads::run(2, [&](auto& world) {
    test::scalars<> tiny(world);
    std::optional optimizer{as::optimizer(tiny.model, test::descent, {.overlap = true})};
    if (world.rank() == 0) {
      tiny.model.mark_ready(tiny.a);
      tiny.model.mark_ready(tiny.b);
      optimizer.reset();
      std::vector<int> data(3);
      (void)as::iallreduce(world, data, as::sum);
      test::check_throws<as::error>([&] { as::barrier(world); }, {"spent", "dropped before it had finished"});
      dropped.count_down();
    }
    dropped.wait();
  });
}
