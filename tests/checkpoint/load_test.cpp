#include "../support/buffer.hpp"
#include "../support/simulated_hosts.hpp"
#include "scratch.hpp"

#include <allsync/hdf5.hpp>

namespace {

using floats = std::vector<float>;
using names = std::vector<std::string>;

/// Vectors of zeros that all ranks share, registered in the order given.
struct plain_model {
  std::map<std::string, floats> values;
  as::model<as::topology<test::world_type>> model;

  plain_model(const test::world_type& world, const std::vector<std::pair<std::string, int>>& sizes)
      : model(as::topology(world)) {
    for (const auto& [name, size] : sizes) {
      model.parameter(name, as::shared<as::global>(values[name] = floats(size)), as::frozen);
    }
  }
};

} // namespace

TEST_CASE("a load by name reports all that does not fit before it changes anything") {
  test::on_ranks(2, [](test::world_type& world) {
    test::in_a_folder(world, [&](const test::fs::path& folder) {
      const test::fs::path path = folder / "m.safetensors";
      test::on_first_rank(world, [&] {
        test::write_file(path, {{"module.a", floats{1, 2}},
                                {"module.b", std::vector<double>{3}},
                                {"module.head", floats{4, 5, 6}},
                                {"optim", floats{7}}});
        test::write_file(folder / "big.safetensors", {{"a", floats{1, 2}}, {"b", std::vector<double>{1e300}}});
      });
      plain_model m(world, {{"a", 2}, {"b", 1}, {"head", 2}, {"new", 1}});
      m.model.commit();
      test::check_fails(
          [&] {
            as::load(path, m.model, {.rename = {{"module.", ""}}});
          },
          {"m.safetensors", "missing: \"new\"", "extra: \"optim\"",
           "\"head\" is float32[2] in the model and float32[3]"});
      test::check_fails(
          [&] {
            as::load(path, m.model, {.strict = false, .rename = {{"module.", ""}}});
          },
          {"misshapen"});
      test::check_fails([&] { as::load(path, m.model, {.strict = false}); }, {"no rank finds", "module.a"});
      test::check_fails(
          [&] {
            as::load(path, m.model, {.rename = {{"module.a", "a"}, {"module.b", "a"}}});
          },
          {"both be called"});
      test::check_fails([&] { as::load(folder / "big.safetensors", m.model, {.strict = false}); },
                        {"\"b\"", "too large for float32"});
      test::check_fails([&] { as::load(world.rank() == 1 ? folder / "gone" : "", m.model); }, {"rank 1: ", "gone"});
      CHECK(m.values["a"] == floats{0, 0});

      const as::load_report report =
          as::load(path, m.model, {.strict = false, .ignore = {"head"}, .rename = {{"module.", ""}}});
      CHECK(report.loaded == names{"a", "b"});
      CHECK(report.missing == names{"new"});
      CHECK(report.extra == names{"optim"});
      CHECK(m.values == std::map<std::string, floats>{{"a", {1, 2}}, {"b", {3}}, {"head", {0, 0}}, {"new", {0}}});
      CHECK(as::load(path, m.model, {.ignore = {"module.head", "head", "new", "optim"}, .rename = {{"module.", ""}}})
                .loaded.size() == 2);
    });
  });
}

TEST_CASE("one of two tied names is enough to load, and two must be equal") {
  test::on_ranks(2, [](test::world_type& world) {
    const test::scratch folder;
    plain_model m(world, {{"in", 2}});
    m.model.parameter("out", as::shared<as::global>(m.values["in"]), as::frozen);
    m.model.commit();
    as::load(test::write_file(folder / "one", {{"out", test::ramp<float>(2, 1 + world.rank())}}), m.model);
    CHECK(m.values["in"] == floats{1, 2}); // the first rank's
    test::check_fails(
        [&] {
          as::load(test::write_file(folder / "two", {{"in", floats{1, 2}}, {"out", floats{1, 3}}}), m.model);
        },
        {"tied"});
    test::in_a_folder(world, [&](const test::fs::path& shared) {
      as::export_model(shared / "m.h5", m.model, {.compression = 1});
      CHECK(as::open_checkpoint(shared / "m.h5").at("out").same_as == "in");
      CHECK(as::load(shared / "m.h5", m.model).loaded == names{"in", "out"});
    });
  });
}

