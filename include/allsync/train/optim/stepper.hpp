#pragma once

#include <allsync/train/kernels.hpp>
#include <allsync/train/optim/exchange.hpp>
#include <allsync/train/optim/host_updater.hpp>
#include <allsync/train/optim/one_pass.hpp>
#include <allsync/train/optim/rule_book.hpp>
#include <allsync/train/optim/step_result.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace allsync::detail {

/// Where an optimizer keeps its state, in the engine's memory.
struct optimizer_state {
  const shard_map* map;
  std::byte* masters;
  std::int64_t* updates; ///< How often each of the map's parameters has been updated.
  std::vector<std::byte*> states{};
  std::vector<bool> holds_copies{}; ///< By team: whether another rank has the same slices.
};

/// Runs an optimizer's steps: reduce-scatter, measure, plan, update and gather, or on the host all in one pass where no
/// norm has to be known first.
template <communicator Communicator, update_rule Rule>
class stepper {
  using space = typename Communicator::space_type;
  using prepared = typename updater<space>::prepared;
  static constexpr label action = "optimizer.step";

public:
  /// Collective over the world.
  [[gnu::cold]] stepper(std::shared_ptr<model_core<Communicator>> core, const Rule& rule,
                        const optimizer_options<Rule>& options)
      : exchange_(std::move(core), {.name = options.name,
                                    .parameters = options.parameters,
                                    .overlap = options.overlap,
                                    .copies_slices_to_hosts = options.overlap,
                                    .has_state = true}),
        book_(rule, options, map(), model().entries(), exchange_.roll_calls().size(), exchange_.world(),
              exchange_.set_up()),
        statuses_(map().parameters.size()), latest_plans_(book_.resolved().size()), slots_(world()) {
    const bool has_halves = std::any_of(map().buckets.begin(), map().buckets.end(),
                                        [](const auto& bucket) { return is_half(bucket.type); });
    const std::vector<char> halves_by_rank = exchange_.world().share(exchange_.set_up(), static_cast<char>(has_halves));
    has_half_gradients_ = std::count(halves_by_rank.begin(), halves_by_rank.end(), 1) > 0;
    exchange_.world().fail_together(exchange_.set_up(), [&] {
      if (const char* flaw = book_.resolve()) {
        throw error(flaw);
      }
      updater_.emplace(world(), map(), model().entries());
      make_batches();
      allocate();
    });
  }

  rule_book<Rule>& book() { return book_; }
  const std::string& name() const { return exchange_.name(); }
  std::int64_t steps() const { return steps_; }
  void set_steps(std::int64_t steps) { steps_ = steps; }
  std::size_t state_bytes() const { return map().state_bytes * state_count_ + map().master_bytes; }

  /// For checkpoints. It has at least `states` arrays from now on.
  optimizer_state state(int states) {
    grow_state_to(states);
    optimizer_state out{&map(), masters_.data(), step_counts_.data()};
    for (int index = 0; index < state_count_; ++index) {
      out.states.push_back(states_[index].data());
    }
    for (std::size_t team = 0; team < model().order().teams.size(); ++team) {
      out.holds_copies.push_back(exchange_.holds_copies(team));
    }
    return out;
  }
  model_core<Communicator>& model() const { return exchange_.model(); }

  step_result<Communicator> step() {
    const bool follows_reduction = exchange_.memo().is_pending();
    exchange_.open(
        action, refusal(), measures(),
        [&](std::size_t team) { return mix(book_.digest(team), 2 * steps_ + (follows_reduction ? 1 : 0)); },
        [&](std::size_t team) {
          return join_fields({text({"step ", steps_ + 1}),
                              follows_reduction ? "called allreduce_gradients" : "not called allreduce_gradients"}) +
                 book_.spell_out(team);
        });
    const bool is_reduced = exchange_.is_reduced();
    grow_state();
    if (!is_reduced) {
      exchange_.gather_gradients(action);
    }
    list_sparse_rows();
    const step_result<Communicator> result = is_one_pass(is_reduced) ? step_in_one_pass() : step_in_stages(is_reduced);
    exchange_.close();
    model().reductions_at_last_step = model().reductions;
    ++steps_;
    return result;
  }

private:
  const Communicator& world() const { return model().world(); }
  const shard_map& map() const { return exchange_.map(); }
  const Communicator& communicator_of(std::size_t parameter) const {
    return model().communicator_of(map().parameters[parameter].team);
  }
  const sparse_gradient<Communicator>& sparse_of(const segment& table) const {
    return model().sparse.at(map().parameters[table.parameter].entry);
  }

  bool guards() const {
    const step_settings& settings = book_.settings;
    return settings.skips_nonfinite.value_or(has_half_gradients_ || settings.loss_scale ||
                                             settings.clip.by == clipping::measure::global_norm);
  }
  bool measures() const { return guards() || book_.settings.clip.by >= clipping::measure::tensor_norm; }
  bool is_one_pass(bool is_reduced) const {
    return std::same_as<space, host_space> && !is_reduced && !measures() && !exchange_.overlaps();
  }

