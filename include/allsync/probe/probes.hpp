#pragma once

#include <allsync/engine/host/communicator.hpp>
#include <allsync/probe/recorded.hpp>
#include <allsync/scope/name_scope.hpp>
#include <allsync/tensor/concepts.hpp>
#include <allsync/tensor/flaw.hpp>

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace allsync {
namespace detail {

template <class Range>
using item_t = std::iter_value_t<decltype(std::begin(std::declval<const Range&>()))>;

class probe_gathering;

} // namespace detail

/// One rank's named values, until `gather_probes` takes them. Names get the name scope of the thread that records them,
/// and any thread may. A mistake in a record is held until the gather, where every rank can hear of it.
class probes {
public:
  /// With an op, or `as::weighted_by{n}` for a weighted mean, it is reduced so whatever the gather says.
  template <probe_number Number>
  void record(std::string_view name, const Number& value, probe_reduction how = {}) {
    const std::scoped_lock lock(mutex_);
    const char* flaw = detail::is_amount(how.weight) ? nullptr : "its weight must be finite and not negative";
    if (detail::recorded_probe* entry = open(name, {probe_kind::number, how.how}, flaw)) {
      entry->summary.add(entry->last = detail::value_from(value), how.weight);
    }
  }

  /// A later string replaces it.
  void record(std::string_view name, std::string_view value) { record_bytes(name, probe_kind::string, "", value); }

  /// Adds a range of numbers or strings, such as a std::vector, to a list.
  template <class Range>
    requires(!probe_string<Range> && !detail::has_tensor_traits<const Range> && probe_scalar<detail::item_t<Range>>)
  void record(std::string_view name, const Range& items) {
    const std::scoped_lock lock(mutex_);
    if (detail::recorded_probe* entry = open(name, {probe_kind::list})) {
      for (const auto& item : items) {
        entry->items.put(detail::value_from<detail::item_t<Range>>(item));
        ++entry->length;
      }
    }
  }

  /// Adds a copy of the rows of a view, or of any type with `tensor_traits`, to a tensor. A 0-d one is one row.
  template <class Tensor>
    requires detail::has_tensor_traits<Tensor>
  void record(std::string_view name, Tensor&& rows) {
    record_tensor(name, detail::usable_view<host_space, detail::access::read>(rows), host::communicator::download);
  }

  /// The same from an engine's memory. On a GPU it waits for the communicator's stream.
  template <tensor Tensor, communicator Communicator>
  void record(std::string_view name, Tensor&& rows, const Communicator& owner) {
    record_tensor(name, detail::usable_view<typename Communicator::space_type, detail::access::read>(rows),
                  [&](const detail::tensor_ref& from, std::byte* to) { owner.download(from, to); });
  }

  /// Counts an integer, a string, or each in a range of them. No gather clears counts.
  template <class Values>
  void count(std::string_view name, const Values& values) {
    const std::scoped_lock lock(mutex_);
    probe_counts& counts = counts_[name_scope::qualify(name)];
    const auto count_one = [&]<class T>(const T& value) {
      static_assert(std::integral<T> || probe_string<T>,
                    "allsync: a probe counts integers or strings; put floats in bins.");
      ++counts[detail::value_from(value)];
    };
    if constexpr (probe_scalar<Values>) {
      count_one(values);
    } else {
      for (const auto& value : values) {
        count_one(static_cast<const detail::item_t<Values>&>(value));
      }
    }
  }

  /// This rank's counts, for a checkpoint's own bytes. After a resume, `add_counts` takes them back.
  std::string saved_counts() const {
    const std::scoped_lock lock(mutex_);
    detail::packer out;
    detail::pack_counts(out, counts_);
    return out.bytes;
  }

  void add_counts(std::string_view saved) {
    const std::scoped_lock lock(mutex_);
    detail::count_table total = counts_;
    detail::unpacker in(saved);
    detail::unpack_counts(in, [&](std::string_view name) -> probe_counts& { return total[std::string(name)]; });
    counts_ = std::move(total);
  }

  /// Forgets all that was recorded since the last gather, but not the counts.
  void clear() {
    const std::scoped_lock lock(mutex_);
    start_again();
  }

  /// For adapters: a string, or an object of the named type as bytes.
  void record_bytes(std::string_view name, probe_kind kind, std::string_view object_type, std::string_view bytes) {
    const std::scoped_lock lock(mutex_);
    if (detail::recorded_probe* entry = open(name, {kind})) {
      entry->last = std::string(bytes);
      entry->object_type = object_type;
    }
  }

private:
  friend class detail::probe_gathering;

  /// Null if this record is refused.
  detail::recorded_probe* open(std::string_view name, const detail::probe_form& form, const char* flaw = nullptr) {
    auto& [full_name, entry] = *recorded_.try_emplace(name_scope::qualify(name)).first;
    if (flaw == nullptr && (entry.form.kind == probe_kind::none || entry.form == form)) {
      entry.form = form;
      return &entry;
    }
    if (flaw_.empty()) {
      flaw_ = detail::text(
          {"probe ", detail::quote(full_name), ": ",
           flaw != nullptr ? flaw : detail::text({"it was ", entry.form.describe(), ", and then ", form.describe()})});
    }
    return nullptr;
  }

  template <class View, class Download>
  void record_tensor(std::string_view name, const View& rows, Download download) {
    extents shape = rows.shape().rank() == 0 ? extents{1} : rows.shape();
    const auto length = static_cast<std::size_t>(std::exchange(shape[0], extents::any));
    const std::scoped_lock lock(mutex_);
    if (detail::recorded_probe* entry =
            open(name, {.kind = probe_kind::tensor, .type = dtype_of<typename View::element_type>, .shape = shape},
                 detail::flaw_in(rows))) {
      if (const detail::tensor_ref source(rows); source.size > 0) {
        download(source, entry->extend(source.bytes()));
      }
      entry->length += length;
    }
  }

  void start_again() {
    flaw_.clear();
    std::erase_if(recorded_, [](const auto& named) { return named.second.form.kind == probe_kind::none; });
    for (auto& [name, entry] : recorded_) {
      entry = {.rows = entry.rows, .capacity = entry.capacity};
    }
  }

  mutable std::mutex mutex_;
  std::map<std::string, detail::recorded_probe> recorded_;
  detail::count_table counts_;
  std::string flaw_;
};

} // namespace allsync
