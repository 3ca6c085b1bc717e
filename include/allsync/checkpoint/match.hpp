#pragma once

#include <allsync/checkpoint/model_entries.hpp>
#include <allsync/checkpoint/read_as.hpp>
#include <allsync/checkpoint/read_into.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync {

/// How a checkpoint fitted this rank's model.
struct load_report {
  std::vector<std::string> loaded{};
  std::vector<std::string> missing{}; ///< The model's, which the checkpoint lacks.
  std::vector<std::string> extra{};   ///< The checkpoint's, which the model lacks.
};

namespace detail {

/// Pairs a model's tensors with a checkpoint's, and finds all that is wrong before anything changes.
class tensor_match {
public:
  load_report report;

  tensor_match(std::span<const entry> entries, checkpoint source, std::string_view task, bool converts)
      : entries_(entries), source_(std::move(source)), origin_(mix(digest_of(source_.path.native()), digest_of(task))),
        converts_(converts) {}
  tensor_match(const tensor_match&) = delete;
  tensor_match& operator=(const tensor_match&) = delete;
  ~tensor_match() = default;

  const checkpoint& source() const { return source_; }

  /// `offered` has the source's tensors under the names that the model should have.
  template <class Wanted>
  void pair_by_name(std::map<std::string, const stored_tensor*> offered, Wanted is_wanted) {
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      for (const std::string& name : names_of(entries_[index])) {
        if (const auto found = offered.extract(name)) {
          pair(index, *found.mapped());
        }
      }
    }
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      if (!filled_.contains(owner_of(index)) && is_wanted(entries_[index].name)) { // one of tied names is enough
        report.missing.push_back(entries_[index].name);
      }
    }
    for (const auto& [name, stored] : offered) {
      report.extra.push_back(stored->name);
    }
  }

  void pair(std::size_t index, const stored_tensor& stored) {
    const stored_tensor ours = stored_form(entries_[index]);
    const bool fits = ours.shape == stored.shape &&
                      (converts_ ? kind_of(ours.type) == kind_of(stored.type) : ours.type == stored.type);
    const auto [earlier, is_first] = chosen_.try_emplace(stored_as(entries_, index), &stored);
    filled_.insert(owner_of(index));
    if (!fits) {
      misshapen_.push_back(
          text({quote(ours.name), " is ", to_string(ours), " in the model and ", to_string(stored), " in the file"}));
    } else if (!is_first && !hold_the_same(*earlier->second, stored)) {
      misshapen_.push_back(text({quote(earlier->second->name), " and ", quote(stored.name),
                                 " are tied in the model and differ in the file"}));
    }
    report.loaded.push_back(ours.name);
  }

  /// Throws unless the two fit. Returns how to read each tensor, which holds while this lives.
  std::map<std::size_t, reading> readings(bool is_strict, std::string_view cure) const {
    std::string faults;
    const auto note = [&](const char* what, const std::string& list) {
      faults += list.empty() ? "" : text({faults.empty() ? "" : "; ", what, list});
    };
    note("missing: ", is_strict ? list_some(report.missing) : "");
    note("extra: ", is_strict ? list_some(report.extra) : "");
    note("misshapen: ", list_some(misshapen_, printable));
    if (!faults.empty()) {
      fail_on(source_.path, {"it does not fit the model, so nothing was changed. Tensors ", faults, ". ", cure});
    }
    std::map<std::size_t, reading> all;
    for (const auto& pair : chosen_) {
      const stored_tensor& stored = *pair.second;
      const dtype type = entries_[pair.first].value.tensor.type;
      if (may_overflow(*stored.type, type)) {
        read_as(source_, stored, type, stored.units(), 1, nullptr);
      }
      all[pair.first] = {mix(origin_, digest_of(stored.name)), [this, &stored, type](std::span<std::byte> out) {
                           read_as(source_, stored, type, stored.units(), 1, out.data());
                         }};
    }
    return all;
  }

private:
  std::size_t owner_of(std::size_t index) const { return entries_[index].tied_to.value_or(index); }

  bool hold_the_same(const stored_tensor& a, const stored_tensor& b) const {
    if (a.same_as == b.name || b.same_as == a.name) {
      return true;
    }
    if (a.type != b.type || a.bytes != b.bytes) {
      return false;
    }
    const std::size_t block = block_units(a) * a.unit;
    std::vector<std::byte> first;
    std::vector<std::byte> second;
    for (std::uint64_t at = 0; at < a.bytes && first == second; at += block) {
      first.resize(std::min<std::uint64_t>(block, a.bytes - at));
      second.resize(first.size());
      source_.read(a, first, at);
      source_.read(b, second, at);
    }
    return first == second;
  }

  std::span<const entry> entries_;
  checkpoint source_;
  std::uint64_t origin_;
  bool converts_;
  std::map<std::size_t, const stored_tensor*> chosen_; ///< By the entry that it is read into.
  std::set<std::size_t> filled_;                       ///< The entries that stand for that memory.
  std::vector<std::string> misshapen_;
};

} // namespace detail
} // namespace allsync
