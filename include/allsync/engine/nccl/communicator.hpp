#pragma once

#include <allsync/engine/communicator.hpp>
#include <allsync/engine/host/communicator.hpp>
#include <allsync/engine/nccl/bucket.hpp>
#include <allsync/engine/nccl/marker.hpp>
#include <allsync/engine/nccl/start.hpp>
#include <allsync/engine/nccl/team.hpp>
#include <allsync/engine/nccl/transport.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

namespace allsync::nccl {

struct options {
  bool watchdog = true;
};

/// Ranks that each have a GPU. A call is compared between the ranks on the host and then enqueued on the stream, which
/// must outlive the last call. Groups split from a communicator use its stream, so they launch in the order of the
/// calls.
class communicator {
public:
  /// Collective. It works on this thread's current GPU; `world` carries the checks and holds the timeout.
  communicator(const host::communicator& world, cudaStream_t on, const options& settings = {})
      : communicator(world.control(), connect(world.control()), on, settings) {}

  /// Collective. Borrows `comm`, which has the ranks of `world` and must outlive the work enqueued here.
  communicator(const host::communicator& world, ncclComm_t comm, cudaStream_t on, const options& settings = {})
      : communicator(world.control(), borrow(world.control(), comm), on, settings) {}

  /// The same without a host communicator: a split of `comm` carries the checks.
  communicator(ncclComm_t comm, cudaStream_t on, const options& settings = {})
      : communicator(control_for(comm), comm, on, settings) {}

  int rank() const { return control().rank(); }
  int size() const { return control().size(); }
  int local_rank() const { return control().local_rank(); }
  allsync::device device() const { return device::cuda(team_->gpu()); }
  cudaStream_t stream() const { return team_->calls().stream; }
  /// Null for a group of one that was split off.
  ncclComm_t native() const { return team_->calls().comm; }

  void set_timeout(seconds limit) const { control().timeout()->set(limit); }
  seconds timeout() const { return control().timeout()->get(); }

  /// Waits for the stream, and throws if the work on it failed or was aborted.
  void synchronize() const { team_->synchronize(); }

  /// Collective. Ranks of equal color form a communicator, in their present order; a negative color gets none.
  std::optional<communicator> split(int color, std::string_view name = "a split group") const {
    return split_onto(own_stream_, color, name);
  }

  /// Collective. The same ranks on a stream of their own, or on `sibling`'s, for calls that run beside the user's work.
  communicator branch(const communicator* sibling) const {
    const on_gpu current(team_->gpu());
    return *split_onto(sibling != nullptr ? sibling->own_stream_ : make_stream(-1), 0, control().members().name);
  }

  communicator self() const { return relative(host::split_off_self(control()), nullptr, own_stream_); }

  // The rest is for the layers above: see the `allsync::communicator` concept.

  using space_type = device_space;
  using operand = nccl::operand;
  using reduction = nccl::reduction;
  using bucket = nccl::bucket;
  using stream_type = cudaStream_t;
  struct marker : nccl::marker {
    explicit marker(const communicator& gpus) : nccl::marker(gpus.team_->gpu(), gpus.team_->guard()) {}
  };
  static constexpr bool is_stream_ordered = true;

  /// A new thread starts on GPU 0, where its first call would make a context. If this fails, so does the next call.
  void adopt_thread() const { static_cast<void>(cudaSetDevice(team_->gpu())); }

  bool is_capturing() const { return nccl::is_capturing(stream()); }

  host::group& control() const { return team_->control(); }

  template <class Tensors>
  bucket make_bucket(const Tensors& tensors) const {
    return {*team_, tensors, packing_kernel<Tensors>()};
  }

  memory allocate(const detail::call& call, std::size_t bytes) const { return team_->allocate(call, bytes); }
  memory allocate_local(std::size_t bytes) const {
    const on_gpu current(team_->gpu());
    return allocate_on_gpu(bytes);
  }

  memory allocate_readable(std::size_t bytes) const {
    const on_gpu current(team_->gpu());
    return allocate_pinned(bytes);
  }

  template <class Bytes>
  void upload(std::byte* to, const Bytes& from) const {
    const on_gpu current(team_->gpu());
    uploading_kernel<Bytes>()(to, from.data(), from.size(), stream());
  }

  template <class Tensor>
  void download(const Tensor& from, std::byte* to) const {
    team_->copy_with_host(from, to, direction::pack, packing_kernel<Tensor>());
  }