TEST_CASE("a tied name that transposes the memory has its own values in a file") {
  test::on_ranks(2, [](test::world_type& world) {
    floats memory = test::ramp<float>(6, 0);
    as::model model{as::topology(world)};
    model.parameter("in", as::shared<as::global>(as::view(memory.data(), {2, 3})), as::frozen);
    model.parameter("out", as::shared<as::global>(as::view(memory.data(), {3, 2}, {1, 3})), as::frozen);
    model.commit();
    test::in_a_folder(world, [&](const test::fs::path& shared) {
      as::export_model(shared / "m.h5", model);
      as::save(shared / "run", model, {});
      CHECK(test::read_file<float>(shared / "m.h5", "out") == floats{0, 3, 1, 4, 2, 5});
      for (const bool resumes : {false, true}) {
        std::fill(memory.begin(), memory.end(), -1.0F);
        resumes ? void(as::resume(shared / "run", model, {}))
                : void(as::load(shared / "m.h5", model, {.ignore = {"in"}}));
        CHECK(memory == test::ramp<float>(6, 0));
      }
    });
  });
}

TEST_CASE("a resumed rank gets its own task's state, though no tensor has that scope, and the run's switches") {
  test::on_ranks(4, [](test::world_type& world) {
    test::in_a_folder(world, [&](const test::fs::path& shared) {
      for (const int in_first_task : {2, 3}) {
        const std::string name = world.rank() < in_first_task ? "a" : "b";
        as::model model{as::topology(world, as::by_key<test::task>(name))};
        const auto head = as::parameter<as::local, float>(model, "head", {1});
        model.commit();
        as::optimizer optimizer(model, as::sgd{.momentum = 0.5});
        if (in_first_task == 2) {
          head.value()[0] = name[0];
          optimizer.rule().nesterov = true;
          optimizer.settings().skips_nonfinite = true;
          as::save(shared / "run", model, optimizer, {.own_bytes = name});
        } else {
          const as::resumed_run resumed = as::resume(shared / "run", model, optimizer);
          CHECK((head.value()[0] == name[0] && resumed.own_bytes.value_or(name) == name && !resumed.has_same_ranks));
          CHECK((optimizer.rule().nesterov && optimizer.settings().skips_nonfinite == true));
        }
      }
    });
  });
}

TEST_CASE("optimizers in another order are refused") {
  test::on_ranks(2, [](test::world_type& world) {
    as::model model{as::topology(world)};
    as::parameter<as::global, float>(model, "a", {1});
    as::parameter<as::global, float>(model, "b", {1});
    model.commit();
    const as::optimizer a(model, as::sgd{}, {.parameters = {"a"}});
    const as::optimizer b(model, as::sgd{}, {.parameters = {"b"}});
    test::in_a_folder(world, [&](const test::fs::path& shared) {
      test::check_throws([&] { as::save(shared / "run", model, {a, a}); }, {"listed twice"});
      as::save(shared / "run", model, {a, b}, {.step = 3});
      test::check_throws<as::error>([&] { as::resume(shared / "run", model, {b, a}); }, {"sgd of a", "in that order"});
      CHECK(as::resume(shared / "run", model, {a, b}).step == 3);
    });
  });
}

