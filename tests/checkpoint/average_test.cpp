#include "../support/buffer.hpp"
#include "scratch.hpp"

#include <allsync/hdf5.hpp>

#include <cmath>
#include <limits>
#include <random>

namespace {

const test::fs::path samples = ALLSYNC_DATA_DIR "/checkpoints";

/// The mean of one tensor in each of several files.
template <class T>
std::vector<T> mean_of(const std::vector<std::vector<T>>& inputs, const std::vector<double>& weights = {}) {
  const test::scratch folder;
  std::vector<test::fs::path> paths;
  for (const std::vector<T>& input : inputs) {
    paths.push_back(test::write_file(folder / std::to_string(paths.size()), {{"x", input}}));
  }
  return test::read_file<T>(as::average(paths, folder / "mean", {.weights = weights}).path, "x");
}

bool are_the_same(const test::fs::path& a, const test::fs::path& b) {
  return as::diff(as::open_checkpoint(a), as::open_checkpoint(b)).empty();
}

} // namespace

TEST_SUITE_BEGIN("one process");

TEST_CASE("the sample checkpoints average to their means") {
  const test::scratch folder;
  for (const std::string name : {"mixed_?.safetensors", "list_?.h5", "nested_?.h5"}) {
    const auto path = [&](const std::string& part) {
      return samples / std::string(name).replace(name.find('?'), 1, part);
    };
    const as::write_report report = as::average({path("0"), path("1"), path("2")}, folder / name);
    CHECK(are_the_same(report.path, path("mean")));
    CHECK(report.differing_integers.size() == (name[0] == 'l' ? 0 : 3));
  }
  CHECK(as::open_checkpoint(folder / "list_?.h5").at("10").compression == 9);
  as::average({samples / "sharded_0", samples / "mixed_1.safetensors", samples / "mixed_2.safetensors"},
              folder / "shards");
  CHECK(are_the_same(folder / "shards", samples / "mixed_mean.safetensors"));
  CHECK(test::entries_in(folder / "shards") == 3);
  CHECK(test::contents_of(folder / "mixed_?.safetensors").size() % 8 == 142 % 8); // its data is aligned
}

TEST_CASE("integer means are exact, and rounded toward zero") {
  constexpr std::int64_t odd = (std::int64_t{1} << 53) + 1;
  CHECK(mean_of<std::int64_t>({{odd, 1, -1, INT64_MIN, INT64_MAX}, {odd, 2, -2, INT64_MIN, INT64_MAX - 1}}) ==
        std::vector<std::int64_t>{odd, 1, -1, INT64_MIN, INT64_MAX - 1});
  CHECK(mean_of<std::uint64_t>({{UINT64_MAX, 0}, {UINT64_MAX, 10}}, {0.1, 0.9}) ==
        std::vector<std::uint64_t>{UINT64_MAX, 9});
  CHECK(mean_of<std::int8_t>({{0, -128}, {10, -128}, {20, 127}}, {0.1, 0.2, 0.7}) == std::vector<std::int8_t>{16, 50});
  CHECK(mean_of<std::int64_t>({{odd, 3}, {odd, 3}, {odd, 9}}, {1.0 / 3, 1e-9 / 7, 0}) ==
        std::vector<std::int64_t>{odd, 3});
}

TEST_CASE("floats add up in float64 and are rounded once") {
  using half = as::float16;
  constexpr double most = std::numeric_limits<double>::max();
  constexpr float infinity = std::numeric_limits<float>::infinity();
  CHECK(mean_of<float>({{1e8F, 3e38F, infinity}, {3, 3e38F, 1}, {-1e8F, 3e38F, 1}}) ==
        std::vector<float>{1, 3e38F, infinity});
  CHECK(mean_of<double>({{most, 5e-324}, {most, 5e-324}}) == std::vector<double>{most, 5e-324});
  CHECK(mean_of<float>({{std::nanf("")}, {2}, {6}}, {0, 3e300, 1e300}) == std::vector<float>{3});
  CHECK(std::signbit(mean_of<float>({{-0.0F}, {-0.0F}})[0]));
  CHECK(mean_of<std::complex<float>>({{{1, 2}}, {{3, 6}}}) == std::vector<std::complex<float>>{{2, 4}});
  // Just above a tie, which a float32 on the way would round down to it.
  const std::vector<half> low(9, half(1));
  const std::vector<half> high(9, half(1 + 0x1p-10F));
  CHECK(mean_of<half>({low, high}, {1, 1 + 1e-9}) == high);
  CHECK(mean_of<half>({low, high}) == low);
}

