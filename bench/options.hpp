#pragma once

#include <allsync/tensor/dtype.hpp>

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

  // What the sweep combines.
  std::vector<std::string> collectives{"allreduce", "reduce", "reduce_scatter", "broadcast", "allgather", "gather"};
  std::vector<allsync::dtype> types{};
  std::vector<std::string> ops{"sum",    "mean",    "prod",        "min",        "max",        "bit_and",
                               "bit_or", "bit_xor", "logical_and", "logical_or", "logical_xor"};
  std::vector<std::string> layouts{"contiguous", "unaligned", "strided", "transposed", "library"};
};

/// Parses the command line, or prints help or an error and exits.
options parse_options(int argc, char** argv, const std::vector<std::string>& known_tables);

} // namespace bench
