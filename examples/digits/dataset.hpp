#pragma once

#include <array>
#include <cstddef>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace digits {

inline constexpr int pixels = 64;

struct image {
  std::array<float, pixels> shades; ///< From 0 to 1.
  int digit;
};

/// Every fifth image is held out.
struct dataset {
  std::vector<image> training;
  std::vector<image> held_out;
};

inline dataset load_dataset(const std::string& path = ALLSYNC_DATA_DIR "/digits.csv") {
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line)) {
    throw std::runtime_error("cannot read " + path);
  }
  dataset data;
  for (int row = 0; std::getline(file, line); ++row) {
    std::istringstream fields(line);
    image sample{};
    for (float& shade : sample.shades) {
      (fields >> shade).ignore();
      shade /= 16;
    }
    if (!(fields >> sample.digit) || sample.digit < 0 || sample.digit > 9) {
      throw std::runtime_error(path + ":" + std::to_string(row + 2) + ": expected 64 pixels and a digit");
    }
    (row % 5 == 4 ? data.held_out : data.training).push_back(sample);
  }
  return data;
}

} // namespace digits
