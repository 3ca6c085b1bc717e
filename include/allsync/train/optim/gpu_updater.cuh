#pragma once

#include <allsync/train/engine_table.hpp>
#include <allsync/train/gpu_kernels.cuh>
#include <allsync/train/optim/update.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace allsync::detail {

struct device_parameter {
  std::byte* weights;
  const std::byte* gradient;
  nccl::device_layout weight_layout;
  nccl::device_layout gradient_layout;
};

/// The tiles of one parameter in a batch.
struct tile_range {
  std::size_t parameter;
  std::size_t first;
  std::size_t end;
};

/// One tensor's part in a tile. A thread takes four elements at once where all parts allow it.
template <class T>
struct tile_part {
  struct alignas(sizeof(T) * 4 < 16 ? sizeof(T) * 4 : 16) four {
    T values[4];
  };

  T* data;
  const nccl::device_layout* layout; ///< Null if contiguous; `data` is then the tile's first element.
  std::size_t first;

  __device__ tile_part(const std::byte* tensor, const nccl::device_layout* strides, std::size_t start)
      : data(reinterpret_cast<T*>(const_cast<std::byte*>(tensor))),
        layout(strides != nullptr && strides->rank > 0 ? strides : nullptr), first(start) {
    data += layout == nullptr ? start : 0;
  }

  __device__ bool takes_fours() const {
    return layout == nullptr && reinterpret_cast<std::uintptr_t>(data) % alignof(four) == 0;
  }

  template <int Lanes>
  __device__ void load(unsigned index, real_t<T> (&out)[Lanes]) const {
    const auto in = at<Lanes>(index);
    for (int lane = 0; lane < Lanes; ++lane) {
      out[lane] = static_cast<real_t<T>>(reinterpret_cast<const T*>(&in)[lane]);
    }
  }

  template <int Lanes>
  __device__ void store(unsigned index, const real_t<T> (&in)[Lanes]) const {
    std::remove_reference_t<decltype(at<Lanes>(index))> out;
    for (int lane = 0; lane < Lanes; ++lane) {
      reinterpret_cast<T*>(&out)[lane] = static_cast<T>(in[lane]);
    }
    at<Lanes>(index) = out;
  }

  template <int Lanes>
  __device__ auto& at(unsigned index) const {
    if constexpr (Lanes == 4) {
      return *reinterpret_cast<four*>(data + index);
    } else {
      return data[layout == nullptr ? index : nccl::offset_of(layout, first + index)];
    }
  }
};

template <class Gradient>
__device__ tile_part<Gradient> gradient_in(const segment& tile, const device_parameter& parameter,
                                           const std::byte* reduced) {
  return reduced != nullptr ? tile_part<Gradient>(reduced + tile.reduced, nullptr, 0)
                            : tile_part<Gradient>(parameter.gradient, &parameter.gradient_layout, tile.first);
}

/// Calls `visit(lanes, index)` for this thread's share of a tile.
template <class Visit>
__device__ void for_each_in_tile(unsigned count, bool takes_fours, Visit visit) {
  const unsigned in_fours = takes_fours ? count / 4 * 4 : 0;
#pragma unroll 2
  for (unsigned index = 4 * threadIdx.x; index < in_fours; index += 4 * nccl::block_threads) {
    visit(std::integral_constant<int, 4>{}, index);
  }
  for (unsigned index = in_fours + threadIdx.x; index < count; index += nccl::block_threads) {
    visit(std::integral_constant<int, 1>{}, index);
  }
}

/// Sums in a fixed order, without atomics, so that a rerun gives the same bits. The result is the first thread's.
/// CUB has this too, but including it would double the build time of every file that uses allsync on a GPU.
__device__ inline double block_sum(double value) {
  constexpr unsigned warp = 32;
  __shared__ double by_warp[nccl::block_threads / warp];
  for (unsigned distance = warp / 2; distance > 0; distance /= 2) {
    value += __shfl_down_sync(~0U, value, distance);
  }
  if (threadIdx.x % warp == 0) {
    by_warp[threadIdx.x / warp] = value;
  }
  __syncthreads();
  for (unsigned other = 1; other < nccl::block_threads / warp && threadIdx.x == 0; ++other) {
    value += by_warp[other];
  }
  return value;
}

