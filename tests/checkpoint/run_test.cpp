// Saving, resuming, exporting and loading, on every engine.
#include "scratch.hpp"
#include "trainee.hpp"

#include <allsync/probe/gather.hpp>

namespace {

void save_trainee(const test::fs::path& folder, const test::trainee& from) {
  as::save(folder, from.model, {from.adamw, from.sgd},
           {.step = from.adamw.steps(), .own_bytes = std::string("\0\xff", 2) + std::to_string(from.world.rank())});
}

as::resumed_run resume_trainee(const test::fs::path& folder, test::trainee& into) {
  return as::resume(folder, into.model, {into.adamw, into.sgd});
}

std::string bytes_of_rank(int rank) { return std::string("\0\xff", 2) + std::to_string(rank); }

} // namespace

TEST_CASE("a resumed run has the bits of an unbroken one") {
  test::on_every_world([](test::world_type& world) {
    test::in_a_folder(world, [&](const test::fs::path& folder) {
      const int task = world.rank() % 2;
      test::trainee unbroken(world, task, 1);
      CHECK_FALSE(as::can_resume(world, folder));
      save_trainee(folder, unbroken);
      unbroken.train(3);
      save_trainee(folder, unbroken);
      CHECK(as::can_resume(world, folder));
      CHECK(test::entries_in(folder) == 2);
      unbroken.train(4);

      test::trainee resumed(world, task, 50);
      resumed.train(1);
      const as::resumed_run found = resume_trainee(folder, resumed);
      CHECK(found.step == 3);
      CHECK(found.has_same_ranks);
      CHECK(found.own_bytes == bytes_of_rank(world.rank()));
      resumed.train(4);
      CHECK(resumed.weights() == unbroken.weights());
      CHECK(resumed.drifting.read() == unbroken.drifting.read());
      CHECK(resumed.trunk.read()[1] == 50.25F); // between the view's elements

      const as::detail::saved_run run(folder / "allsync-manifest.json");
      std::size_t trunks = 0;
      for (const auto& rank : run.ranks) {
        trunks += std::count_if(rank.values.begin(), rank.values.end(),
                                [](const auto& value) { return value.names[0] == "trunk"; });
      }
      CHECK(trunks == 1);
    });
  });
}

TEST_CASE("a run resumes with fewer and with more ranks for each task") {
  test::on_ranks(4, [](test::world_type& world) {
    test::in_a_folder(world, [&](const test::fs::path& folder) {
      test::trainee unbroken(world, world.rank() % 2, 1);
      test::trainee first(world, world.rank() / 2, 1);
      unbroken.train(7);
      first.train(3);
      save_trainee(folder, first);
      if (const auto pair = test::first_ranks(world, 2)) {
        test::trainee second(*pair, 1 - pair->rank(), 50);
        const as::resumed_run found = resume_trainee(folder, second);
        CHECK_FALSE(found.has_same_ranks);
        CHECK(found.own_bytes == bytes_of_rank(2 * second.own_task));
        CHECK(found.inherited_bytes == std::vector{bytes_of_rank(2 * second.own_task + 1)});
        second.train(2);
        save_trainee(folder, second);
      }
      test::trainee third(world, world.rank() % 2, 70);
      const as::resumed_run found = resume_trainee(folder, third);
      CHECK(found.own_bytes == (world.rank() < 2 ? std::optional(bytes_of_rank(1 - world.rank())) : std::nullopt));
      third.train(2);
      CHECK(third.weights() == unbroken.weights());
    });
  });
}

TEST_CASE("a run in format version 1 opens whole") {
  test::on_ranks(4, [](test::world_type& world) {
    test::in_a_folder(world, [&](const test::fs::path& folder) {
      const test::fs::path fixture = ALLSYNC_DATA_DIR "/runs/version-1";
      test::trainee resumed(world, world.rank() % 2, 50);
      const as::resumed_run found = resume_trainee(fixture, resumed);
      CHECK(found.step == 3);
      CHECK(found.own_bytes == bytes_of_rank(world.rank()));
      CHECK(resumed.drifting.read() == test::values<std::int32_t>{2, 2 + 3 * world.rank()});
      CHECK(resumed.adamw.rule().lr == 0.01 * 0.75 * 0.75 * 0.75);
      test::trainee unbroken(world, world.rank() % 2, 1);
      unbroken.train(6);
      resumed.train(3);
      const std::vector<double> expected = unbroken.weights();
      const std::vector<double> weights = resumed.weights();
      for (std::size_t index = 0; index < weights.size(); ++index) {
        CHECK(weights[index] == doctest::Approx(expected[index]).epsilon(1e-6));
      }
      CHECK(test::read_file<as::bfloat16>(fixture, "head", "right").size() == 30);
      CHECK(test::entries_in(folder) == 0);
    });
  });
}