TEST_CASE("random checkpoints in mixed formats give the mean of a plain loop") {
  std::mt19937 random(6);
  for (int round = 0; round < 6; ++round) {
    const test::scratch folder;
    const auto extent = [&](int most) { return static_cast<std::int64_t>(1 + random() % most); };
    const std::vector<std::int64_t> shape{extent(5), extent(round == 0 ? 3 : 400), round < 2 ? 700 : extent(90)};
    const auto size = static_cast<std::size_t>(shape[0] * shape[1] * shape[2]);
    std::vector<test::fs::path> inputs;
    std::vector<double> weights;
    std::vector<double> totals(size);
    for (std::int64_t left = round == 0 ? 20 : 1 + extent(2); left > 0; --left) {
      weights.push_back(static_cast<double>(extent(4)));
      std::vector<float> values(size);
      for (std::size_t index = 0; index < size; ++index) {
        totals[index] += weights.back() * (values[index] = static_cast<float>(random() % 255) / 8);
      }
      const test::fs::path plain = test::write_file(folder / "plain", {{"a/x", values, shape}});
      const bool is_hdf5 = random() % 2 == 0;
      inputs.push_back(
          as::convert(plain, folder / (std::to_string(left) + (is_hdf5 ? ".h5" : ".safetensors")),
                      {.type = inputs.empty() || random() % 2 == 0 ? as::dtype::float32 : as::dtype::bfloat16,
                       .compression = is_hdf5 ? static_cast<int>(random() % 2) : 0})
              .path);
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    std::vector<float> expected(size);
    std::transform(totals.begin(), totals.end(), expected.begin(),
                   [&](double sum) { return static_cast<float>(sum / total); });
    as::average(inputs, inputs.back(), {.weights = weights});
    CHECK((test::read_file<float>(inputs.back(), "a/x") == expected));
  }
}

TEST_CASE("inputs that do not pair up are refused by name, and nothing is written") {
  const test::scratch folder;
  const std::vector<float> two{1, 2};
  const auto both = test::write_file(folder / "both", {{"a", two}, {"b", two}});
  const auto one = test::write_file(folder / "one", {{"a", two}});
  const auto tall = test::write_file(folder / "tall", {{"a", two, {2, 1}}});
  const auto whole = test::write_file(folder / "whole", {{"a", std::vector<int>{1, 2}}});
  const auto out = folder / "out";
  test::check_fails([&] { as::average({both, one}, out); }, {"/one\": it lacks \"b\""});
  test::check_fails([&] { as::average({one, both}, out); }, {"/both\": it has \"b\""});
  test::check_fails([&] { as::average({one, tall}, out); }, {"/tall\": tensor \"a\" is float32[2x1]", "float32[2]"});
  test::check_fails([&] { as::average({one, whole}, out); }, {"int32[2]"});
  test::check_fails([&] { as::average({one, one}, out, {.weights = {1}}); }, {"1 weights for 2"});
  test::check_fails([&] { as::average({one, one}, out, {.weights = {2, -1}}); }, {"not negative"});
  test::check_fails([&] { as::average({one, one}, out, {.weights = {0, 0}}); }, {"positive"});
  test::check_fails([&] { as::convert(one, folder / "out.pt"); }, {"does not write"});
  test::check_fails([&] { as::convert(one, out, {.compression = 4}); }, {"only HDF5"});
  CHECK(test::entries_in(folder.path()) == 4);
}

TEST_CASE("a type without arithmetic is copied if it is equal in all inputs") {
  const test::scratch folder;
  const auto write = [&](const std::string& name, std::uint8_t last) {
    test::named_tensor tiny("tiny", std::vector<std::uint8_t>{1, last});
    tiny.stored.type.reset();
    tiny.stored.foreign_type = "F8_E4M3";
    return test::write_file(folder / name, {tiny});
  };
  CHECK(as::average({write("a", 2), write("b", 2)}, folder / "out").copied == std::vector<std::string>{"tiny"});
  test::check_fails(
      [&] {
        as::average({folder / "a", write("c", 3)}, folder / "out");
      },
      {"/c\": tensor \"tiny\"", "F8_E4M3"});
  test::check_fails([&] { as::convert(folder / "a", folder / "out.h5"); }, {"\"tiny\"", "F8_E4M3"});
  CHECK(test::contents_of(folder / "out") == test::contents_of(folder / "a"));
  CHECK(test::entries_in(folder.path()) == 4);
}

TEST_CASE("a conversion in place is whole, or leaves the checkpoint as it was") {
  const test::scratch folder;
  const auto plain = test::write_file(
      folder / "plain", {{"w", std::vector<float>{1.5, 2}}, {"mask", std::vector<float>{-1e9}}}, {{"k", "v"}});
  for (const std::string name : {"m.safetensors", "m.h5", "shards"}) {
    const test::fs::path path = folder / name;
    const test::fs::path file = as::convert(plain, path, {.shard_bytes = name == "shards" ? 4U : 0U}).path;
    test::fs::permissions(file, test::fs::perms::owner_read);
    test::check_fails([&] { as::convert(path, path, {.type = as::dtype::float16}); },
                      {"\"mask\"", "too large for float16"});
    test::check_fails(
        [&] {
          as::convert(path, path, {.on_progress = [](auto done, auto all) {
                        if (done == all) {
                          throw as::error("stop");
                        }
                      }});
        },
        {"stop"});
    CHECK(are_the_same(path, plain));
    as::convert(path, path, {.type = as::dtype::float16, .keep = {"m*"}});
    CHECK(as::open_checkpoint(path).at("w").type == as::dtype::float16);
    CHECK(as::diff(as::open_checkpoint(path), as::open_checkpoint(plain), {.ignore_types = true}).empty());
    CHECK(test::fs::status(file).permissions() == test::fs::perms::owner_read);
  }
  CHECK(test::entries_in(folder.path()) == 4);
  CHECK(test::entries_in(folder / "shards") == 3);
  CHECK(as::convert(folder / "m.safetensors", folder.path()).path == folder / "model.safetensors"); // not the input
  for (const std::string name : {"", "/a", "a//b", "w/x"}) {
    const auto odd = test::write_file(folder / "odd", {{name, std::vector<float>{1}}, {"w", std::vector<float>{1}}});
    test::check_fails([&] { as::convert(odd, folder / "odd.h5"); }, {"odd.h5", "HDF5"});
  }
}

TEST_CASE("other checkpoints in an output's folder are neither harmed nor mistaken for it") {
  const test::scratch folder;
  const test::fs::path input = samples / "mixed_0.safetensors";
  const test::fs::path best = as::convert(input, folder / "a/model-best.safetensors.index.json").path;
  test::fs::copy_file(best, folder / "a/model.safetensors.index.json");
  as::convert(input, folder / "a/model.safetensors.index.json");
  CHECK(are_the_same(best, input));

  as::convert(input, folder / "b/old.safetensors.index.json");
  as::convert(input, folder / "b/");
  test::check_throws<as::error>([&] { as::open_checkpoint(folder / "b"); }, {"several checkpoints"});
}

TEST_CASE("integers that differ are reported whatever their weights") {
  const test::scratch folder;
  const std::vector inputs{test::write_file(folder / "0", {{"n", std::vector{1}}}),
                           test::write_file(folder / "1", {{"n", std::vector{2}}})};
  CHECK(as::average(inputs, folder / "mean", {.weights = {0, 1}}).differing_integers == std::vector<std::string>{"n"});
}

TEST_CASE("diff finds each kind of difference") {
  const test::scratch folder;
  constexpr std::int64_t large = std::int64_t{1} << 60;
  const float nan = std::nanf("");
  const auto a = as::open_checkpoint(test::write_file(folder / "a",
                                                      {{"f", std::vector<float>{nan, 0.0F, 1, 8}},
                                                       {"i", std::vector{large}},
                                                       {"n", std::vector<float>{nan}},
                                                       {"only a", std::vector{1}}},
                                                      {{"k", "1"}}));
  const auto b = as::open_checkpoint(test::write_file(folder / "b", {{"f", std::vector<float>{nan, -0.0F, 1.5, 10}},
                                                                     {"i", std::vector{large + 1}},
                                                                     {"n", std::vector<float>{1}},
                                                                     {"only b", std::vector{1}}}));
  const as::difference found = as::diff(a, b);
  REQUIRE(found.tensors.size() == 5);
  CHECK((found.tensors[0].unequal == 2 && found.tensors[0].largest == 2));
  CHECK((found.tensors[1].unequal == 1 && found.tensors[1].largest == 1));
  CHECK(std::isinf(found.tensors[2].largest));
  CHECK((found.tensors[3].second.empty() && found.tensors[4].first.empty()));
  CHECK(found.metadata == std::vector<std::string>{"k"});
  CHECK(as::diff(a, b, {.absolute = 0.5}).tensors[0].unequal == 1);
  CHECK(as::diff(a, b, {.relative = 0.5}).tensors[0].name == "n");
}

TEST_CASE("diff compares integers with floats if it ignores types") {
  const test::scratch folder;
  const auto a = as::open_checkpoint(test::write_file(folder / "a", {{"x", std::vector{1, 2, 3, 4}}}));
  const auto b = as::open_checkpoint(test::write_file(folder / "b", {{"x", std::vector<float>{1, 2, 3, 4.5}}}));
  CHECK(as::diff(a, b, {.ignore_types = true}).tensors.at(0).unequal == 1);
  CHECK(as::diff(a, b, {.absolute = 0.5, .ignore_types = true}).empty());
  CHECK(!as::diff(a, b, {.absolute = 0.5}).empty());
}

TEST_SUITE_END();