template <class Gradient>
__global__ void __launch_bounds__(nccl::block_threads)
    square_kernel(const segment* tiles, const device_parameter* parameters, const std::byte* reduced, double* sums) {
  const segment tile = tiles[blockIdx.x];
  const auto gradient = gradient_in<Gradient>(tile, parameters[tile.parameter], reduced);
  double sum = 0;
  for_each_in_tile(static_cast<unsigned>(tile.count), gradient.takes_fours(), [&](auto lanes, unsigned index) {
    real_t<Gradient> values[decltype(lanes)::value];
    gradient.load(index, values);
    for (const double value : values) {
      sum += value * value;
    }
  });
  sum = block_sum(sum);
  if (threadIdx.x == 0) {
    sums[blockIdx.x] = sum;
  }
}

/// Each block sums one of `ranges` of `values` into `sums[parameter]`; without ranges, the one block sums `only`.
template <class = void>
__global__ void __launch_bounds__(nccl::block_threads)
    sum_kernel(const tile_range* ranges, tile_range only, const double* values, double factor, double* sums) {
  const tile_range range = ranges != nullptr ? ranges[blockIdx.x] : only;
  double sum = 0;
#pragma unroll 8
  for (std::size_t index = range.first + threadIdx.x; index < range.end; index += nccl::block_threads) {
    sum += values[index];
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) {
    sums[range.parameter] = sum * factor;
  }
}

template <class Rule, class Weight, class Gradient>
__global__ void __launch_bounds__(nccl::block_threads)
    update_kernel(const segment* tiles, const device_parameter* parameters, const std::byte* reduced,
                  const __grid_constant__ update_context<Rule> context) {
  using real = real_t<Weight>;
  // Last tile first: the norm has just read those gradients, and some are still in the cache.
  const segment tile = tiles[gridDim.x - 1 - blockIdx.x];
  const parameter_plan<Rule>& plan = context.plans[tile.parameter];
  if (!plan.is_active) {
    return;
  }
  const device_parameter& parameter = parameters[tile.parameter];
  const tile_part<Weight> weights(parameter.weights, &parameter.weight_layout, tile.first);
  const auto gradient = gradient_in<Gradient>(tile, parameter, reduced);
  const auto array_at = [&](const std::byte* base) { return tile_part<real>(base + tile.state, nullptr, 0); };
  const auto update = plan.template update<real>();
  const int states = plan.states;
  const auto factor = static_cast<real>(plan.factor);
  const bool takes_fours = weights.takes_fours() && gradient.takes_fours() && tile.state % 16 == 0;

  for_each_in_tile(static_cast<unsigned>(tile.count), takes_fours, [&](auto lane_count, unsigned index) {
    constexpr int lanes = decltype(lane_count)::value;
    real weight[lanes];
    real slope[lanes];
    real master[lanes]{};
    real state[Rule::max_states + 1][lanes]{};
    weights.load(index, weight);
    gradient.load(index, slope);
    if constexpr (half_element<Weight>) {
      array_at(context.masters).load(index, master);
    }
    for (int k = 0; k < Rule::max_states; ++k) {
      if (k < states) {
        array_at(context.states[k]).load(index, state[k]);
      }
    }
    for (int lane = 0; lane < lanes; ++lane) {
      real own[Rule::max_states + 1];
      for (int k = 0; k < Rule::max_states; ++k) {
        own[k] = state[k][lane];
      }
      weight[lane] = updated<Weight>(update, weight[lane], master[lane], slope[lane], own, factor,
                                     static_cast<real>(context.value_limit));
      for (int k = 0; k < Rule::max_states; ++k) {
        state[k][lane] = own[k];
      }
    }
    weights.store(index, weight);
    if constexpr (half_element<Weight>) {
      array_at(context.masters).store(index, weight);
    }
    for (int k = 0; k < Rule::max_states; ++k) {
      if (k < states) {
        array_at(context.states[k]).store(index, state[k]);
      }
    }
  });
}

