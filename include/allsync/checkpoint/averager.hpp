#pragma once

#include <allsync/checkpoint/blender.hpp>
#include <allsync/checkpoint/jobs.hpp>
#include <allsync/checkpoint/weights.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <numeric>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace allsync::detail {

/// Pairs checkpoints' tensors by name and streams their mean to a sink. Of each input it keeps only where they lie.
class averager {
public:
  explicit averager(checkpoint first) : plan_(std::move(first)) { keep(plan_); }

  /// The result's tensors and metadata, whose types may be changed within their kinds.
  checkpoint& plan() { return plan_; }

  void add(const checkpoint& next) {
    const std::string first = quote(plan_.path.native());
    if (const auto lacking = names_only_in(plan_, next); !lacking.empty()) {
      fail_on(next.path, {"it lacks ", list_some(lacking), ", which ", first, " has"});
    }
    if (const auto extra = names_only_in(next, plan_); !extra.empty()) {
      fail_on(next.path, {"it has ", list_some(extra), ", which ", first, " lacks"});
    }
    for (std::size_t index = 0; index < next.tensors.size(); ++index) {
      stored_tensor& ours = plan_.tensors[index];
      const stored_tensor& theirs = next.tensors[index];
      if (!are_alike(ours, theirs)) {
        fail_on(next.path, {"tensor ", quote(ours.name), " is ", to_string(theirs), ", and in ", first, " it is ",
                            to_string(ours), ours.type ? "" : ", which can be copied only if it is equal in all"});
      }
      ours.grain = std::max(ours.grain, theirs.grain);
      ours.same_as = ours.same_as == theirs.same_as ? ours.same_as : "";
    }
    keep(next);
  }

  /// Returns the names of the integer and bool tensors that differed.
  std::vector<std::string> write(tensor_sink& sink, const mean_weights& weights,
                                 const job_queue::progress& on_progress) {
    job_queue jobs;
    for (const std::size_t index : in_file_order()) {
      stored_tensor& result = plan_.tensors[index];
      result.grain = std::max(result.grain, sink.grain(index));
      jobs.add(index, result.units(), result.unit, block_units(result) * (result.grain > 0 ? 1 : blocks_a_job));
    }
    std::vector<std::atomic<bool>> differs(plan_.tensors.size());
    jobs.run(!plan_.source->is_serial(), on_progress, [&] { work(jobs, sink, weights, differs); });
    std::vector<std::string> names;
    for (std::size_t index = 0; index < differs.size(); ++index) {
      if (differs[index]) {
        names.push_back(plan_.tensors[index].name);
      }
    }
    return names;
  }

private:
  static constexpr std::size_t blocks_a_job = 16;
  static constexpr std::size_t most_held_open = 16;

  struct input {
    checkpoint file; ///< Without its lists.
    std::vector<std::pair<tensor_place, std::optional<dtype>>> tensors{};
  };

  void keep(const checkpoint& opened) {
    if (inputs_.size() >= most_held_open) {
      opened.source->let_go();
    }
    input& added = inputs_.emplace_back(input{{.path = opened.path, .source = opened.source}});
    added.tensors.reserve(opened.tensors.size());
    for (const stored_tensor& stored : opened.tensors) {
      added.tensors.emplace_back(stored.place, stored.type);
    }
  }

  std::vector<std::size_t> in_file_order() const {
    std::vector<std::size_t> order(plan_.tensors.size());
    std::iota(order.begin(), order.end(), 0);
    const auto key = [&](std::size_t index) {
      return std::tuple(plan_.tensors[index].place.part, plan_.tensors[index].place.offset, index);
    };
    std::sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) { return key(a) < key(b); });
    return order;
  }

  void work(job_queue& jobs, tensor_sink& sink, const mean_weights& weights,
            std::vector<std::atomic<bool>>& differs) const {
    blender mixer;
    std::vector<blend_term> terms(inputs_.size());
    std::vector<std::byte> out;
    while (const std::optional<job_queue::job> job = jobs.take()) {
      const stored_tensor& result = plan_.tensors[job->tensor];
      for (std::size_t at = 0; at < terms.size(); ++at) {
        const auto& [place, type] = inputs_[at].tensors[job->tensor];
        terms[at] = {&inputs_[at].file, place, type, weights.reals[at], weights.wholes[at]};
      }
      const index_range range = job->range;
      out.resize(std::max(out.size(), range.count * result.unit));
      const std::size_t block = block_units(result);
      for (std::size_t index = 0; index * block < range.count; ++index) {
        if (mixer.blend(result, terms, weights.real_total, range.chunk(index, block),
                        &out[index * block * result.unit])) {
          differs[job->tensor] = true;
        }
      }
      sink.write(job->tensor, range.first * result.unit, {out.data(), range.count * result.unit});
    }
  }

  checkpoint plan_;
  std::vector<input> inputs_;
};

} // namespace allsync::detail
