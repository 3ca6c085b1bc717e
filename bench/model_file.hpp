#pragma once

#include <cstddef>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

inline const std::vector<std::string> model_names{"mobilenet_v3_large", "resnet50", "vit_b_16", "gpt2"};

struct parameter_spec {
  std::string name;
  std::size_t size;
};

/// The parameters in one of the tables under data/models. A name such as "10_tensors" gives so many small ones.
inline std::vector<parameter_spec> read_parameters(const std::string& model) {
  const std::string path = ALLSYNC_DATA_DIR "/models/" + model + ".tsv";
  std::ifstream file(path);
  std::vector<parameter_spec> parameters;
  for (int index = 0; model.ends_with("_tensors") && index < std::stoi(model); ++index) {
    parameters.push_back({"block" + std::to_string(index / 10) + "/layer" + std::to_string(index % 10) + "/weight",
                          static_cast<std::size_t>(16 + index * 37 % 200)});
  }
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string name;
    std::string kind;
    std::string type;
    if (fields >> name >> kind >> type && kind == "parameter") {
      std::size_t size = 1;
      for (std::size_t extent = 0; fields >> extent; fields.ignore()) {
        size *= extent;
      }
      parameters.push_back({name, size});
    }
  }
  if (parameters.empty()) {
    throw std::runtime_error("no parameters in " + path);
  }
  return parameters;
}

inline std::size_t total_size(const std::vector<parameter_spec>& parameters) {
  std::size_t total = 0;
  for (const parameter_spec& parameter : parameters) {
    total += parameter.size;
  }
  return total;
}

} // namespace bench