template <>
class updater<device_space> {
  using gpu = kernels<device_space>;

public:
  /// A thread block takes one tile of a segment, and one launch takes the whole batch.
  struct prepared {
    batch work;
    std::vector<segment> tiles{};
    std::vector<tile_range> ranges{};
    engine_table<segment> tile_table{};
    engine_table<tile_range> range_table{};
    engine_table<double> tile_sums{};

    /// Call after changing `work`.
    void assign(const nccl::communicator& comm) {
      constexpr std::size_t length = 4096;
      const std::size_t real_size = size_of(real_type_of(work.weight_type));
      tiles.clear();
      ranges.clear();
      for (const segment& part : work.segments) {
        if (ranges.empty() || ranges.back().parameter != part.parameter) {
          ranges.push_back({part.parameter, tiles.size(), tiles.size()});
        }
        for (std::size_t skipped = 0; skipped < part.count; skipped += length) {
          tiles.push_back({part.parameter, part.first + skipped, std::min(length, part.count - skipped),
                           part.state + skipped * real_size, part.reduced + skipped * real_size});
        }
        ranges.back().end = tiles.size();
      }
      tile_table.assign(comm, tiles);
      range_table.assign(comm, ranges);
      tile_sums.reserve(comm, tiles.size());
    }
  };

  updater(const nccl::communicator& comm, const shard_map& map, std::span<const entry> entries) {
    std::vector<device_parameter> rows;
    for (const shard_map::parameter& parameter : map.parameters) {
      const entry& tensor = entries[parameter.entry];
      const tensor_ref gradient = tensor.gradient ? tensor.gradient->tensor : tensor_ref{};
      for (const tensor_ref& part : {tensor.value.tensor, gradient}) {
        if (const char* flaw = part.size > 0 ? nccl::flaw_in_address(part.data, comm.device().index()) : nullptr) {
          throw error(text({"parameter ", quote(tensor.name), ": ", flaw}));
        }
      }
      rows.push_back({tensor.value.tensor.data, gradient.data, nccl::device_layout(tensor.value.tensor),
                      nccl::device_layout(gradient)});
    }
    parameters_.assign(comm, rows);
  }

  void measure(const auto& comm, const prepared& given, gradient_source source, double* squares) const {
    visit_types(given.work, source,
                [&]<class Weight, class Gradient>(std::type_identity<Weight>, std::type_identity<Gradient>) {
                  gpu::launch(comm, given.tiles.size(), square_kernel<Gradient>, given.tile_table.data(),
                              parameters_.data(), source.reduced, given.tile_sums.data());
                });
    gpu::launch(comm, given.ranges.size(), sum_kernel<>, given.range_table.data(), tile_range{}, given.tile_sums.data(),
                source.weight * source.weight, squares);
  }

  static void total(const auto& comm, double* squares, std::size_t count) {
    gpu::launch(comm, 1, sum_kernel<>, static_cast<const tile_range*>(nullptr), tile_range{count, 0, count}, squares,
                1.0, squares);
  }

  template <class Rule>
  void update(const nccl::communicator& comm, const prepared& given, gradient_source source,
              const update_context<Rule>& context) const {
    visit_types(given.work, source,
                [&]<class Weight, class Gradient>(std::type_identity<Weight>, std::type_identity<Gradient>) {
                  gpu::launch(comm, given.tiles.size(), update_kernel<Rule, Weight, Gradient>, given.tile_table.data(),
                              parameters_.data(), source.reduced, context);
                });
  }

private:
  engine_table<device_parameter> parameters_;
};

} // namespace allsync::detail
