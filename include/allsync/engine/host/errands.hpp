#pragma once

#include <allsync/engine/host/path.hpp>
#include <allsync/engine/host/relay.hpp>
#include <allsync/ops/weighted_sum.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>

// Each collective as an errand for the relay.
namespace allsync::host {

/// A small tensor gets few owners, which saves messages.
inline detail::partition slices_for_relay(const sequence& data, int ranks) {
  return {data.size(), ranks, 4096 / data.element_size()};
}

class broadcasting final : public errand {
public:
  broadcasting(const sequence& data, int root, const neighbourhood& here)
      : errand({slices_for_relay(data, here.layout().ranks()), detail::audience{root}, detail::audience{},
                data.element_size()}),
        data_(&data), is_root_(here.rank() == root) {}

  void give(detail::index_range range, std::byte* values) override { data_->read(range, values); }
  void finish(detail::index_range range, parts partials, std::byte* result) override {
    std::memcpy(result, partials.front(), range.count * way.value_width);
  }
  void take(detail::index_range range, int /*owner*/, const std::byte* result) override {
    data_->write(is_root_ ? detail::index_range{} : range, result);
  }

private:
  const sequence* data_;
  bool is_root_;
};

class gathering final : public errand {
public:
  gathering(const gather_job& job, int rank)
      : errand({job.slices, std::nullopt, job.receivers, job.input.element_size()}), job_(&job), rank_(rank) {}

  void finish(detail::index_range range, parts /*none*/, std::byte* result) override {
    job_->input.read({range.first - way.slices[rank_].first + job_->source(rank_).first, range.count}, result);
  }
  void take(detail::index_range range, int owner, const std::byte* result) override {
    job_->output.write(job_->stores(rank_, owner) ? range : detail::index_range{}, result);
  }

private:
  const gather_job* job_;
  int rank_;
};

/// Runs the job's own kernel on the owners. If islands have several ranks it runs there too, so its results must be fit
/// to be combined again.
class reducing : public errand {
public:
  reducing(const reduce_job& job, const neighbourhood& here)
      : errand({job.scatters || job.updates ? job.slices : slices_for_relay(job.input, here.layout().ranks()),
                detail::audience{}, job.scatters && !job.kept ? std::nullopt : std::optional(job.receivers),
                job.input.element_size(), job.input.element_size(),
                job.scatters || job.updates ? job.output.element_size() : job.input.element_size(),
                !here.layout().are_single()}),
        job_(&job), ranks_(here.layout().ranks()),
        kept_(job.kept.value_or(job.scatters ? job.slices[here.rank()] : detail::index_range{0, job.input.size()})) {}

  void give(detail::index_range range, std::byte* values) override { job_->input.read(range, values); }

  void join(detail::index_range range, parts values, std::byte* partial) override {
    job_->reduction({values, {&partial, 1}, range.count * way.value_width, 1});
  }

  void finish(detail::index_range range, parts partials, std::byte* result) override {
    job_->output.read(job_->updates ? range : detail::index_range{}, result);
    job_->reduction({partials, {&result, 1}, range.count * way.value_width, ranks_, range.first});
  }

  void take(detail::index_range range, int /*owner*/, const std::byte* result) override {
    const std::size_t first = std::max(range.first, kept_.first);
    const std::size_t end = std::min(range.first + range.count, kept_.first + kept_.count);
    if (first < end) {
      job_->output.write({first - kept_.first, end - first},
                         result + (first - range.first) * job_->output.element_size());
    }
  }

protected:
  const reduce_job* job_;

private:
  int ranks_;
  detail::index_range kept_;
};

/// A weighted sum of floats, whose partial results have a type of their own: float32 for 16-bit floats, so that they
/// are rounded only once, or the wire's.
class summing final : public reducing {
public:
  /// What outlasts a call, so that a call allocates nothing.
  struct tools {
    explicit tools(const neighbourhood& here)
        : of_neighbours(0, static_cast<int>(here.members().size())), of_islands(0, here.layout().count()) {
      unit.assign(false, [](std::size_t /*only*/) { return 1.0; });
    }
    detail::rank_weights of_neighbours;
    detail::rank_weights of_islands;
    detail::rank_weights unit{0, 1};
    std::shared_ptr<std::byte> scratch = allocate_pages(board::page_bytes);
  };

  summing(const reduce_job& job, const neighbourhood& here, tools& kit)
      : reducing(job, here), kit_(&kit), value_type_(job.input.type()),
        partial_type_(job.reduction.rules().wire.value_or(detail::real_type_of(value_type_))),
        output_type_(job.scatters ? job.output.type() : value_type_),
        // Updated weights must arrive whole, and a result that stays with its owner need not be rounded.
        result_type_(job.updates || !way.takers ? output_type_ : job.reduction.rules().wire.value_or(output_type_)) {
    way.partial_width = size_of(partial_type_);
    way.result_width = size_of(result_type_);
    way.joins = true;
    const islands& layout = here.layout();
    const detail::algebra& rules = job.reduction.rules();
    // Sums are scaled by powers of two to about a mean, which changes no digit and keeps them in range.
    const auto power_above = [](double total) { return total > 0 ? std::exp2(std::ceil(std::log2(total))) : 1; };
    const auto scale_of = [&](std::size_t island) {
      double total = 0;
      for (const int member : layout.members(static_cast<int>(island))) {
        total += rules.weight_of(member);
      }
      return power_above(total);
    };
    const double own_scale = scale_of(here.island());
    const double count = rules.kind == detail::algebra::weighting::mean ? layout.ranks() : 1;
    const double whole_scale = power_above(count);
    kit.of_neighbours.assign(false,
                             [&](std::size_t place) { return rules.weight_of(here.members()[place]) / own_scale; });
    kit.of_islands.assign(false, [&](std::size_t island) { return scale_of(island) / whole_scale; });
    kit.of_islands.divisor = static_cast<float>(count / whole_scale);
  }

  void join(detail::index_range range, parts values, std::byte* partial) override {
    add_up(kit_->of_neighbours, values, value_type_, partial, partial_type_, range.count);
  }

  void finish(detail::index_range range, parts partials, std::byte* result) override {
    std::byte* const total = job_->updates ? kit_->scratch.get() : result;
    add_up(kit_->of_islands, partials, partial_type_, total, result_type_, range.count);
    if (job_->updates) {
      reducing::finish(range, {&total, 1}, result);
    }
  }

  void take(detail::index_range range, int owner, const std::byte* result) override {
    if (result_type_ != output_type_) {
      add_up(kit_->unit, {&result, 1}, result_type_, kit_->scratch.get(), output_type_, range.count);
      result = kit_->scratch.get();
    }
    reducing::take(range, owner, result);
  }

private:
  static void add_up(const detail::rank_weights& weights, parts sources, dtype from, std::byte* target, dtype to,
                     std::size_t count) {
    const detail::fold_task task{sources, {&target, 1}, count * size_of(from), 1};
    detail::visit_real(detail::is_half(from) ? from : to, [&]<class T>(std::type_identity<T>) {
      using real = detail::real_t<T>;
      (from == to              ? detail::weighing<T, T>::kernel
       : detail::is_half(from) ? detail::weighing<T, real>::kernel
                               : detail::weighing<real, T>::kernel)(&weights, task);
    });
  }

  tools* kit_;
  dtype value_type_;
  dtype partial_type_;
  dtype output_type_;
  dtype result_type_;
};

} // namespace allsync::host
