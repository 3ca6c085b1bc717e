#pragma once

#include <allsync/engine/nccl/memory.hpp>
#include <allsync/engine/nccl/operand.hpp>
#include <allsync/engine/nccl/team.hpp>

#include <cuda.h>

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace allsync::nccl {

/// Whether a range of addresses is one allocation. Separate ones can lie next to each other by chance, and NCCL and
/// cudaMemcpy do not accept a buffer that spans them.
inline bool is_one_allocation(const std::byte* first, std::size_t bytes) {
  constexpr unsigned interface_version = 12000; // the toolkit's own may be newer than the driver
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuMemGetAddressRange", &function, interface_version, cudaEnableDefault),
        "cudaGetDriverEntryPoint");
  CUdeviceptr base = 0;
  std::size_t size = 0;
  const auto address = reinterpret_cast<CUdeviceptr>(first);
  return function != nullptr &&
         reinterpret_cast<decltype(&cuMemGetAddressRange)>(function)(&base, &size, address) == CUDA_SUCCESS &&
         address + bytes <= base + size;
}

/// Tensors of one type that travel in one NCCL call: where they lie if they are one block, and otherwise packed by one
/// kernel launch and unpacked by another.
class bucket {
public:
  /// Collective. It fails, if it must, only after its collective part.
  [[gnu::cold]] bucket(team& gpus, std::span<const detail::tensor_ref> tensors, pack_launcher pack) {
    detail::tensor_ref whole(nullptr, tensors.front().type, 0);
    bool is_one_block = true;
    const char* flaw = nullptr;
    const on_gpu current(gpus.gpu());
    for (const detail::tensor_ref& tensor : tensors) {
      if (tensor.size > 0) {
        is_one_block = is_one_block && (whole.size == 0 ? (whole = tensor).is_contiguous() : whole.absorb(tensor));
        flaw = flaw != nullptr ? flaw : flaw_in_address(tensor.data, gpus.gpu());
        operand_.size += tensor.size;
      }
    }
    is_one_block =
        is_one_block && (whole.size == 0 || (flaw == nullptr && is_one_allocation(whole.data, whole.bytes())));
    operand_.data = whole.data;
    operand_.element_size = size_of(whole.type);
    operand_.pack = is_one_block ? nullptr : pack;
    operand_.must_be_copied = gpus.compare({.name = "commit", .refusal = flaw}, operand_, operand_);
    operand_.is_vetted = true;
    is_registered_ = gpus.is_registered(operand_);
    if (operand_.pack != nullptr) {
      cut_into_tiles(tensors, gpus.calls().stream);
    }
    if (operand_.pack != nullptr || operand_.must_be_copied) {
      gpus.reserve_staging(operand_.bytes());
    }
  }

  const nccl::operand& operand() const { return operand_; }

  std::string path() const {
    return operand_.pack != nullptr  ? "NCCL, packed"
           : operand_.must_be_copied ? "NCCL, copied"
           : is_registered_          ? "NCCL, in place, registered"
                                     : "NCCL, in place";
  }

private:
  void cut_into_tiles(std::span<const detail::tensor_ref> tensors, cudaStream_t on) {
    const std::vector<device_layout> layouts(tensors.begin(), tensors.end());
    layouts_ = upload(std::span(layouts), on);
    const auto* layout = reinterpret_cast<const device_layout*>(layouts_.get());
    const std::size_t length = tile::bytes / operand_.element_size;
    std::vector<tile> tiles;
    std::size_t packed = 0;
    for (const detail::tensor_ref& tensor : tensors) {
      for (std::size_t first = 0; first < tensor.size; first += length) {
        tiles.push_back({tensor.data, tensor.is_contiguous() ? nullptr : layout, first, packed + first,
                         std::min(length, tensor.size - first)});
      }
      packed += tensor.size;
      ++layout;
    }
    tiles_ = upload(std::span<const tile>(tiles), on);
    operand_.tiles = {.tiles = reinterpret_cast<const tile*>(tiles_.get()), .tile_count = tiles.size()};
  }

  nccl::operand operand_;
  memory layouts_;
  memory tiles_;
  bool is_registered_ = false;
};

} // namespace allsync::nccl