  void make_batches() {
    for (const shard_map::bucket& bucket : map().buckets) {
      const batch kind{bucket.value_type(), bucket.type, model().communicator_of(bucket.team).size() > 1};
      const auto same = std::find_if(dense_.begin(), dense_.end(), [&](const prepared& other) {
        return other.work.weight_type == kind.weight_type && other.work.gradient_type == kind.gradient_type &&
               other.work.has_peers == kind.has_peers;
      });
      std::vector<segment>& segments =
          (same != dense_.end() ? *same : dense_.emplace_back(prepared{kind})).work.segments;
      segments.insert(segments.end(), bucket.segments.begin(), bucket.segments.end());
    }
    for (prepared& work : dense_) {
      work.assign(world());
    }
    for (const segment& table : map().sparse_tables) {
      const dtype type = model().entries()[map().parameters[table.parameter].entry].value.tensor.type;
      sparse_.push_back(prepared{{type, real_type_of(type), true}});
    }
  }

  void allocate() {
    const std::size_t count = map().parameters.size();
    step_counts_.zeros(world(), count);
    masters_.zeros(world(), map().master_bytes);
    plans_.reserve(world(), count);
    squares_.reserve(world(), count + 1);
    grow_state();
    one_pass_.reserve(world().size());
  }

  const char* refusal() {
    const char* flaw = book_.resolve();
    if (exchange_.memo().is_shared() && world().is_capturing()) {
      return "with several optimizers, a CUDA graph cannot have allreduce_gradients; leave it out, since step() "
             "reduces";
    }
    const bool must_grow = std::any_of(book_.resolved().begin(), book_.resolved().end(),
                                       [&](const auto& group) { return group.states > state_count_; });
    // Every replay would zero the new state again.
    return must_grow && world().is_capturing()
               ? "these options need more optimizer state; run one step before capturing"
               : flaw;
  }

  void grow_state() {
    for (const group_rule<Rule>& group : book_.resolved()) {
      grow_state_to(group.states);
    }
  }

  void grow_state_to(int states) {
    for (; state_count_ < states; ++state_count_) {
      states_[state_count_].zeros(world(), map().state_bytes);
    }
  }

  /// Each touched row is a segment, so the dense kernels serve.
  void list_sparse_rows() {
    for (std::size_t index = 0; index < sparse_.size(); ++index) {
      const segment& table = map().sparse_tables[index];
      batch& work = sparse_[index].work;
      const std::size_t width = sparse_of(table).width();
      const std::size_t row_bytes = width * size_of(work.gradient_type);
      work.segments.clear();
      for (const std::int64_t row : sparse_of(table).rows()) {
        work.segments.push_back(
            {table.parameter, row * width, width, table.state + row * row_bytes, work.segments.size() * row_bytes});
      }
      sparse_[index].assign(world());
    }
  }

  /// What a gradient without peers still has to be multiplied by.
  double own_weight() const { return model().own_weight.has_task() ? model().own_weight.task_share : 1; }

  gradient_source source_of(const batch& work, bool is_reduced) {
    return is_reduced       ? gradient_source{nullptr, 1}
           : work.has_peers ? gradient_source{exchange_.reduced(), 1}
                            : gradient_source{nullptr, own_weight()};
  }

  /// Slices are disjoint, so the sum over all ranks counts each shared tensor once.
  void measure(bool is_reduced) {
    const std::size_t count = map().parameters.size();
    double* const squares = squares_.zeros(world(), count + 1);
    for (const prepared& work : dense_) {
      updater_->measure(world(), work, source_of(work.work, is_reduced), squares);
    }
    for (std::size_t index = 0; index < sparse_.size(); ++index) {
      if (const segment& table = map().sparse_tables[index]; communicator_of(table.parameter).rank() == 0) {
        updater_->measure(world(), sparse_[index], {sparse_of(table).values(), 1}, squares);
      }
    }
    if constexpr (std::same_as<space, host_space>) {
      for (std::size_t index = 0; index < count; ++index) {
        squares[index] = exchange_.holds_copies(map().parameters[index].team) ? 0 : squares[index];
      }
    }
    updater_->total(world(), squares, count);
    const auto add_up = [&](const Communicator& comm, call described, double* first, std::size_t size) {
      if (comm.size() > 1 && size > 0) {
        comm.reduce(described, typename Communicator::operand(tensor_ref(first, dtype::float64, size)),
                    typename Communicator::reduction(std::type_identity<double>{}, sum, accumulate::wide), {});
      }
    };
    add_up(world(), {.name = "optimizer.step's norm", .subject = exchange_.set_up().subject}, squares + count, 1);
    double* first = squares;
    for (std::size_t team = 0;
         team < exchange_.roll_calls().size() && book_.settings.clip.by == clipping::measure::tensor_norm; ++team) {
      const std::size_t size = exchange_.roll_calls()[team].members().size();
      add_up(model().communicator_of(team), exchange_.call_of(action, team), std::exchange(first, first + size), size);
    }
  }

