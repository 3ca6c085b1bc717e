// The parts of starting NCCL that need no GPU.
#include "../support/world.hpp"

#include <allsync/nccl.hpp>

#include <filesystem>
#include <fstream>
#include <map>

namespace {

as::nccl::launch launch_with(const std::map<const char*, const char*>& variables) {
  const auto clear = [&](const void* /*unused*/) {
    for (const auto& variable : variables) {
      unsetenv(variable.first);
    }
  };
  const std::unique_ptr<const void, decltype(clear)> restore(&variables, clear);
  for (const auto& [name, value] : variables) {
    setenv(name, value, 1);
  }
  return as::nccl::launch::from_environment();
}

} // namespace

TEST_CASE("a rank's place comes from its launcher's variables") {
  const auto as_tuple = [](as::nccl::launch place) { return std::tuple(place.rank, place.size, place.local_rank); };
  CHECK(as_tuple(launch_with({})) == std::tuple(0, 1, 0));
  CHECK(as_tuple(launch_with({{"SLURM_PROCID", "9"}, {"SLURM_STEP_NUM_TASKS", "16"}, {"SLURM_LOCALID", "1"}})) ==
        std::tuple(9, 16, 1));
  CHECK(
      as_tuple(launch_with({{"RANK", "5"}, {"WORLD_SIZE", "8"}, {"LOCAL_RANK", "1"}, {"SLURM_STEP_NUM_TASKS", "2"}})) ==
      std::tuple(5, 8, 1));
  test::check_throws<as::error>([] { launch_with({{"RANK", "1x"}, {"WORLD_SIZE", "8"}}); }, {"RANK", "\"1x\""});
  test::check_throws<as::error>([] { launch_with({{"RANK", "1"}, {"WORLD_SIZE", "8"}}); }, {"LOCAL_RANK", "not set"});
  test::check_throws<as::error>(
      [] {
        launch_with({{"RANK", "8"}, {"WORLD_SIZE", "8"}, {"LOCAL_RANK", "0"}});
      },
      {"RANK is 8"});
}

TEST_CASE("the id file ignores what a killed job left, and leaves nothing") {
  const std::filesystem::path folder = "id_file_test";
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  std::ofstream(folder / "id.1.question") << "0123456789abcdef";
  std::ofstream(folder / "id.1.answer") << "0123456789abcdef" << std::string(sizeof(ncclUniqueId), 's');
  as::threads::run(3, [&](auto& world) {
    std::this_thread::sleep_for(std::chrono::milliseconds(world.rank() * 20));
    ncclUniqueId id{};
    id.internal[5] = world.rank() == 0 ? 'x' : '-';
    as::nccl::id_file(folder / "id")(id, {world.rank(), world.size(), 0});
    CHECK(id.internal[5] == 'x');
  });
  CHECK(std::filesystem::is_empty(folder));

  ncclUniqueId id{};
  test::check_throws<as::timeout_error>(
      [&] {
        as::nccl::id_file(folder / "id", std::chrono::milliseconds(30))(id, {0, 3, 0});
      },
      {"ranks 1, 2"});
  test::check_throws<as::error>(
      [&] {
        as::nccl::id_file(folder / "no" / "id")(id, {1, 2, 0});
      },
      {"cannot write", "No such file"});
  std::filesystem::remove_all(folder);
}
