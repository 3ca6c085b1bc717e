#include "../checkpoint/scratch.hpp"
#include "../support/buffer.hpp"

#include <allsync/probe.hpp>

#include <cmath>
#include <complex>

TEST_CASE("probes with different keys on different ranks are reduced, and cleared") {
  test::on_ranks(2, [](test::world_type& world) {
    const bool is_first = world.rank() == 0;
    as::probes probes;
    probes.record(is_first ? "a" : "c", is_first ? 1 : 5);
    probes.record(is_first ? "b" : "a", is_first ? 10 : 3);
    const as::probe_report report = as::gather_probes(world, probes, as::mean);
    CHECK(report.probes.size() == 3);
    CHECK(report["a"].number() == 2);
    CHECK(report["b"].number() == 10);
    CHECK(report["c"].number() == 5);
    CHECK(report["c"].ranks == std::vector{1});
    CHECK(as::gather_probes(world, probes).probes.empty());

    constexpr std::int64_t odd = (std::int64_t{1} << 53) + 1;
    const as::name_scope in("eval");
    probes.record("loss", is_first ? 1.0 : 3.0, as::weighted_by{is_first ? 1 : 3});
    probes.record("loss", std::nan(""), as::weighted_by{0});
    probes.record("tokens", odd, as::sum);
    probes.record("tokens", world.rank(), as::sum);
    probes.record("least", is_first ? UINT64_MAX : UINT64_MAX - 1, as::min);
    probes.record("most", is_first ? 5.0F : std::nanf(""), as::max);
    probes.record("peak", as::float16(is_first ? -2.5F : -4.0F), as::max);
    probes.record("last", -1);
    probes.record("last", world.rank() + 0.5);
    const as::probe_report next = as::gather_probes(world, probes);
    CHECK(next["eval/loss"].number() == 2.5);
    CHECK(next["eval/tokens"].values[0] == as::probe_value(2 * odd + 1));
    CHECK(next["eval/least"].values[0] == as::probe_value(UINT64_MAX - 1));
    CHECK(std::isnan(next["eval/most"].number()));
    CHECK(next["eval/peak"].number() == -2.5);
    CHECK(next["eval/last"].numbers() == std::vector{0.5, 1.5});
    test::check_fails([&] { next["eval/last"].number(); }, {"\"eval/last\"", "as::mean"});
  });
}

TEST_CASE("lists and tensors join in rank order within a scope, and counts add up over the run") {
  test::on_every_world([](test::world_type& world) {
    const as::topology topo(world, as::by_stride<test::task>(2));
    const int rank = world.rank();
    as::probes probes;
    for (int round = 1; round <= 2; ++round) {
      const std::vector<int> cells = test::ramp<int>(std::size_t{1500} * rank, 10000 * rank + round);
      probes.record("rows", as::view(cells.data(), {250 * rank, 3}, {6, 1}));
      probes.record("rows", as::view(&rank, {0, 3}));
      probes.record("ids", std::vector<int>(rank, rank));
      probes.record("ids", std::array{round});
      probes.record("host", "node" + std::to_string(rank));
      probes.count("labels", std::vector{7, 7, rank});
      probes.count("words", "the");
      const as::probe_report report = as::gather_probes<test::task>(topo, probes);

      std::vector<int> rows;
      std::vector<double> ids;
      as::probe_counts labels;
      for (int peer = rank % 2; peer < world.size(); peer += 2) {
        for (int cell = 0; cell < 750 * peer; ++cell) {
          rows.push_back(10000 * peer + round + cell / 3 * 6 + cell % 3);
        }
        ids.insert(ids.end(), peer, peer);
        ids.push_back(round);
        labels[std::int64_t{7}] += std::uint64_t{2} * round;
        labels[std::int64_t{peer}] += round;
      }
      const auto joined = report["rows"].tensor<int>();
      CHECK(joined.shape() == as::extents{rows.size() / 3, 3});
      CHECK(std::equal(rows.begin(), rows.end(), joined.begin(), joined.end()));
      CHECK(report["ids"].numbers() == ids);
      CHECK(report["host"].strings()[rank / 2] == "node" + std::to_string(rank));
      CHECK(report["labels"].counts == labels);
      CHECK(report["labels"].frequencies().at(std::int64_t{7}) == doctest::Approx(2.0 / 3));
    }
    as::probes resumed;
    resumed.add_counts(probes.saved_counts());
    test::check_fails([&] { resumed.add_counts(probes.saved_counts().substr(0, 30)); }, {"cut short"});
    resumed.record("row", as::view(&rank));
    const as::probe_report at_root = as::gather_probes(world, resumed, {}, as::root{world.size() - 1});
    CHECK(at_root.is_first == (rank == world.size() - 1));
    CHECK(at_root.probes.empty() == !at_root.is_first);
    if (at_root.is_first) {
      CHECK(at_root["words"].counts.at("the") == 2 * world.size());
      CHECK(at_root["row"].tensor<int>()[rank] == rank);
    }
  });
}