  update_context<Rule> plan(bool is_reduced, report_slot<Communicator>& slot) {
    for (std::size_t index = 0; index < statuses_.size(); ++index) {
      const shard_map::parameter& parameter = map().parameters[index];
      const bool is_sparse = model().entries()[parameter.entry].is_sparse;
      const bool is_present = is_sparse    ? !model().sparse.at(parameter.entry).rows().empty()
                              : is_reduced ? model().roll_calls[parameter.team].is_present(parameter.position)
                                           : exchange_.is_present(index);
      statuses_[index] = {book_.group_of(index), is_present,
                          !is_reduced && !is_sparse && communicator_of(index).size() == 1};
    }
    const step_settings& settings = book_.settings;
    std::fill(latest_plans_.begin(), latest_plans_.end(), statuses_.size());
    kernels<space>::for_each(
        world(), statuses_.size() + 1,
        plan_parameter<Rule>{status_table_.assign(world(), statuses_), rule_table_.assign(world(), book_.resolved()),
                             measures() ? squares_.data() : nullptr, step_counts_.data(), plans_.data(), slot.report(),
                             statuses_.size(), settings.gradient_scale / settings.loss_scale.value_or(1), own_weight(),
                             settings.clip, guards(),
                             std::same_as<space, host_space> ? latest_plans_.data() : nullptr});
    return {plans_.data(),
            {states_[0].data(), states_[1].data(), states_[2].data(), states_[3].data()},
            masters_.data(),
            settings.clip.by == clipping::measure::value ? settings.clip.limit : -1};
  }

  template <class Chosen>
  void update(const update_context<Rule>& context, bool is_reduced, Chosen is_chosen) {
    for (const prepared& work : dense_) {
      if (is_chosen(work.work)) {
        updater_->update(world(), work, source_of(work.work, is_reduced), context);
      }
    }
    for (std::size_t index = 0; index < sparse_.size(); ++index) {
      updater_->update(world(), sparse_[index], {sparse_of(map().sparse_tables[index]).values(), 1}, context);
    }
  }

  step_result<Communicator> step_in_stages(bool is_reduced) {
    for (const auto& bucket : is_reduced ? decltype(exchange_.buckets()){} : exchange_.buckets()) {
      exchange_.reduce_scatter(action, bucket);
    }
    if (measures()) {
      measure(is_reduced);
    }
    const auto slot = slots_.take(world());
    const update_context<Rule> context = plan(is_reduced, *slot);
    slot->is_in_a_graph = slot->written.place_for_host(world().stream());
    update(context, is_reduced, [](const batch& /*any*/) { return true; });
    for (const auto& bucket : exchange_.buckets()) {
      exchange_.allgather(action, bucket);
    }
    return measures() ? step_result<Communicator>(slot) : step_result<Communicator>();
  }

  /// A 16-bit parameter with a float32 gradient cannot travel back in the gradient's place, so it goes by stages.
  step_result<Communicator> step_in_one_pass() {
    if constexpr (std::same_as<space, host_space>) {
      const update_context<Rule> context = plan(false, *slots_.take(world()));
      const auto is_mixed = [](const auto& bucket) { return bucket.layout->type != bucket.layout->value_type(); };
      for (const auto& bucket : exchange_.buckets()) {
        if (is_mixed(bucket)) {
          exchange_.reduce_scatter(action, bucket);
        } else {
          one_pass_.run(bucket.comm->control(), exchange_.call_of(action, bucket), *bucket.layout,
                        bucket.gradients.operand(), bucket.values.operand(),
                        exchange_.roll_calls()[bucket.layout->team].weights(), context);
        }
      }
      update(context, false,
             [](const batch& work) { return !work.has_peers || work.weight_type != work.gradient_type; });
      for (const auto& bucket : exchange_.buckets()) {
        if (is_mixed(bucket)) {
          exchange_.allgather(action, bucket);
        }
      }
    }
    return {};
  }

  exchange<Communicator> exchange_;
  rule_book<Rule> book_;
  std::vector<parameter_status> statuses_;
  std::vector<std::size_t> latest_plans_;
  report_slots<Communicator> slots_;
  std::int64_t steps_ = 0;
  bool has_half_gradients_ = false; ///< On any rank.

  std::optional<updater<space>> updater_;
  std::vector<prepared> dense_;
  std::vector<prepared> sparse_; ///< One for each of the map's sparse tables.
  one_pass<Rule> one_pass_;

  int state_count_ = 0;
  std::array<engine_table<std::byte>, 4> states_;
  engine_table<std::byte> masters_;
  engine_table<std::int64_t> step_counts_;
  engine_table<parameter_status> status_table_;
  engine_table<group_rule<Rule>> rule_table_;
  engine_table<parameter_plan<Rule>> plans_;
  engine_table<double> squares_;
};

} // namespace allsync::detail
