// The part of NCCL that allsync calls, between threads. It keeps NCCL's known faults in arithmetic, and it ends the
// program where ranks' calls or registrations do not match, which the real library would turn into a hang.
#include "stream.hpp"

#include <allsync/tensor/element.hpp>

#include <nccl.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <tuple>

struct ncclComm {
  std::string name;
  int rank = 0;
  int size = 0;
  int gpu = 0;
  int splits = 0;
  bool is_aborted = false;
  std::vector<std::span<char>> windows;
};

namespace {

using bytes = std::vector<char>;
/// What both ends must agree on: the call, its size, and where its buffers lie among the registered windows.
using signature = std::tuple<int, std::size_t, std::size_t>;

struct post_office {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::tuple<std::string, int, int>, std::deque<std::pair<signature, bytes>>> boxes;
  std::map<std::pair<std::string, int>, int> colors;
  std::deque<ncclComm> comms;
};

post_office& office() {
  static auto* const state = new post_office;
  return *state;
}

/// Sends never wait, so a group runs all its sends and then all its receives.
struct operation {
  cudaStream_t stream;
  std::function<void()> send;
  std::function<void()> receive;
};

thread_local int group_depth = 0;
thread_local std::vector<operation> grouped;

ncclResult_t enqueue(operation added) {
  ncclGroupStart();
  grouped.push_back(std::move(added));
  return ncclGroupEnd();
}

void post(ncclComm_t comm, int to, signature call, const void* data, std::size_t size) {
  bytes copy(static_cast<const char*>(data), static_cast<const char*>(data) + size);
  const std::scoped_lock lock(office().mutex);
  office().boxes[{comm->name, comm->rank, to}].emplace_back(call, std::move(copy));
  office().changed.notify_all();
}

/// Empty after an abort.
bytes take(ncclComm_t comm, int from, signature call) {
  std::unique_lock lock(office().mutex);
  auto& box = office().boxes[{comm->name, from, comm->rank}];
  office().changed.wait(lock, [&] { return comm->is_aborted || !box.empty(); });
  if (comm->is_aborted) {
    return {};
  }
  if (box.front().first != call) {
    std::fprintf(stderr, "The emulated NCCL got different calls from ranks %d and %d.\n", from, comm->rank);
    std::abort();
  }
  bytes data = std::move(box.front().second);
  box.pop_front();
  return data;
}

void deliver(const bytes& data, void* to) { std::copy(data.begin(), data.end(), static_cast<char*>(to)); }

std::size_t placement_of(ncclComm_t comm, const void* address) {
  for (std::size_t index = 0; index < comm->windows.size(); ++index) {
    const std::size_t offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(comm->windows[index].data());
    if (offset < comm->windows[index].size()) {
      return ((index + 1) << 40) + offset;
    }
  }
  return 0;
}

allsync::dtype dtype_of(ncclDataType_t type) {
  using enum allsync::dtype;
  return std::array{int8, uint8, int32, uint32, int64, uint64, float16, float32, float64, bfloat16}.at(type);
}

template <class T>
void combine(bytes& total, const bytes& next, ncclRedOp_t op, int ranks) {
  using wide = std::conditional_t<allsync::half_element<T>, float, std::conditional_t<std::integral<T>, __int128_t, T>>;
  const bool is_first = total.empty();
  total.resize(std::max(total.size(), next.size()));
  for (std::size_t i = 0; i < next.size() / sizeof(T); ++i) {
    T& result = reinterpret_cast<T*>(total.data())[i];
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers
    const auto a = static_cast<wide>(result);
    const auto b =
        static_cast<wide>(reinterpret_cast<const T*>(next.data())[i]) / static_cast<wide>(op == ncclAvg ? ranks : 1);
    if (op == ncclProd && !is_first) {
      using factor = std::conditional_t<std::integral<T>, std::uint64_t, wide>;
      result = static_cast<T>(static_cast<factor>(a) * static_cast<factor>(b));
    } else {
      result = static_cast<T>(is_first ? b : op == ncclMin ? (b < a ? b : a) : op == ncclMax ? (a < b ? b : a) : a + b);
    }
  }
}

/// Each rank sends `count` elements, from `stride` elements further on each time, to all ranks or only to `root`.
ncclResult_t reduce(const void* in, void* out, std::size_t count, std::size_t stride, ncclDataType_t type,
                    ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  const std::size_t width = size_of(dtype_of(type));
  const signature call{100 + type * 10 + op, count,
                       stride == 0 && root < 0 ? placement_of(comm, in) : placement_of(comm, in) >> 40};
  const auto receives = [=](int rank) { return root < 0 || rank == root; };
  const auto send = [=] {
    for (int peer = 0; peer < comm->size; ++peer) {
      if (receives(peer)) {
        post(comm, peer, call, static_cast<const char*>(in) + peer * stride * width, count * width);
      }
    }
  };
  return enqueue({stream, send, [=] {
                    bytes total;
                    for (int peer = comm->size;
                         receives(comm->rank) && peer-- > 0;) { // a ring does not add in rank order
                      allsync::detail::visit_dtype(dtype_of(type), [&]<class T>(std::type_identity<T>) {
                        if constexpr (allsync::real_element<T> || allsync::integer_element<T>) {
                          combine<T>(total, take(comm, peer, call), op, comm->size);
                        }
                      });
                    }
                    deliver(total, out);
                  }});
}

ncclComm_t make_comm(const std::string& name, int rank, int size) {
  ncclComm& made = office().comms.emplace_back(ncclComm{name, rank, size, 0, 0, false, {}});
  cudaGetDevice(&made.gpu);
  return &made;
}

template <class Work>
ncclResult_t succeed(Work work) {
  work();
  return ncclSuccess;
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
const char* ncclGetErrorString(ncclResult_t /*status*/) { return "an emulated error"; }
const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }
ncclResult_t ncclCommGetAsyncError(ncclComm_t /*comm*/, ncclResult_t* status) { return *status = ncclSuccess; }
ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return succeed([&] { *rank = comm->rank; });
}
ncclResult_t ncclCommCount(ncclComm_t comm, int* size) {
  return succeed([&] { *size = comm->size; });
}
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* gpu) {
  return succeed([&] { *gpu = comm->gpu; });
}
ncclResult_t ncclCommDestroy(ncclComm_t /*comm*/) { return ncclSuccess; }
ncclResult_t ncclCommRevoke(ncclComm_t comm, int /*flags*/) { return ncclCommAbort(comm); }
ncclResult_t ncclMemAlloc(void** address, std::size_t size) {
  return cudaMalloc(address, size) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}
