// The part of the CUDA runtime that allsync and its tests call, on host memory and threads.
#include "stream.hpp"

#include <cuda.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>

struct CUevent_st {
  std::pair<cudaStream_t, std::uint64_t> point() {
    const std::scoped_lock lock(mutex);
    return {stream, position};
  }

  std::mutex mutex;
  cudaStream_t stream = nullptr;
  std::uint64_t position = 0;
};

namespace {

constexpr int gpu_count = 8;
constexpr std::size_t gpu_bytes = std::size_t{1} << 30;

struct allocation {
  std::uintptr_t first;
  std::size_t bytes;
  int gpu;
  cudaMemoryType type;
};

struct machine {
  std::mutex mutex;
  std::map<std::uintptr_t, allocation, std::greater<>> allocations;
  std::deque<CUstream_st> streams; ///< Never freed, since events refer to them.
  std::deque<CUevent_st> events;
};

machine& the_machine() {
  static auto* const state = new machine;
  return *state;
}

thread_local int current = 0;

std::optional<allocation> allocation_at(std::uintptr_t address) {
  const std::scoped_lock lock(the_machine().mutex);
  const auto below = the_machine().allocations.lower_bound(address);
  const bool is_inside = below != the_machine().allocations.end() && address - below->first < below->second.bytes;
  return is_inside ? std::optional(below->second) : std::nullopt;
}

cudaError_t allocate(void** address, std::size_t bytes, cudaMemoryType type) {
  if (bytes > gpu_bytes || posix_memalign(address, 256, bytes) != 0) {
    return cudaErrorMemoryAllocation;
  }
  std::memset(*address, 0xff, std::min<std::size_t>(bytes, 1 << 20)); // NaNs, so that a read of unwritten memory shows
  const std::scoped_lock lock(the_machine().mutex);
  const auto first = reinterpret_cast<std::uintptr_t>(*address);
  the_machine().allocations[first] = {first, bytes, current, type};
  return cudaSuccess;
}

CUresult address_range(CUdeviceptr* base, std::size_t* size, CUdeviceptr address) {
  const std::optional<allocation> found = allocation_at(address);
  *base = found ? found->first : 0;
  *size = found ? found->bytes : 0;
  return found ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

/// Most calls cannot fail here.
template <class Work>
cudaError_t succeed(Work work) {
  work();
  return cudaSuccess;
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t /*status*/) { return "an emulated error"; }
cudaError_t cudaGetDeviceCount(int* count) {
  return succeed([&] { *count = gpu_count; });
}
cudaError_t cudaGetDevice(int* gpu) {
  return succeed([&] { *gpu = current; });
}
cudaError_t cudaSetDevice(int gpu) {
  return succeed([&] { current = gpu; });
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  return succeed([&] { properties->uuid.bytes[0] = static_cast<char>(gpu); });
}
cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return succeed([&] { *free = *total = gpu_bytes / 16; });
}
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* /*mode*/) { return cudaSuccess; }