TEST_CASE("ranks that disagree on a probe all hear of it") {
  test::on_ranks(2, [](test::world_type& world) {
    const std::vector<float> cells(6);
    as::probes probes;
    const auto check_refused = [&](std::initializer_list<std::string_view> phrases) {
      test::check_throws([&] { static_cast<void>(as::gather_probes(world, probes)); }, phrases);
      probes.clear();
    };
    probes.record("x", as::view(cells.data(), {2, 2 + world.rank()}));
    check_refused({"\"x\"", "rank 0 has a tensor float32[*x2]", "rank 1 has a tensor float32[*x3]"});
    world.rank() == 0 ? probes.record("x", 1, as::sum) : probes.record("x", 1, as::max);
    check_refused({"with sum", "with max"});
    probes.record("x", 1);
    world.rank() == 0 ? probes.record("x", 2) : probes.record("x", "text");
    check_refused({"rank 1 refused", "and then a string"});
    probes.record("x", 1, as::weighted_by{-world.rank()});
    check_refused({"rank 1 refused", "weight"});
    CHECK(as::gather_probes(world, probes).probes.empty());
  });
}

TEST_CASE("a log has a line for each group, and its tensors beside it") {
  test::on_ranks(4, [](test::world_type& world) {
    test::in_a_folder(world, [&](const test::fs::path& folder) {
      const test::fs::path path = folder / "log.jsonl";
      test::on_first_rank(world, [&] { test::write_text(path, "{\"step\":1}\n{\"step\":2,\"probes\":{\"cut sh"); });
      const as::topology topo(world, as::by_key<test::task>(world.rank() < 2 ? "a" : "b"));
      const auto value = static_cast<float>(world.rank());
      as::probes probes;
      probes.record("loss", -HUGE_VAL, as::sum);
      probes.record("note", "\"two\"\nlines \xff");
      probes.record("list", std::vector{value});
      probes.record("rows", as::view(&value, {1, 1}));
      const std::complex<double> wave(value, -1);
      probes.record("wave \xff", as::view(&wave));
      probes.count("seen", world.rank() % 2 == 0 ? "x" : "y");
      const as::probe_report report = as::gather_probes<test::task>(topo, probes);
      as::log_probes(path, world, 2, report);
      test::check_fails([&] { as::log_probes(path / "below a file", world, 2, report); }, {"log.jsonl"});

      std::ifstream log(path);
      std::map<std::string, nlohmann::json> lines;
      for (std::string line; std::getline(log, line);) {
        const auto parsed = nlohmann::json::parse(line);
        lines[parsed.value("group", "")] = parsed;
      }
      CHECK(lines.size() == 3);
      nlohmann::json& line = lines["b"];
      CHECK(line["ranks"] == "2, 3");
      CHECK(line["probes"]["loss"] == "-Infinity");
      CHECK(line["probes"]["note"]["3"] == "\"two\"\nlines \ufffd");
      CHECK(line["probes"]["list"].dump() == "[2.0,3.0]");
      CHECK(line["counts"]["seen"].dump() == R"({"counts":[1,1],"frequencies":[0.5,0.5],"values":["x","y"]})");
      CHECK(test::read_file<float>(folder / line["probes"]["rows"]["file"].get<std::string>(), "rows") ==
            std::vector<float>{2, 3});
      nlohmann::json& waves = line["probes"]["wave \ufffd"];
      CHECK(test::read_file<double>(folder / waves["file"].get<std::string>(), waves["tensor"]) ==
            std::vector<double>{2, -1, 3, -1});
    });
  });
}
