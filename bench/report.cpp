#include "report.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <stdexcept>

namespace bench {

double median(std::vector<double> samples) {
  const auto middle = samples.begin() + static_cast<std::ptrdiff_t>(samples.size() / 2);
  std::nth_element(samples.begin(), middle, samples.end());
  return *middle;
}

void report::add(row result) {
  if (!is_writer_) {
    return;
  }
  if (rows_.empty() || rows_.back().table != result.table) {
    print_heading(result);
  }
  std::printf("%-*s %11zu", result.table == "sweep" ? 56 : 20, result.subject.c_str(), result.bytes);
  for (const auto& [name, microseconds] : result.times) {
    const double bandwidth = static_cast<double>(result.bytes) / microseconds / 1e3;
    std::printf(" | %10.2f %7.2f %7.2f %6.2fx", microseconds, bandwidth, bandwidth * result.bus_factor,
                result.times.front().second / microseconds);
  }
  std::printf("\n");
  std::fflush(stdout);
  rows_.push_back(std::move(result));
}

void report::save(const std::string& path) const {
  if (!is_writer_ || path.empty()) {
    return;
  }
  nlohmann::ordered_json json{{"library", library_}, {"ranks", ranks_}, {"rows", nlohmann::ordered_json::array()}};
  for (const row& result : rows_) {
    auto& added = json["rows"].emplace_back();
    added = {{"table", result.table}, {"subject", result.subject}, {"bytes", result.bytes}};
    for (const auto& [name, microseconds] : result.times) {
      added["microseconds"][name] = microseconds;
    }
  }
  if (!(std::ofstream(path) << json.dump(1) << '\n' << std::flush)) {
    throw std::runtime_error("cannot write " + path);
  }
}

void report::print_heading(const row& first) const {
  std::printf("#\n# %s, %d ranks, %s\n#%31s", first.table.c_str(), ranks_, library_.c_str(), "");
  for (const auto& contender : first.times) {
    std::printf(" | %-34s", contender.first.c_str());
  }
  std::printf("\n#%31s", "size (B)");
  for (std::size_t i = 0; i < first.times.size(); ++i) {
    std::printf(" | %10s %7s %7s %7s", "time (us)", "algbw", "busbw", "gain");
  }
  std::printf("\n");
}

} // namespace bench
