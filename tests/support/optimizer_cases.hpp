#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace test {

/// One run of PyTorch from data/optimizers.json.
struct optimizer_case {
  std::string optimizer;
  std::map<std::string, double> options;
  std::optional<double> max_norm;
  std::vector<double> weights;
  std::vector<std::vector<double>> gradients;
  std::vector<std::vector<double>> weights_after_step;
};

std::vector<optimizer_case> read_optimizer_cases();

} // namespace test