TEST_CASE("a list loads by position, in numeric order") {
  test::on_ranks(3, [](test::world_type& world) {
    const test::fs::path list = ALLSYNC_DATA_DIR "/checkpoints/list_0.h5";
    const test::fs::path nested = ALLSYNC_DATA_DIR "/checkpoints/nested_0.h5";
    std::vector<std::pair<std::string, int>> sizes;
    for (int index = 0; index < 12; ++index) {
      sizes.emplace_back(std::string(1, static_cast<char>('z' - index)), index + 1);
    }
    plain_model m(world, sizes);
    as::buffer<as::global, float>(m.model, "not in the list", {1});
    m.model.commit();
    as::load_by_position(list, m.model);
    for (int index = 0; index < 12; ++index) {
      CHECK(m.values[sizes[index].first] == test::read_file<float>(list, std::to_string(index)));
    }
    plain_model two(world, {{"b", 1}, {"a", 2}});
    two.model.commit();
    test::check_fails([&] { as::load_by_position(list, two.model); }, {"12 tensors", "2 parameters"});
    test::check_fails([&] { as::load_by_position(nested, two.model); }, {"\"layers/2\"", "group"});
    as::load_by_position(nested, two.model, {.group = "layers"});
    CHECK(two.values["a"] == test::read_file<float>(nested, "layers/1"));
  });
}

TEST_CASE("a pretrained embedding is cut, scaled and frozen") {
  test::on_ranks(2, [](test::world_type& world) {
    const test::scratch folder;
    const test::fs::path path =
        test::write_file(folder / "e.safetensors", {{"glove", test::ramp<float>(20, 2, 2), {5, 4}}});
    as::model model{as::topology(world)};
    const as::name_scope in("text");
    const auto fixed = as::parameter<as::global, float>(model, "fixed", {2, 4});
    const auto tuned = as::parameter<as::global, double>(model, "tuned", {3, 4});
    as::parameter<as::global, float>(model, "long", {6, 4});
    as::load_embedding(path, model, "fixed", {.divide_by_sqrt_width = true, .freeze = true});
    model.commit();
    as::load_embedding(path, model, "tuned");
    CHECK(test::read(world, tuned.value()) == test::ramp<double>(12, 2, 2));
    test::check_fails([&] { as::load_embedding(path, model, "tuned", {.freeze = true}); }, {"before commit"});
    test::check_fails([&] { as::load_embedding(path, model, "long"); }, {"float32[5x4]", "at least 6 rows of 4"});

    as::optimizer optimizer(model, as::sgd{.lr = 1});
    fixed.gradient()[0] = 1;
    tuned.gradient()[0] = 1;
    optimizer.step();
    CHECK(test::read(world, fixed.value()) == test::ramp<float>(8, 1));
    CHECK(tuned.value()[0] == 1);
  });
}

TEST_CASE("a run resumes with its tensors in another order in memory, and with state that each host has a copy of") {
  const test::scratch folder;
  test::network({0, 0, 1, 1}).run([&](test::world_type& world) {
    const auto train = [&](const as::extents& order, bool overlap, int first_step, int steps) {
      as::model model{as::topology(world)};
      const auto w = as::parameter<as::global, float>(model, "w", {4, 5, 3});
      model.core()->last_added().memory_order = order;
      model.commit();
      as::optimizer optimizer(model, as::sgd{.lr = 1, .momentum = 0.5}, {.overlap = overlap});
      as::detail::tensor_ref logical = model.core()->entries()[0].logical_value();
      if (first_step > 0) {
        as::resume(folder.path(), model, optimizer);
      }
      logical.data = reinterpret_cast<std::byte*>(w.gradient().data());
      for (int step = first_step; step < first_step + steps; ++step) {
        world.store(logical, reinterpret_cast<const std::byte*>(test::ramp<float>(60, step).data()));
        optimizer.step();
      }
      as::save(folder.path(), model, optimizer);
      return test::read_file<float>(folder.path(), "w");
    };
    const floats unbroken = train({}, false, 0, 4);
    train({2, 0, 1}, true, 0, 1);
    train({1, 2, 0}, false, 1, 1);
    train({}, true, 2, 1);
    CHECK(train({}, true, 3, 1) == unbroken);
  });
}
