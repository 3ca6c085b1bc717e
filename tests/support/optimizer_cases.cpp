#include "optimizer_cases.hpp"

#include <nlohmann/json.hpp>

#include <fstream>

std::vector<test::optimizer_case> test::read_optimizer_cases() {
  const nlohmann::json file = nlohmann::json::parse(std::ifstream(ALLSYNC_DATA_DIR "/optimizers.json"));
  std::vector<optimizer_case> cases;
  for (const nlohmann::json& run : file["cases"]) {
    optimizer_case& added = cases.emplace_back(
        optimizer_case{run["optimizer"], {}, {}, file["weights"], file["gradients"], run["weights_after_step"]});
    if (!run["max_norm"].is_null()) {
      added.max_norm = run["max_norm"];
    }
    for (const auto& option : run["options"].items()) {
      if (option.key() == "betas") {
        added.options.insert({{"beta1", option.value()[0]}, {"beta2", option.value()[1]}});
      } else {
        added.options[option.key()] = option.value().is_boolean() ? static_cast<double>(option.value().get<bool>())
                                                                  : option.value().get<double>();
      }
    }
  }
  return cases;
}
