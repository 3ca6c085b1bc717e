#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

namespace bench {

double median(std::vector<double> samples);

/// Median microseconds, by contender. The first is the peer that the others are compared with.
using timings = std::vector<std::pair<std::string, double>>;

struct row {
  std::string table;
  std::string subject;
  std::size_t bytes;
  double bus_factor; ///< Turns algorithm bandwidth into that of the busiest link, as nccl-tests defines it.
  timings times;
};

inline double allreduce_bus_factor(int ranks) { return 2.0 * (ranks - 1) / ranks; }

/// Prints results in the style of nccl-tests as they come, and saves them as JSON. Only rank 0's does anything.
class report {
public:
  report(int rank, int ranks, std::string library)
      : is_writer_(rank == 0), ranks_(ranks), library_(std::move(library)) {}

  void add(row result);
  void save(const std::string& path) const;

private:
  void print_heading(const row& first) const;

  bool is_writer_;
  int ranks_;
  std::string library_;
  std::vector<row> rows_;
};

} // namespace bench
