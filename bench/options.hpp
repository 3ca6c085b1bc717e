#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace bench {

struct options {
  std::vector<std::string> tables;
  std::vector<std::size_t> sizes; ///< In bytes.
  std::vector<std::string> models;
  std::string json_path;
  double seconds = 0.5;
};

/// Parses the command line, or prints help or an error and exits.
options parse_options(int argc, char** argv, const std::vector<std::string>& known_tables);

} // namespace bench