  template <class Tensor>
  void store(const Tensor& to, const std::byte* from) const {
    team_->copy_with_host(to, const_cast<std::byte*>(from), direction::unpack, packing_kernel<Tensor>());
  }

  template <class Tensor>
  void zero(const Tensor& data) const {
    team_->zero(data, packing_kernel<Tensor>());
  }

  void compare(const detail::call& call, const operand& data) const { team_->compare(call, data, data); }

  void broadcast(const detail::call& call, const operand& data, int root) const {
    team_->run(call, data, rank() == root, data, rank() != root,
               [&](algorithms& on, std::byte* in, std::byte* /*out*/) { on.broadcast(in, data.bytes(), root); });
  }

  void reduce(const detail::call& call, const operand& stored, const reduction& how, detail::audience receivers) const {
    const operand data = how.applied_to(stored);
    team_->run(call, data, true, data, receivers.includes(rank()),
               [&](algorithms& on, std::byte* in, std::byte* /*out*/) {
                 on.reduce(in, data.size, data.element_size, how, receivers);
               });
  }

  void reduce_scatter(const detail::call& call, const operand& stored, const operand& output, const reduction& how,
                      const detail::partition& slices) const {
    const operand input = how.applied_to(stored);
    team_->run(call, input, true, output, true, [&](algorithms& on, std::byte* in, std::byte* out) {
      on.reduce_scatter(in, out, input.element_size, how, slices);
    });
  }

  void gather(const detail::call& call, const operand& input, const operand& output, const detail::partition& slices,
              detail::audience receivers) const {
    team_->run(call, input, true, output, receivers.includes(rank()),
               [&](algorithms& on, std::byte* in, std::byte* out) {
                 const std::size_t skipped = &input == &output ? slices[rank()].first * input.element_size : 0;
                 on.gather(in + skipped, out, input.element_size, slices, receivers);
               });
  }

  template <class T, class Op>
  static constexpr bool has_direct_allreduce = bare_reduction<T, Op>().has_value();

  template <class T>
  [[gnu::always_inline]] void direct_broadcast(T* data, std::size_t count, int root) const {
    team_->enqueue_bare(
        [&](algorithms& on) { on.broadcast(reinterpret_cast<std::byte*>(data), count * sizeof(T), root); });
  }

  template <class T, class Op>
  [[gnu::always_inline]] void direct_allreduce(T* data, std::size_t count, Op /*op*/) const {
    constexpr native_reduction how = *bare_reduction<canonical_t<T>, Op>();
    team_->enqueue_bare([&](algorithms& on) { on.allreduce(data, count * sizeof(T), how); });
  }

private:
  communicator(std::shared_ptr<team> gpus, nccl::owned_stream on)
      : own_stream_(std::move(on)), team_(std::move(gpus)) {}

  communicator(host::group& world, const std::shared_ptr<link>& connection, cudaStream_t on, const options& settings) {
    const on_gpu current(connection->gpu());
    team_ = std::make_shared<team>(world.shared_from_this(), connection, on,
                                   std::make_shared<watchdog>(connection->gpu(), settings.watchdog));
  }

  std::optional<communicator> split_onto(const nccl::owned_stream& on, int color, std::string_view name) const {
    const std::shared_ptr<host::group> part = host::split(control(), color, name);
    ncclComm_t comm = nullptr;
    if (native() != nullptr) {
      team_->enqueue({"split"}, [&](algorithms& /*unused*/) { comm = split_comm(team_->calls(), color, nullptr); });
    }
    return part ? std::optional(relative(part, comm, on)) : std::nullopt;
  }

  communicator relative(std::shared_ptr<host::group> part, ncclComm_t comm, const nccl::owned_stream& on) const {
    const on_gpu current(team_->gpu());
    return communicator(std::make_shared<team>(std::move(part), std::make_shared<link>(comm, link::ownership::owned),
                                               on ? on.get() : stream(), team_->guard()),
                        on);
  }

  static host::communicator control_for(ncclComm_t comm) {
    const on_gpu current(place_in(comm).gpu);
    const detail::timeout_setting limit(default_timeout);
    ncclConfig_t config = transport::config();
    try {
      return host::communicator(start_control(split_comm({comm, nullptr, &limit}, 0, &config), default_timeout));
    } catch (const detail::wait_failure&) {
      throw timeout_error("allsync: start-up timed out: every rank of the ncclComm_t must borrow it at the same point");
    }
  }

  nccl::owned_stream own_stream_; ///< Null while the stream is the user's.
  std::shared_ptr<team> team_;
};

} // namespace allsync::nccl