cudaError_t cudaGetDriverEntryPointByVersion(const char* /*name*/, void** function, unsigned /*version*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  return succeed([&] { *function = reinterpret_cast<void*>(address_range); });
}

cudaError_t cudaMalloc(void** address, std::size_t bytes) { return allocate(address, bytes, cudaMemoryTypeDevice); }
cudaError_t cudaMallocHost(void** address, std::size_t bytes) { return allocate(address, bytes, cudaMemoryTypeHost); }
cudaError_t cudaFreeHost(void* address) { return cudaFree(address); }

cudaError_t cudaFree(void* address) {
  std::vector<cudaStream_t> streams;
  {
    const std::scoped_lock lock(the_machine().mutex);
    the_machine().allocations.erase(reinterpret_cast<std::uintptr_t>(address));
    for (CUstream_st& stream : the_machine().streams) {
      streams.insert(streams.end(), stream.gpu == current ? 1 : 0, &stream);
    }
  }
  std::for_each(streams.begin(), streams.end(), [](cudaStream_t stream) { stream->wait_for(stream->position()); });
  return succeed([&] { std::free(address); });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const std::optional<allocation> found = allocation_at(reinterpret_cast<std::uintptr_t>(address));
  attributes->type = found ? found->type : cudaMemoryTypeUnregistered;
  return succeed([&] { attributes->device = found ? found->gpu : -1; });
}

/// As in CUDA, the call is done with ordinary host memory when it returns.
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const auto* first = static_cast<const char*>(from);
  if (bytes > 0 && !allocation_at(reinterpret_cast<std::uintptr_t>(from))) {
    stream->enqueue(cudaGraphNodeTypeMemcpy, [to, staged = std::make_shared<std::vector<char>>(first, first + bytes)] {
      std::memcpy(to, staged->data(), staged->size());
    });
  } else if (bytes > 0) {
    stream->enqueue(cudaGraphNodeTypeMemcpy, [=] { std::memcpy(to, from, bytes); });
  }
  return bytes > 0 && !allocation_at(reinterpret_cast<std::uintptr_t>(to)) ? cudaStreamSynchronize(stream)
                                                                           : cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  return succeed([&] {
    stream->enqueue(cudaGraphNodeTypeMemset,
                    [=] { std::fill_n(static_cast<char*>(to), bytes, static_cast<char>(value)); });
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return succeed([&] { stream->enqueue(cudaGraphNodeTypeHost, [=] { function(argument); }); });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/, int /*priority*/) {
  const std::scoped_lock lock(the_machine().mutex);
  *stream = &the_machine().streams.emplace_back();
  (*stream)->gpu = current;
  return succeed([&] { std::thread(&CUstream_st::serve, *stream).detach(); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const std::scoped_lock lock(stream->mutex);
  stream->is_destroyed = true;
  return succeed([&] { stream->changed.notify_all(); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return stream->has_reached(stream->position()) ? cudaSuccess : cudaErrorNotReady;
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return stream->capture ? cudaErrorStreamCaptureUnsupported : succeed([&] { stream->wait_for(stream->position()); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  const std::scoped_lock lock(the_machine().mutex);
  return succeed([&] { *event = &the_machine().events.emplace_back(); });
}
cudaError_t cudaEventDestroy(cudaEvent_t /*event*/) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, 0);
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  if (stream->capture) {
    stream->capture->nodes.push_back(
        {cudaGraphNodeTypeEventRecord, [event](cudaStream_t on) { cudaEventRecord(event, on); }});
    return flags == cudaEventRecordExternal ? cudaSuccess : cudaErrorNotSupported; // a capture across streams
  }
  const std::scoped_lock lock(event->mutex);
  event->stream = stream;
  return succeed([&] { event->position = stream->position(); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const auto [stream, position] = event->point();
  return stream == nullptr || stream->has_reached(position) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto point = event->point();
  return point.first == nullptr ? cudaSuccess : succeed([&] { point.first->wait_for(point.second); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto point = event->point();
  return point.first == nullptr ? cudaSuccess : succeed([&] {
    stream->enqueue(cudaGraphNodeTypeWaitEvent, [=] { point.first->wait_for(point.second); });
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return succeed([&] { *status = stream->capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone; });
}
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return succeed([&] { stream->capture = std::make_unique<CUgraph_st>(); });
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return succeed([&] { *graph = stream->capture.release(); });
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return succeed([&] { delete graph; });
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t /*executable*/) { return cudaSuccess; }
cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type) {
  return succeed([&] { *type = node->type; });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long /*flags*/) {
  return succeed([&] { *executable = reinterpret_cast<cudaGraphExec_t>(graph); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const CUgraphNode_st& node : reinterpret_cast<cudaGraph_t>(executable)->nodes) {
    node.enqueue(stream);
  }
  return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, std::size_t* count) {
  for (std::size_t i = 0; nodes != nullptr && i < *count; ++i) {
    nodes[i] = &graph->nodes[i];
  }
  return succeed([&] { *count = graph->nodes.size(); });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
