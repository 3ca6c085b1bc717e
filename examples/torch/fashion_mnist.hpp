#pragma once

#include <torch/types.h>
#include <zlib.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>

namespace fashion {

inline const std::filesystem::path debian_folder = "/usr/share/datasets/fashion-mnist";

/// A file of bytes in the IDX format, compressed or not.
inline torch::Tensor read_idx(std::filesystem::path path, std::int64_t dimensions) {
  if (!std::filesystem::exists(path)) {
    path += ".gz";
  }
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) {
    throw std::runtime_error("cannot open " + path.string() + "; install dataset-fashion-mnist, or name its folder");
  }
  const auto read = [&](torch::IntArrayRef shape) {
    torch::Tensor bytes = torch::empty(shape, torch::kUInt8);
    if (gzfread(bytes.data_ptr(), 1, bytes.nbytes(), file.get()) != bytes.nbytes()) {
      throw std::runtime_error(path.string() + " is cut short or damaged");
    }
    return bytes;
  };
  const torch::Tensor big_endian = torch::tensor({1 << 24, 1 << 16, 1 << 8, 1});
  const torch::Tensor header = (read({1 + dimensions, 4}) * big_endian).sum(1);
  if (header[0].item<std::int64_t>() != 0x800 + dimensions) {
    throw std::runtime_error(path.string() + " is not the expected IDX file");
  }
  return read({header.data_ptr<std::int64_t>() + 1, static_cast<std::size_t>(dimensions)});
}

struct dataset {
  torch::Tensor images; ///< Count x 28 x 28 bytes.
  torch::Tensor labels;

  /// `part` is "train" or "t10k".
  dataset(const std::filesystem::path& folder, const std::string& part)
      : images(read_idx(folder / (part + "-images-idx3-ubyte"), 3)),
        labels(read_idx(folder / (part + "-labels-idx1-ubyte"), 1).to(torch::kLong)) {}

  std::int64_t size() const { return labels.size(0); }
};

} // namespace fashion