TEST_CASE("one rank's failure to save or resume reaches all, and harms nothing") {
  test::on_ranks(2, [](test::world_type& world) {
    test::in_a_folder(world, [&](const test::fs::path& folder) {
      test::trainee saved(world, world.rank(), 1);
      saved.train(2);
      save_trainee(folder, saved);

      as::model unwritable(saved.model.topology());
      as::buffer<as::local, float>(unwritable, world.rank() == 1 ? "\xff" : "fine", {1});
      unwritable.commit();
      test::check_fails([&] { as::save(folder, unwritable, {}); }, {"rank 1: ", "rank-1.safetensors", "UTF-8"});
      test::check_fails([&] { as::save(folder, saved.model, {}, {.step = world.rank()}); }, {"step 0", "step 1"});
      test::check_fails([&] { as::save(folder, unwritable, saved.sgd); }, {"another model"});
      test::check_fails([&] { as::save(folder, saved.model, saved.sgd); }, {"more optimizers", "{a, b}"});
      test::check_fails([&] { save_trainee(folder / "allsync-manifest.json", saved); }, {"rank 0: ", "cannot make"});
      CHECK(test::entries_in(folder) == 2);

      test::trainee other(world, world.rank(), 50);
      test::trainee one_task(world, 0, 50);
      const std::vector<double> before = other.weights();
      test::check_fails([&] { as::resume(folder, other.model, other.adamw); }, {"\"adamw of head\", \"sgd of own\""});
      test::check_fails([&] { resume_trainee(folder, one_task); }, {"\"right\"", "no rank has now"});
      test::check_fails([&] { resume_trainee(folder / "none", other); },
                        {"none/allsync-manifest.json", "No such file"});
      CHECK(other.weights() == before);
      CHECK(resume_trainee(folder, other).step == 2);
      CHECK(other.weights() == saved.weights());

      other.train(1);
      const std::vector<double> trained = other.weights();
      test::on_first_rank(world, [&] {
        for (const auto& item : test::fs::recursive_directory_iterator(folder)) {
          if (item.path().filename() == "rank-1.safetensors") {
            test::fs::resize_file(item, item.file_size() - 1);
          }
        }
      });
      test::check_fails([&] { resume_trainee(folder, other); }, {"rank-1.safetensors", "cut short"});
      CHECK(other.weights() == trained);
      test::on_first_rank(world, [&] { test::write_text(folder / "allsync-manifest.json", R"({"version": 2})"); });
      test::check_fails([&] { resume_trainee(folder, other); }, {"format version 2", "newer"});
    });
  });
}

TEST_CASE("each task's exported model loads back, and a probe takes the engine's memory") {
  test::on_ranks(4, [](test::world_type& world) {
    test::in_a_folder(world, [&](const test::fs::path& folder) {
      const auto build = [&](test::buffer<float>& trunk) {
        as::model model(as::topology(world, as::by_key<test::backbone>(0), as::by_key<test::task>(world.rank() / 2)));
        model.parameter("trunk", as::shared<test::backbone>(trunk.view(0, {2, 3}, {1, 2})), as::frozen);
        const auto head = as::parameter<test::task, float>(model, "head", {2 + world.rank() / 2});
        model.commit();
        return std::pair(std::move(model), head);
      };
      test::buffer<float> trunk(world, test::ramp<float>(6, 1));
      auto [model, head] = build(trunk);
      test::write(world, head.value(), test::ramp<float>(head.value().size(), world.rank() < 2 ? 10 : 20));
      as::export_model<test::task>(folder / "0.safetensors", model, 0);
      as::export_model<test::task>(folder / "1.safetensors", model, 1, {.type = as::dtype::float16});
      CHECK(test::read_file<float>(folder / "0.safetensors", "trunk") == std::vector<float>{1, 3, 5, 2, 4, 6});
      const auto& exported = model;
      test::check_fails([&] { as::export_model<test::task>(folder / "x", exported, 2); }, {"\"2\"", "\"0\", \"1\""});
      test::check_fails([&] { as::export_model(folder / "x", exported); }, {"not all ranks share \"head\""});

      test::buffer<float> blank(world, test::values<float>(6));
      auto [loaded, loaded_head] = build(blank);
      as::load(world.rank() == 2 ? "" : folder / (world.rank() < 2 ? "0.safetensors" : "1.safetensors"), loaded);
      CHECK(blank.read() == trunk.read());
      CHECK(test::read(world, loaded_head.value()) == test::read(world, head.value()));

      as::probes probes;
      probes.record("trunk", trunk.view(0, {1, 3}, {1, 2}), world);
      const as::probe_report report = as::gather_probes(world, probes);
      const auto rows = report["trunk"].tensor<float>();
      CHECK(std::vector(rows.begin(), rows.end()) == std::vector<float>{1, 3, 5, 1, 3, 5, 1, 3, 5, 1, 3, 5});
    });
  });
}
