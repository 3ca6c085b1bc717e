// Each optimizer, sparse gradients and set-up, beside the least that MPI must do for them.
#include "mpi_baselines.hpp"
#include "session.hpp"
#include "timed_model.hpp"
#include "values.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <memory>
#include <random>
#include <vector>

namespace bench {
namespace {

struct pair : as::scope<"pair"> {};

void nothing() {}

} // namespace

/// The peer only takes the mean, and leaves out the update.
void time_optimizers(session& current, const std::string& model) {
  const std::vector<parameter_spec> parameters = read_parameters(model);
  const int rank = current.world.rank();
  std::vector<float> flat(total_size(parameters));
  std::vector<contender> all{{"MPI buckets' mean", [&] { fill(flat, rank); }, [&] { mpi_bucketed_mean(flat); },
                              [&](int) { return holds_multiple(flat, (current.world.size() + 1) / 2.0); }}};
  std::deque<timed_model> models;
  const auto add = [&]<class Rule>(const char* name, const Rule& rule, const as::step_settings& settings = {}) {
    timed_model& timed = models.emplace_back(current.world, parameters, memory::library);
    const auto optimizer = std::make_shared<as::optimizer<as::host::communicator, Rule>>(
        timed.model, rule, as::optimizer_options<Rule>{.step = settings});
    all.push_back({name,
                   [&timed, rank] {
                     std::for_each(timed.gradients.begin(), timed.gradients.end(),
                                   [&](auto gradient) { fill(gradient, rank); });
                   },
                   [=] { optimizer->step(); }, [&timed](int) { return timed.weights.back()[0] * base_value(0) < 0; }});
  };
  add("SGD with momentum", as::sgd{.momentum = 0.9});
  add("RMSprop", as::rmsprop{});
  add("AdamW", as::adamw{});
  add("AdamW, clipped", as::adamw{}, {.clip = as::clip_global_norm(1)});
  current.results.add(
      {"optimizers", model, flat.size() * sizeof(float), 0, race(current.world, all, 1, current.budget)});
}

/// Each rank touches `bytes` of random rows of a table. The peer gathers them, and adds them into a dense gradient.
void time_sparse(session& current, std::size_t bytes) {
  constexpr std::size_t width = 64;
  constexpr std::size_t table_rows = 200'000;
  const auto ranks = static_cast<std::size_t>(current.world.size());
  std::vector<std::int64_t> rows(std::max<std::size_t>(bytes / (width * sizeof(float)), 1));
  std::generate(rows.begin(), rows.end(),
                [random = std::mt19937(current.world.rank())]() mutable { return random() % table_rows; });
  const std::vector<float> values(rows.size() * width, 1);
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
            {{"MPI_Allgather", nothing, [&] { mpi_sparse_mean(rows, values, all_rows, all_values, table.data()); },
              [&](int) { return adds_up(table); }},
             {"allsync", nothing,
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