ncclResult_t ncclMemFree(void* address) {
  return succeed([&] { cudaFree(address); });
}
ncclResult_t ncclCommRegister(ncclComm_t /*comm*/, void* /*data*/, std::size_t /*size*/, void** /*handle*/) {
  return ncclInvalidUsage;
}
ncclResult_t ncclCommDeregister(ncclComm_t /*comm*/, void* /*handle*/) { return ncclInvalidUsage; }

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* data, std::size_t size, ncclWindow_t* window,
                                    int /*flags*/) {
  comm->windows.emplace_back(static_cast<char*>(data), size);
  return succeed([&] { *window = static_cast<ncclWindow_t>(data); });
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window) {
  return std::erase_if(comm->windows,
                       [&](std::span<char> known) { return known.data() == static_cast<void*>(window); }) == 1
             ? ncclSuccess
             : ncclInvalidArgument;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const std::scoped_lock lock(office().mutex);
  comm->is_aborted = true;
  return succeed([] { office().changed.notify_all(); });
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static std::atomic<int> count = 0;
  return succeed([&] { std::snprintf(id->internal, sizeof id->internal, "%d", ++count); });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  return ncclCommInitRankConfig(comm, size, id, rank, nullptr);
}
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank, ncclConfig_t* /*config*/) {
  const std::scoped_lock lock(office().mutex);
  return succeed([&] { *comm = make_comm(id.internal, rank, size); });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int /*key*/, ncclComm_t* part, ncclConfig_t* /*config*/) {
  std::unique_lock lock(office().mutex);
  const std::string name = comm->name + "/" + std::to_string(++comm->splits);
  office().colors[{name, comm->rank}] = color;
  office().changed.notify_all();
  int rank = 0;
  int size = 0;
  for (int peer = 0; peer < comm->size; ++peer) {
    office().changed.wait(lock, [&] { return office().colors.contains({name, peer}); });
    size += office().colors[{name, peer}] == color ? 1 : 0;
    rank = peer == comm->rank ? size - 1 : rank;
  }
  return succeed([&] { *part = color < 0 ? nullptr : make_comm(name + ":" + std::to_string(color), rank, size); });
}

ncclResult_t ncclGroupStart() {
  return succeed([] { ++group_depth; });
}

ncclResult_t ncclGroupEnd() {
  if (--group_depth == 0 && !grouped.empty()) {
    cudaStream_t stream = grouped.front().stream;
    stream->enqueue(cudaGraphNodeTypeKernel, [all = std::exchange(grouped, {})] {
      std::for_each(all.begin(), all.end(), [](const operation& one) { one.send(); });
      std::for_each(all.begin(), all.end(), [](const operation& one) { one.receive(); });
    });
  }
  return ncclSuccess;
}

// The library moves bytes, so these take counts as bytes.
ncclResult_t ncclSend(const void* data, std::size_t count, ncclDataType_t /*type*/, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return enqueue({stream, [=] { post(comm, peer, {0, count, 0}, data, count); }, [] {}});
}

ncclResult_t ncclRecv(void* data, std::size_t count, ncclDataType_t /*type*/, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return enqueue({stream, [] {}, [=] { deliver(take(comm, peer, {0, count, 0}), data); }});
}

ncclResult_t ncclBroadcast(const void* in, void* out, std::size_t count, ncclDataType_t /*type*/, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  const signature call{1, count, placement_of(comm, out)};
  const auto send = [=] {
    for (int peer = 0; peer < comm->size && comm->rank == root; ++peer) {
      post(comm, peer, call, in, count);
    }
  };
  return enqueue({stream, send, [=] { deliver(take(comm, root, call), out); }});
}

ncclResult_t ncclAllGather(const void* in, void* out, std::size_t count, ncclDataType_t /*type*/, ncclComm_t comm,
                           cudaStream_t stream) {
  const signature call{2, count, placement_of(comm, out)};
  const auto for_each_peer = [=](auto action) {
    return [=] {
      for (int peer = 0; peer < comm->size; ++peer) {
        action(peer);
      }
    };
  };
  return enqueue(
      {stream, for_each_peer([=](int peer) { post(comm, peer, call, in, count); }),
       for_each_peer([=](int peer) { deliver(take(comm, peer, call), static_cast<char*>(out) + peer * count); })});
}

ncclResult_t ncclAllReduce(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return reduce(in, out, count, 0, type, op, -1, comm, stream);
}
ncclResult_t ncclReduce(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  return reduce(in, out, count, 0, type, op, root, comm, stream);
}
ncclResult_t ncclReduceScatter(const void* in, void* out, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  return reduce(in, out, count, count, type, op, -1, comm, stream);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
