// Plays one scenario with real processes: faults FOLDER NAME VARIANT. tests/faults/check starts them and judges.
#include "endurance.hpp"
#include "lost_rank.hpp"

namespace {

void play(const scenario& run) {
  const auto number = [&] { return std::stoi(std::string(run.variant)); };
  if (run.name == "short_memory") {
    short_memory(run);
  } else if (run.name == "one_core") {
    one_core();
  } else if (run.name == "long_wait") {
    long_wait(run);
  } else if (run.name == "untidy") {
    untidy_program();
  } else if (run.name == "soak") {
    soak(as::mpi::world(), number());
  } else if (run.name == "topologies") {
    many_topologies(as::mpi::world(), number());
  } else if (run.name == "late") {
    const as::mpi::communicator world(MPI_COMM_WORLD, {.shared_memory = run.variant != "by_messages"});
    std::this_thread::sleep_for(std::chrono::milliseconds(world.rank() == 1 ? 2000 : 0));
    train_a_step(world, 10);
  } else {
    lost_rank(run).play();
  }
}

} // namespace

int main(int argc, char** argv) try {
  if (argc != 4) {
    return EXIT_FAILURE;
  }
  const scenario run{argv[2], argv[3], argv[1]};
  const as::mpi::environment environment(argc, argv);
  try {
    run.say({"process ", getpid()});
    play(run);
    run.say({"finished"});
  } catch (const std::exception& problem) {
    run.say({"ended by: ", problem.what()});
    throw;
  }
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return EXIT_FAILURE;
}
