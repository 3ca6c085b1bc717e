#include "read_all.hpp"
#include "scratch.hpp"

#include <cstring>
#include <random>

namespace {

std::string framed(const std::string& header, std::size_t data_bytes = 0) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + std::string(data_bytes, 'x');
}

std::string entry(const std::string& shape, const std::string& offsets, const std::string& type = "U8") {
  return R"({"dtype":")" + type + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

} // namespace

TEST_SUITE_BEGIN("one process");

TEST_CASE("a file that is no good checkpoint gets an error with its name and the cause") {
  const test::scratch folder;
  const std::string two = entry("[2]", "[0,2]");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "empty"},
      {"abc", "cut short"},
      {framed("{}").substr(0, 9), "cut short"},
      {std::string(7, '\xff') + "\x7f{}", "the limit is 100000000"},
      {framed("{\"a\":" + two + "}", 1), "cut short"},
      {framed("{\"a\":" + two + "}", 3), "1 bytes follow"},
      {framed("{\"a\":" + two + ",\"a\":" + entry("[2]", "[2,4]") + "}", 4), "\"a\" twice"},
      {framed("{\"a\":" + two + ",\"b\":" + two + "}", 2), "overlaps"},
      {framed("{\"a\":" + entry("[2]", "[1,3]") + "}", 3), "gap"},
      {framed("{\"a\":" + entry("[3]", "[0,2]") + "}", 2), "do not fit"},
      {framed("{\"a\":" + entry("[3]", "[0,1]", "F4") + "}", 1), "do not fit"},
      {framed("{\"a\":" + entry("[-2]", "[0,2]") + "}", 2), "whole numbers"},
      {framed("{\"a\":" + entry("[[2]]", "[0,2]") + "}", 2), "whole numbers"},
      {framed("{\"a\":" + entry("[4294967296,4294967296]", "[0,0]") + "}"), "2^48"},
      {framed("{\"a\\u001b\":" + entry("[2]", "[0,2]", "Q7") + "}", 2), "\"a\\x1b\" has the unknown dtype \"Q7\""},
      {framed("{\"a\":{\"dtype\":\"U8\"}}"), "needs a dtype, a shape"},
      {framed("{\"a\":{\"x\":" + std::string(100000, '[')), "nested"},
      {framed("{\"__metadata__\":{\"step\":1}}"), "strings"},
      {framed("[]"), "not a JSON object"},
      {framed("{\"\xff\":1}"), "corrupt"},
      {framed(std::string("{}\0x", 4)), "zero byte"},
      {"PK\3\4 archive/data.pkl", "safetensors.torch"},
      {"\x80\x02\x8a\x0al\xfc\x9c\x46\xf9 j\xa8P", "pickle"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {test::contents_of(ALLSYNC_DATA_DIR "/checkpoints/list_0.h5").substr(0, 3000), "cut short"}};
  for (const auto& one : cases) {
    test::check_fails([&] { as::open_checkpoint(test::write_text(folder / "bad.bin", one.first)); },
                      {"bad.bin", one.second});
  }
  const auto index = [&](const std::string& map) {
    return test::write_text(folder / "model.safetensors.index.json", "{\"weight_map\":" + map + "}");
  };
  test::write_text(folder / "s", framed("{\"a\":" + two + "}", 2));
  test::check_fails([&] { as::open_checkpoint(index(R"({"a":"s","b":"s"})")); }, {"/s\": it lacks tensor \"b\""});
  test::check_fails([&] { as::open_checkpoint(index(R"({"a":"../s"})")); }, {"not inside its folder"});
  test::check_fails([&] { as::open_checkpoint(index(R"({"a":"gone"})")); }, {"/gone", "No such file"});
  test::check_fails([&] { as::open_checkpoint(index(std::string(1000, '['))); }, {"nested"});
}

TEST_CASE("headers that the format allows are read") {
  const test::scratch folder;
  std::string header = R"({"__metadata__":null,"b10":{"x":[{"shape":1}],"data_offsets":[0,1],"shape":[],"dtype":"U8"},)"
                       "\"b2\":" +
                       entry("[1,1,1,1,1,1,1,1,1]", "[1,5]", "F32") + "}";
  header.resize(0x280, ' '); // whose length starts as a pickle does
  const as::checkpoint opened = as::open_checkpoint(test::write_text(folder / "odd", framed(header, 5)));
  CHECK(opened.tensors[0].name == "b2");
  CHECK(to_string(opened.at("b10")) == "uint8[]");
  CHECK(test::read_all(test::write_text(folder / "none", framed("{}"))) == 0);
}

TEST_CASE("a mutated safetensors file is refused, or is read to its end") {
  const test::scratch folder;
  const std::string sample = test::contents_of(ALLSYNC_DATA_DIR "/checkpoints/mixed_0.safetensors");
  const std::vector<std::string> pieces{
      "0", "9", "-", "1e9", "[", "]", "{", "}", ",", ":", "\"", "\\", "null", "18446744073709551615", "\xff", " "};
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string header = sample.substr(8, sample.size() - 8 - 142);
    for (auto left = 1 + random() % 2; left > 0; --left) {
      const std::size_t at = random() % header.size();
      header.replace(at, random() % 3,
                     round % 4 == 0 ? header.substr(random() % header.size(), random() % 40)
                                    : pieces[random() % pieces.size()]);
    }
    std::string bytes = framed(header, 142);
    if (round % 10 == 0) {
      bytes[random() % 8] = static_cast<char>(random());
    }
    if (const auto total = test::read_all(test::write_text(folder / std::to_string(round), bytes))) {
      CHECK(*total == 142);
      ++accepted;
    }
  }
  CHECK((accepted > 30 && accepted < 750));
}

TEST_SUITE_END();
