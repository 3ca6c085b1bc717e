#include "../support/buffer.hpp"

#include <allsync/train/backward_reducer.hpp>

TEST_CASE("whole gradients are averaged during backward, in whatever order they come, and absent ones are told") {
  test::on_every_world([](test::world_type& world) {
    as::model model(as::topology<test::world_type>(world), {.bucket_bytes = 1});
    const auto first = as::parameter<as::global, float>(model, "first", {3000});
    const auto second = as::parameter<as::global, float>(model, "second", {5});
    const auto unused = as::parameter<as::global, float>(model, "unused", {5});
    model.commit();
    as::detail::backward_reducer reducer(*model.core());
    const auto mark = [&](as::parameter_id id, bool is_absent) { reducer.mark(id.index, is_absent, world.stream()); };

    const double size = world.size();
    for (int step = 0; step < 2; ++step) {
      test::write(world, first.gradient(), test::ramp<float>(3000, 2 * world.rank() + step));
      test::write(world, second.gradient(), test::ramp<float>(5, size, size));
      mark(unused, true);
      if (world.rank() == 0) {
        mark(first, false);
        mark(second, false);
      } else {
        mark(second, true);
        mark(first, false);
      }
      reducer.finish();
      CHECK(test::read(world, first.gradient()) == test::ramp<float>(3000, size - 1 + step));
      CHECK(test::read(world, second.gradient()) == test::ramp<float>(5, 1));
      const as::detail::roll_call& roll = model.core()->roll_calls.front();
      CHECK((roll.is_present(0) && roll.is_present(1) && !roll.is_present(2)));
    }
  });
}
