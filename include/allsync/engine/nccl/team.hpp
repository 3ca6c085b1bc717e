#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/engine/nccl/algorithms.hpp>
#include <allsync/engine/nccl/library_memory.hpp>
#include <allsync/engine/nccl/watchdog.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace allsync::nccl {

/// One rank's end of a group of GPUs. It compares each call on the host, and then enqueues it under the watchdog's eye.
class team {
public:
  team(std::shared_ptr<host::group> control, std::shared_ptr<link> connection, cudaStream_t on,
       std::shared_ptr<watchdog> guard)
      : vitals_{std::move(control), std::move(connection)}, watchdog_(std::move(guard)),
        calls_{vitals_.connection->get(), on, vitals_.control->timeout().get()},
        algorithms_(calls_, vitals_.control->rank(), vitals_.control->size()), placements_(vitals_.control->size()) {
    if (calls_.comm != nullptr) {
      watchdog_->watch(vitals_);
    }
  }
  team(const team&) = delete;
  team& operator=(const team&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory
  ~team() {
    watchdog_->forget(vitals_);
    // Nobody watches from here on, and a kernel may be waiting for the lost peer.
    if (*control().relatives()->has_spent_group || !control().failed_ranks().empty()) {
      vitals_.connection->stop();
    }
  }

  host::group& control() const { return *vitals_.control; }
  const queue& calls() const { return calls_; }
  int gpu() const { return vitals_.connection->gpu(); }
  const std::shared_ptr<watchdog>& guard() const { return watchdog_; }

  /// Runs `work`, which uses NCCL. If it fails, peers may be left waiting on their GPUs, so the world is stopped.
  template <class Work>
  void enqueue(const detail::call& call, Work work) {
    control().guard(call, [&] {
      try {
        const on_gpu current(gpu());
        const link::use in_use(*vitals_.connection);
        watchdog_->throw_if_failed();
        // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a call's name is a literal
        vitals_.last_call.store(call.name.text.data(), std::memory_order_relaxed);
        work(algorithms_);
      } catch (const std::exception& problem) {
        watchdog_->sound_alarm(problem.what());
        watchdog_->throw_if_failed(); // the first failure, which this one may only follow from
      }
    });
  }

  /// For `as::direct`. It only makes sure that the watchdog has not freed the communicator.
  template <class Work>
  [[gnu::always_inline]] void enqueue_bare(Work work) {
    const link::use in_use(*vitals_.connection);
    watchdog_->throw_if_failed();
    vitals_.last_call.store("a direct call", std::memory_order_relaxed);
    vitals_.has_unmarked_work.store(true, std::memory_order_relaxed);
    work(algorithms_);
  }

  /// Compares `call` between the ranks and enqueues `work(algorithms, input, output)` on contiguous memory, packing the
  /// input before it and unpacking the output after it where they need that. They may be the same operand.
  template <class Work>
  void run(const detail::call& call, const operand& input, bool reads, const operand& output, bool writes, Work work) {
    const bool must_copy = compare(call, input, output);
    enqueue(call, [&](algorithms& on) {
      const bool is_in_place = &input == &output;
      std::byte* const in = reachable(input, must_copy, staging_[0]);
      std::byte* const out = is_in_place ? in : reachable(output, must_copy, staging_[1]);
      if (reads) {
        move(input, in, direction::pack);
      }
      work(on, in, out);
      if (writes) {
        move(output, out, direction::unpack);
      }
      if (!call.is_followed && calls_.comm != nullptr && watchdog_->is_on()) {
        vitals_.work.mark(calls_.stream);
      }
    });
  }

  /// Compares `call`, and tells whether this rank's operands are registered with NCCL in a way that some peer's are
  /// not. NCCL would then choose another algorithm on each.
  bool compare(detail::call call, const operand& input, const operand& output) {
    if (watchdog_->has_failed()) [[unlikely]] {
      enqueue(call, [](algorithms& /*unused*/) {});
    }
    for (const operand* tensor : {&input, &input == &output ? nullptr : &output}) {
      if (tensor != nullptr && !tensor->is_vetted && tensor->size > 0) {
        call.refuse_if(flaw_in_address(tensor->data, gpu()));
      }
    }
    if (input.is_vetted || library_.is_empty()) {
      if (!call.is_checked) {
        control().agree(call);
      }
      return input.must_be_copied;
    }
    const std::uint64_t mine = placement_of(input) + 2 * placement_of(output);
    control().share(call, mine, std::span(placements_));
    return mine != 0 && std::count(placements_.begin(), placements_.end(), mine) != control().size();
  }

  void zero(const detail::tensor_ref& tensor, pack_launcher pack) {
    as_block(tensor, direction::unpack, pack, [&](std::byte* block) {
      check(cudaMemsetAsync(block, 0, tensor.bytes(), calls_.stream), "cudaMemsetAsync");
    });
  }

  void copy_with_host(const detail::tensor_ref& tensor, std::byte* packed, direction way, pack_launcher pack) {
    as_block(tensor, way, pack, [&](std::byte* block) {
      calls_.copy(way == direction::pack ? packed : block, way == direction::pack ? block : packed, tensor.bytes());
    });
    synchronize();
  }

  void reserve_staging(std::size_t bytes) { staging_[0].at_least(bytes); }
  bool is_registered(const operand& tensor) const { return placement_of(tensor) != 0; }

  void synchronize() {
    const cudaError_t status = cudaStreamSynchronize(calls_.stream);
    enqueue({"synchronize"}, [&](algorithms& /*unused*/) {
      check(status, "work on the GPU");
      if (calls_.comm != nullptr) {
        watchdog::throw_if_broken(vitals_);
      }
    });
    vitals_.has_unmarked_work = false;
  }

  /// Collective. A borrowed communicator may be destroyed before we could deregister, so nothing is registered there.
  [[gnu::cold]] memory allocate(const detail::call& call, std::size_t bytes) {
    link& connection = *vitals_.connection;
    const std::vector<std::string> dropped = control().share_text(call, library_memory::dropped_blocks(connection));
    enqueue(call, [&](algorithms& /*unused*/) { library_.release(connection, calls_, dropped); });

    bytes = detail::round_up(std::max<std::size_t>(bytes, 1), NCCL_WIN_REQUIRED_ALIGNMENT);
    memory block;
    control().fail_together(call, [&] {
      const on_gpu current(gpu());
      block = allocate_for_nccl(bytes);
      check(cudaMemsetAsync(block.get(), 0, bytes, calls_.stream), "cudaMemsetAsync");
    });
    if (control().size() > 1 && connection.is_owned()) {
      enqueue(call, [&](algorithms& /*unused*/) { library_.add(connection, calls_, block, bytes); });
    }
    return block;
  }

private:
  /// Lets `use` read a tensor as one block, or with `unpack` write it as one.
  template <class Use>
  void as_block(const detail::tensor_ref& tensor, direction way, pack_launcher pack, Use use) {
    const on_gpu current(gpu());
    if (tensor.is_contiguous()) {
      return use(tensor.data);
    }
    std::byte* const block = staging_[0].at_least(tensor.bytes());
    if (way == direction::unpack) {
      use(block);
    }
    pack({.tensor = tensor.data, .size = tensor.size, .layout = device_layout(tensor)}, size_of(tensor.type), block,
         way, calls_.stream);
    if (way == direction::pack) {
      use(block);
    }
  }

  std::uint64_t placement_of(const operand& tensor) const {
    return tensor.pack == nullptr && tensor.size > 0 ? library_.placement_of(tensor.data) : 0;
  }

  static std::byte* reachable(const operand& tensor, bool must_copy, scratch& staging) {
    if (tensor.size == 0) {
      return nullptr; // its address was not compared
    }
    return tensor.pack != nullptr || must_copy ? staging.at_least(tensor.bytes()) : tensor.data;
  }

  void move(const operand& tensor, std::byte* packed, direction way) const {
    if (tensor.pack != nullptr) {
      tensor.pack(tensor.tiles, tensor.element_size, packed, way, calls_.stream);
    } else {
      calls_.copy(way == direction::pack ? packed : tensor.data, way == direction::pack ? tensor.data : packed,
                  tensor.bytes());
    }
  }

  vitals vitals_;
  std::shared_ptr<watchdog> watchdog_;
  queue calls_;
  algorithms algorithms_;
  library_memory library_;
  std::array<scratch, 2> staging_;
  std::vector<std::uint64_t> placements_;
};

} // namespace allsync::nccl
