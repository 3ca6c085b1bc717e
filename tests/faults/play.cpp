// Plays one scenario with real processes. tests/faults/check starts them and judges.
#include "../support/mpi_world.hpp"
#include "endurance.hpp"
#include "lost_rank.hpp"

namespace {

void play(const scenario& run, bool& is_a_loss) {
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
    std::this_thread::sleep_for(std::chrono::seconds(world.rank() != 1 ? 0 : run.variant == "-" ? 4 : 50));
    train_a_step(world, 10);
  } else {
    is_a_loss = true;
    lost_rank(run).play();
  }
}

} // namespace

int test::play_fault(int argc, char** argv) {
  if (argc != 5) {
    return EXIT_FAILURE;
  }
  const scenario run{argv[3], argv[4], argv[2]};
  const as::mpi::environment environment(argc, argv);
  bool is_a_loss = false;
  try {
    run.say({"process ", getpid()});
    play(run, is_a_loss);
    run.say({"finished"});
  } catch (const std::exception& problem) {
    run.say({"ended by: ", problem.what()});
    if (is_a_loss) {
      run.wait_for_survivors();
    }
    throw;
  }
  return EXIT_SUCCESS;
}
