#pragma once

#include <allsync/probe/probes.hpp>
#include <allsync/scope/topology.hpp>

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync {
namespace detail {

/// One gather. Everything but tensors' data travels in one message from each rank.
class probe_gathering {
public:
  probe_gathering(host::group& team, probes& own, probe_reduction how, std::optional<root> to, label scope)
      : team_(team), own_(own), lock_(own.mutex_), how_(how.how),
        call_{.name = "gather_probes", .scope = scope, .op = label(reduction_name(how.how))} {
    if (to) {
      call_.root = to->rank;
      call_.refuse_if(to->rank < 0 || to->rank >= team.size()
                          ? "the root is not a rank of this group, whose ranks count from 0"
                          : nullptr);
      receivers_.receiver = static_cast<int>(to->rank);
    }
    call_.refuse_if(how.weight != 1 ? "give a weight where the number is recorded" : nullptr);
    call_.refuse_if(own.flaw_);
  }

  probe_report run() && {
    const std::vector<std::string> messages = team_.share_text(call_, describe());
    for (int member = 0; member < team_.size(); ++member) {
      absorb(member, unpacker(messages[member]));
    }
    probe_report report{.ranks = team_.members().ranks, .is_first = team_.rank() == std::max(receivers_.receiver, 0)};
    for (auto& [name, merged] : merged_) {
      finish(merged);
      if (receivers_.includes(team_.rank())) {
        report.probes.emplace_hint(report.probes.end(), name, std::move(merged.result));
      }
    }
    own_.start_again();
    return report;
  }

private:
  static constexpr std::size_t huge_page = 2 << 20;

  struct merging {
    probe result;
    probe_form form;
    number_summary summary;
    std::vector<std::size_t> offsets; ///< Of each member's bytes in a tensor.
  };

  std::string describe() const {
    packer out;
    for (const auto& [name, entry] : own_.recorded_) {
      if (entry.form.kind == probe_kind::none) {
        continue;
      }
      out.put(entry.form.kind);
      out.put(entry.form.how);
      out.put(name);
      out.put(entry.object_type);
      if (entry.form.kind == probe_kind::tensor) {
        out.put(entry.form.type);
        out.put(entry.form.shape);
        out.put(entry.length);
        out.put(entry.bytes);
      } else if (entry.form.kind == probe_kind::list) {
        out.put(entry.length);
        out.bytes += entry.items.bytes;
      } else {
        out.put(entry.last);
        out.put(entry.summary);
      }
    }
    out.put(probe_kind::none);
    pack_counts(out, own_.counts_);
    return std::move(out.bytes);
  }

  merging& named(std::string_view name) {
    const auto [found, is_new] = merged_.try_emplace(name);
    if (is_new) {
      found->second.result.name = name;
    }
    return found->second;
  }

  void absorb(int member, unpacker in) {
    for (auto kind = in.take<probe_kind>(); kind != probe_kind::none; kind = in.take<probe_kind>()) {
      probe_form form{kind, in.take<probe_reduction::kind>()};
      form.how = kind == probe_kind::number && form.how == probe_reduction::kind::none ? how_ : form.how;
      merging& merged = named(in.take_text());
      const std::string_view object_type = in.take_text();
      if (kind == probe_kind::tensor) {
        form.type = in.take<dtype>();
        form.shape = in.take<extents>();
      }
      join(merged, form, object_type, team_.members().ranks[member]);
      probe& result = merged.result;
      if (kind == probe_kind::tensor) {
        result.lengths.push_back(in.take<std::size_t>());
        merged.offsets.resize(team_.size() + 1);
        merged.offsets[member + 1] = in.take<std::size_t>();
      } else if (kind == probe_kind::list) {
        const std::size_t length = result.lengths.emplace_back(in.take<std::size_t>());
        result.values.reserve(result.lengths[0] * std::min(team_.size(), 8)); // lists tend to be alike
        for (std::size_t left = length; left > 0; --left) {
          result.values.push_back(in.take_value());
        }
      } else {
        result.values.push_back(in.take_value());
        merged.summary.add(in.take<number_summary>());
      }
    }
    unpack_counts(in, [&](std::string_view name) -> probe_counts& { return named(name).result.counts; });
  }

  /// Every rank sees the same messages, so all throw alike.
  void join(merging& merged, const probe_form& form, std::string_view object_type, int rank) const {
    probe& result = merged.result;
    if (result.ranks.empty()) {
      merged.form = form;
      result.kind = form.kind;
      result.object_type = object_type;
    } else if (merged.form != form || result.object_type != object_type) {
      throw mismatch_error(text({team_.context(call_), "ranks disagree on probe ", quote(result.name), ": rank ",
                                 result.ranks[0], " has ", merged.form.describe(), "; rank ", rank, " has ",
                                 form.describe(), merged.form == form ? " of another type" : ""}));
    }
    result.ranks.push_back(rank);
  }

  void finish(merging& merged) {
    probe& result = merged.result;
    if (merged.form.how != probe_reduction::kind::none) {
      result.is_reduced = true;
      result.values.assign(1, merged.summary.reduced(merged.form.how));
    } else if (result.kind == probe_kind::tensor) {
      std::partial_sum(merged.offsets.begin(), merged.offsets.end(), merged.offsets.begin());
      const partition slices(merged.offsets);
      const std::size_t bytes = receivers_.includes(team_.rank()) ? slices.total() : 0;
      result.type = merged.form.type;
      result.shape = merged.form.shape;
      result.shape[0] =
          static_cast<std::int64_t>(std::accumulate(result.lengths.begin(), result.lengths.end(), std::size_t{0}));
      result.data = host::allocate_pages(bytes);
      if (bytes >= huge_page) { // touching small pages for the first time would take longer than the gather
        ::madvise(result.data.get(), bytes, MADV_HUGEPAGE);
      }
      const std::size_t own_bytes = slices[team_.rank()].count;
      const std::byte* own_rows = own_bytes > 0 ? own_.recorded_.at(result.name).rows.get() : nullptr;
      team_.gather(call_, {host::sequence({own_rows, dtype::uint8, own_bytes}),
                           host::sequence({result.data.get(), dtype::uint8, bytes}), slices, receivers_});
    }
  }

  host::group& team_;
  probes& own_;
  std::scoped_lock<std::mutex> lock_;
  probe_reduction::kind how_;
  call call_;
  audience receivers_;
  std::map<std::string_view, merging> merged_;
};

} // namespace detail

/// Collective. Joins all ranks' probes and clears them; ranks may have different ones. `how` reduces the numbers that
/// were recorded without an op. With a root, the other ranks get an empty report. After an error nothing is cleared.
template <communicator Communicator>
[[nodiscard]] probe_report gather_probes(const Communicator& comm, probes& own, probe_reduction how = {},
                                         std::optional<root> to = {}) {
  return detail::probe_gathering(comm.control(), own, how, to, {}).run();
}

/// The same within this rank's group in `Scope`.
template <class Scope, topology_type Topology>
[[nodiscard]] probe_report gather_probes(const Topology& topo, probes& own, probe_reduction how = {},
                                         std::optional<root> to = {}) {
  probe_report report =
      detail::probe_gathering(group<Scope>(topo).control(), own, how, to, detail::scope_label<Scope>).run();
  report.scope = Scope::name;
  report.group = detail::key_text(topo.layouts()[Topology::template index_of<Scope>()].key_of(topo.rank()));
  return report;
}

template <topology_type Topology, class... Rest>
auto gather_probes(const Topology& /*topo*/, probes& /*own*/, Rest... /*rest*/) {
  static_assert(sizeof(Topology) == 0, "allsync: on a topology, name the scope: as::gather_probes<scope>(...).");
  return probe_report{};
}

} // namespace allsync
