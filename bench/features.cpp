// Sparse gradients and set-up, beside the least that MPI must do for them.
#include "mpi_baselines.hpp"
#include "session.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

namespace bench {
namespace {

struct pair : as::scope<"pair"> {};

void nothing() {}

} // namespace

/// Each rank touches `bytes` of random rows of a table. The peer gathers them, and adds them into a dense gradient.
void time_sparse(session& current, std::size_t bytes) {
  constexpr std::size_t width = 64;
  constexpr std::size_t table_rows = 200'000;
  const auto ranks = static_cast<std::size_t>(current.world.size());
  std::vector<std::int64_t> rows(std::max<std::size_t>(bytes / (width * sizeof(float)), 1));
  std::vector<float> values(rows.size() * width);
  const auto rewrite = [&] {
    std::generate(rows.begin(), rows.end(),
                  [random = std::mt19937(current.world.rank())]() mutable { return random() % table_rows; });
    std::fill(values.begin(), values.end(), 1.0F);
  };
  std::vector<float> table(table_rows * width);
  std::vector<std::int64_t> all_rows(rows.size() * ranks);
  std::vector<float> all_values(values.size() * ranks);
  as::model model{as::topology(current.world)};
  const auto embedding =
      as::sparse_parameter(model, "table", as::shared<as::global>(as::view(table.data(), {table_rows, width})));
  model.commit();
  const auto adds_up = [&](const auto& gradient) {
    return std::abs(std::accumulate(gradient.begin(), gradient.end(), 0.0) / static_cast<double>(values.size()) - 1) <
           1e-5;
  };
  current.results.add(
      {"sparse", "float32", bytes, 0,
       race(current.world,
            {{"MPI_Allgather", rewrite, [&] { mpi_sparse_mean(rows, values, all_rows, all_values, table.data()); },
              [&](int) { return adds_up(table); }},
             {"allsync", rewrite,
              [&] {
                embedding.add_gradient(rows, values);
                model.allreduce_gradients();
              },
              [&](int) { return adds_up(embedding.row_gradients()); }}},
            1, current.budget)});
}

void time_set_up(session& current) {
  const int rank = current.world.rank();
  int size = 0;
  const auto is_pair = [&](int) { return size == std::min(2, current.world.size() - rank / 2 * 2); };
  const auto split = [&] {
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, 0, &part);
    MPI_Comm_size(part, &size);
    MPI_Comm_free(&part);
  };
  current.results.add(
      {"set_up", "one group", 0, 0,
       race(current.world,
            {{"MPI_Comm_split", nothing, split, is_pair},
             {"split", nothing, [&] { size = current.world.split(rank / 2)->size(); }, is_pair},
             {"topology", nothing,
              [&] { size = as::group<pair>(as::topology(current.world, as::by_block<pair>(2))).size(); }, is_pair},
             {"communicator", nothing, [&] { size = as::mpi::communicator(MPI_COMM_WORLD).size(); },
              [&](int) { return size == current.world.size(); }}},
            1, current.budget)});
}

} // namespace bench
