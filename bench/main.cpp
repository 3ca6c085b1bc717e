// Times allsync beside the MPI that this is built with.
#include "options.hpp"
#include "session.hpp"

#include <cstdio>
#include <exception>
#include <map>
#include <string>

namespace {

namespace as = allsync;

std::string mpi_name() {
#ifdef OPEN_MPI
  return as::detail::text({"Open MPI ", OMPI_MAJOR_VERSION, ".", OMPI_MINOR_VERSION, ".", OMPI_RELEASE_VERSION});
#else
  return "MPICH " MPICH_VERSION;
#endif
}

void run(int argc, char** argv) {
  const std::map<std::string, void (*)(bench::session&, std::size_t)> by_size{
      {"allreduce", bench::time_allreduce},
      {"broadcast", bench::time_broadcast},
      {"direct_allreduce", bench::time_direct_allreduce},
      {"direct_broadcast", bench::time_direct_broadcast},
      {"sweep", bench::time_sweep},
      {"threads", bench::time_threads},
      {"sparse", bench::time_sparse},
      {"network", bench::time_network},
      {"link_bytes", bench::count_link_bytes}};
  const std::map<std::string, void (*)(bench::session&, const std::string&)> by_model{
      {"gradients", bench::time_gradients},
      {"step", bench::time_step},
      {"optimizers", bench::time_optimizers},
      {"overlap", bench::time_overlap}};
  const std::map<std::string, void (*)(bench::session&)> whole{
      {"messages", bench::count_messages}, {"set_up", bench::time_set_up}, {"commit", bench::time_commit}};
  std::vector<std::string> tables;
  const auto add_name = [&](const auto& table) { tables.push_back(table.first); };
  std::for_each(by_size.begin(), by_size.end(), add_name);
  std::for_each(by_model.begin(), by_model.end(), add_name);
  std::for_each(whole.begin(), whole.end(), add_name);
  const bench::options chosen = bench::parse_options(argc, argv, tables);

  // The peer runs at MPI's default thread level, which is its fastest.
  const bool needs_threads = std::count(chosen.tables.begin(), chosen.tables.end(), "overlap") > 0;
  int level = needs_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  MPI_Init_thread(&argc, &argv, level, &level);
  const as::mpi::communicator world = as::mpi::world();
  bench::session current{world, {world.rank(), world.size(), mpi_name()}, as::seconds(chosen.seconds), chosen};
  for (const std::string& table : chosen.tables) {
    if (whole.contains(table)) {
      whole.at(table)(current);
    } else if (by_size.contains(table)) {
      for (const std::size_t bytes : chosen.sizes) {
        by_size.at(table)(current, bytes);
      }
    } else {
      for (const std::string& model : chosen.models) {
        by_model.at(table)(current, model);
      }
    }
  }
  current.results.save(chosen.json_path);
  MPI_Finalize();
}

} // namespace

int main(int argc, char** argv) try { run(argc, argv); } catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return 1;
}
