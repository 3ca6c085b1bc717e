// A Boost.MPI program adopts allsync one call at a time. It fits a linear model four times, each time with one more
// call replaced, and gets the same weights. Boost.MPI still starts MPI, and keeps the calls that nobody has replaced.
//
//     mpiexec -n 3 boost_mpi_adoption

#include <allsync/adapt/boost_mpi.hpp>

#include <boost/mpi/collectives/all_reduce.hpp>
#include <boost/mpi/collectives/broadcast.hpp>
#include <boost/mpi/collectives/reduce.hpp>
#include <boost/mpi/environment.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <utility>
#include <vector>

namespace as = allsync;
namespace mpi = boost::mpi;

namespace {

constexpr int features = 8;
constexpr int samples = 32;
constexpr int steps = 20;
constexpr double rate = 0.3;

/// One rank's weights and samples. The right weights are 0, 1, 2 and so on.
struct regression {
  std::vector<double> weights = std::vector<double>(features);
  std::vector<double> gradient = std::vector<double>(features);
  std::vector<std::vector<double>> inputs{samples, weights};

  explicit regression(int rank) {
    std::mt19937 dice(rank);
    std::normal_distribution<double> normal;
    for (int feature = 0; feature < features; ++feature) {
      weights[feature] = normal(dice);
      for (std::vector<double>& input : inputs) {
        input[feature] = normal(dice);
      }
    }
  }

  /// Fills in the gradient, and returns the loss.
  double backward() {
    double loss = 0;
    std::fill(gradient.begin(), gradient.end(), 0);
    for (const std::vector<double>& input : inputs) {
      double error = 0;
      for (int feature = 0; feature < features; ++feature) {
        error += (weights[feature] - feature) * input[feature];
      }
      for (int feature = 0; feature < features; ++feature) {
        gradient[feature] += error * input[feature] / samples;
      }
      loss += error * error / (2 * samples);
    }
    return loss;
  }

  void descend(double step) {
    for (int feature = 0; feature < features; ++feature) {
      weights[feature] -= step * gradient[feature];
    }
  }
};

void with_boost(const mpi::communicator& world, regression& fit) {
  mpi::broadcast(world, fit.weights.data(), features, 0);
  for (int step = 0; step < steps; ++step) {
    fit.backward();
    mpi::all_reduce(world, mpi::inplace(fit.gradient.data()), features, std::plus<>());
    fit.descend(rate / world.size());
  }
}

/// The call in the loop comes first: it gets faster, checked, and a timeout.
void with_our_allreduce(const mpi::communicator& world, regression& fit) {
  const as::mpi::communicator ranks(world);
  mpi::broadcast(world, fit.weights.data(), features, 0);
  for (int step = 0; step < steps; ++step) {
    fit.backward();
    as::allreduce(ranks, fit.gradient, as::mean);
    fit.descend(rate);
  }
}

void with_our_broadcast(const mpi::communicator& world, regression& fit) {
  const as::mpi::communicator ranks(world);
  as::broadcast(ranks, fit.weights);
  for (int step = 0; step < steps; ++step) {
    fit.backward();
    as::allreduce(ranks, fit.gradient, as::mean);
    fit.descend(rate);
  }
}

/// The vectors stay the program's own. Each rank now updates only its slice of them.
void with_our_optimizer(const mpi::communicator& world, regression& fit) {
  const as::topology topo{as::mpi::communicator(world)};
  as::model model(topo);
  model.parameter("weights", as::shared<as::global>(fit.weights), fit.gradient);
  model.commit();
  model.broadcast();
  as::optimizer optimizer(model, as::sgd{.lr = rate});
  for (int step = 0; step < steps; ++step) {
    fit.backward();
    optimizer.step();
  }
}

} // namespace

int main(int argc, char** argv) try {
  const mpi::environment environment(argc, argv);
  const mpi::communicator world;
  std::vector<double> first_weights;
  bool is_same = true;
  for (const auto& [name, train] :
       {std::pair("Boost.MPI", &with_boost), std::pair("+ as::allreduce", &with_our_allreduce),
        std::pair("+ as::broadcast", &with_our_broadcast), std::pair("+ as::optimizer", &with_our_optimizer)}) {
    regression fit(world.rank());
    train(world, fit);
    first_weights = first_weights.empty() ? fit.weights : first_weights;
    for (int feature = 0; feature < features; ++feature) {
      is_same = is_same && std::abs(fit.weights[feature] - first_weights[feature]) < 1e-12;
    }
    double loss = 0;
    mpi::reduce(world, fit.backward() / world.size(), loss, std::plus<>(), 0);
    if (world.rank() == 0) {
      std::printf("%-16s loss %.9f\n", name, loss);
    }
  }
  return is_same ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& problem) {
  std::fprintf(stderr, "%s\n", problem.what());
  return EXIT_FAILURE;
}
