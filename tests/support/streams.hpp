#pragma once

#include <allsync/nccl.hpp>

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

namespace test {

/// Holds a stream back until it is opened or destroyed.
class gate {
public:
  explicit gate(cudaStream_t stream) {
    const auto wait = [](void* held) {
      const std::unique_ptr<flag> is_open(static_cast<flag*>(held));
      (*is_open)->wait(false);
    };
    allsync::nccl::check(cudaLaunchHostFunc(stream, wait, new flag(is_open_)), "cudaLaunchHostFunc");
  }
  gate(const gate&) = delete;
  gate& operator=(const gate&) = delete;
  ~gate() { open(); }

  void open() {
    is_open_->store(true);
    is_open_->notify_all();
  }

private:
  using flag = std::shared_ptr<std::atomic<bool>>;
  flag is_open_ = std::make_shared<std::atomic<bool>>(false);
};

/// What `enqueue` puts on a stream, as a CUDA graph.
class graph {
public:
  template <class Enqueue>
  graph(cudaStream_t stream, Enqueue enqueue) : stream_(stream) {
    allsync::nccl::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "cudaStreamBeginCapture");
    enqueue();
    allsync::nccl::check(cudaStreamEndCapture(stream, &graph_), "cudaStreamEndCapture");
    allsync::nccl::check(cudaGraphInstantiate(&executable_, graph_, 0), "cudaGraphInstantiate");
  }
  graph(const graph&) = delete;
  graph& operator=(const graph&) = delete;
  ~graph() {
    cudaGraphExecDestroy(executable_);
    cudaGraphDestroy(graph_);
  }

  void replay() const { allsync::nccl::check(cudaGraphLaunch(executable_, stream_), "cudaGraphLaunch"); }

  int count(cudaGraphNodeType wanted) const {
    std::size_t size = 0;
    cudaGraphGetNodes(graph_, nullptr, &size);
    std::vector<cudaGraphNode_t> nodes(size);
    cudaGraphGetNodes(graph_, nodes.data(), &size);
    return static_cast<int>(std::count_if(nodes.begin(), nodes.end(), [&](cudaGraphNode_t node) {
      cudaGraphNodeType type{};
      return cudaGraphNodeGetType(node, &type) == cudaSuccess && type == wanted;
    }));
  }

private:
  cudaStream_t stream_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;
};

} // namespace test
