#include "../checkpoint/scratch.hpp"

#include <allsync/layout.hpp>

#include <set>

TEST_CASE("a layout file gives a topology and the task weights") {
  test::on_ranks(4, [](test::world_type& world) {
    test::in_a_folder(world, [&](const test::fs::path& folder) {
      const test::fs::path path = folder / "layout.yaml";
      test::on_first_rank(world, [&] {
        test::write_text(path, "tasks:\n"
                               "  - {name: a, ratio: 1, weight: 6, share: {backbone: 0}}\n"
                               "  - &small {name: b, ratio: 0.5, share: {backbone: 0, neck: x}}\n"
                               "  - {<<: *small, name: c}\n");
      });
      const auto placed = as::load_layout<test::task, test::backbone, test::neck>(world, path);
      CHECK(to_string(placed.topology) ==
            "task: {ranks 0, 1} {rank 2} {rank 3}\nbackbone: {ranks 0-3}\nneck: {ranks 0, 1} {ranks 2, 3}\n");
      CHECK(placed.task.name == std::string(1, "aabc"[world.rank()]));

      as::model model(placed.topology);
      const auto trunk = as::parameter<test::backbone, float>(model, "trunk", {1});
      model.commit();
      as::weigh_tasks<test::task>(model, placed.task.weight);
      trunk.gradient()[0] = 8.0F * static_cast<float>(placed.task_index + 1);
      model.allreduce_gradients();
      CHECK(trunk.gradient()[0] == 6 + 2 + 3);

      test::check_fails([&] { as::load_layout<test::task, test::backbone>(world, path); },
                        {"layout.yaml:3: the program has no scope \"neck\"", "task, backbone"});
      test::check_fails([&] { as::load_layout<test::task>(world, folder / "gone.yaml"); },
                        {"gone.yaml", "No such file"});
    });
  });
}

TEST_SUITE_BEGIN("one process");

TEST_CASE("the published layout has its groups on 64 ranks") {
  const as::layout layout = as::read_layout(ALLSYNC_DATA_DIR "/layouts/path_vit_b.yaml");
  std::set<std::vector<int>> rank_sets;
  std::map<std::string, std::vector<std::size_t>> sizes;
  std::vector<int> roots;
  for (const std::string scope : {"task", "backbone", "neck", "decoder"}) {
    for (const std::vector<int>& ranks : layout.groups(scope, 64).groups()) {
      rank_sets.insert(ranks);
      sizes[scope].push_back(ranks.size());
      roots.insert(roots.end(), scope == "task" ? 1 : 0, ranks[0]);
    }
  }
  rank_sets.insert(roots);
  CHECK(sizes["task"].size() == 25);
  CHECK(sizes["backbone"] == std::vector<std::size_t>{64});
  CHECK(sizes["neck"] == std::vector<std::size_t>{13, 10, 3, 2, 4, 32});
  CHECK(sizes["decoder"].size() == 24);
  CHECK(rank_sets.size() == 33);
  CHECK(layout.tasks[18].weight == 12.8);
  test::check_fails([&] { layout.assign(96); }, {"path_vit_b.yaml:5: task \"task2\"", "64 or 128"});
}

TEST_CASE("a layout is read as people type it") {
  const as::layout layout =
      as::parse_layout("\xef\xbb\xbf---\r\ntasks:\r\n- name: 7\r\n  ratio: \"2.0\"\r\n  weight: 1_000\r\n"
                       "  share: {neck: 01}\r\n- {name: b, ratio: +4, share: {neck: '1'}}\r\n"
                       "- name: c\r\n  ratio: 2\r\n  share:\r\n---\r\n");
  CHECK(to_string(layout.groups("neck", 4)) == "neck: {ranks 0-2} {rank 3}");
  CHECK(layout.tasks[0].weight == 1000);
  CHECK(as::parse_layout("# old Mac\rtasks:\r- name: a\r- name: b\r").tasks.size() == 2);
}

TEST_CASE("a mistake in a layout names its line and the cure") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"- {name: b, wieght: 2}", ":3: unknown key \"wieght\"; did you mean \"weight\"?"},
      {"- {name: b, name: c}", ":3: the key \"name\" is there twice"},
      {"- {name: a}", ":3: there is a task \"a\" already"},
      {"- {ratio: 1}", ":3: give this task a name"},
      {"- name: b\n  ratio: 0", ":4: ratio must be above 0"},
      {"- name: b\n  weight: 1,5", ":4: weight must be a number"},
      {"- {name: b, weight: .nan}", ":3: weight must be a number"},
      {"- {name: b, share: [neck]}", ":3: share must give an id"},
      {"- {name: b, share: {neck:0}}", ":3: the id for scope \"neck:0\""},
      {"- {name: b, share: {local: 0}}", ":3: scope \"local\" is built in"},
      {"- {name: b, share: {neck: a}}", ":3: the id \"a\" is the name of a task"},
      {"- {name: \"b\\e\"}", "b\\x1b"},
      {"- {name: b, share: {n: x}}\n- {name: c, share: {n: X.}}", ":4: the id \"X.\" is nearly that on line 3"},
      {"- {name: b, share: {n: 1}}\n- {name: c, share: {n: \uff11}}", "is nearly that on line 3"},
      {"```", "remove the lines"},
      {"- {name: caf\xe9}", "save the file as UTF-8"},
      {"- &loop {name: b, <<: *loop}", "merges"},
      {"- name: b\n\tratio: 1", "not tabs"},
      {"- " + std::string(5000, '['), "nested too deeply"},
      {"---\ntasks: []", ":4: a second YAML document"},
      {"task: 1", ":3: unknown key \"task\"; did you mean \"tasks\"?"}};
  for (const auto& one : cases) {
    test::check_fails([&] { as::parse_layout("tasks:\n- {name: a}\n" + one.first + "\n"); }, {one.second});
  }
  test::check_fails([] { as::parse_layout("# nothing\n"); }, {"plan --template"});
}

TEST_SUITE_END();
