#pragma once

#include <allsync/engine/call.hpp>
#include <allsync/engine/host/membership.hpp>
#include <allsync/tensor/text.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace allsync::host {

/// The start of a text, in a form that another process can read.
template <std::size_t Size>
struct short_text {
  std::array<char, Size> letters{};

  void assign(std::string_view whole) {
    letters[whole.copy(letters.data(), Size - 1)] = '\0';
    if (whole.size() >= Size) {
      std::fill_n(letters.end() - 4, 3, '.');
    }
  }
  std::string_view get() const { return {letters.begin(), std::find(letters.begin(), letters.end(), '\0')}; }
};

/// One call, or a run of equal ones.
struct call_record {
  static constexpr std::uint8_t no_type = 255;

  std::uint64_t first = 0; ///< Counted in its group, from 1.
  std::uint64_t last = 0;
  std::uint64_t last_finished = 0;
  std::int64_t elements = -1;
  std::uint8_t type = no_type;
  short_text<31> name;
  short_text<12> op;
  short_text<32> subject;
  short_text<28> group;

  call_record() = default;
  call_record(const detail::call& call, std::uint64_t number, const membership& members) : first(number), last(number) {
    if (call.shape != nullptr && call.refusal == nullptr && (call.shape->rank() == 0 || (*call.shape)[0] >= 0)) {
      elements = static_cast<std::int64_t>(call.shape->product());
    }
    type = call.type ? static_cast<std::uint8_t>(*call.type) : no_type;
    name.assign(call.name.text);
    op.assign(call.op.text);
    subject.assign(call.subject.text);
    group.assign(members.name);
  }

  /// "#3-7 allreduce(sum, 100 float32) in the world"
  [[gnu::cold]] std::string describe() const {
    using detail::text;
    std::string details;
    const auto add = [&](std::string_view part) {
      details += text({details.empty() || part.empty() ? "" : ", ", part});
    };
    add(subject.get());
    add(op.get());
    if (type <= static_cast<std::uint8_t>(dtype::complex128)) {
      add(text({elements >= 0 ? text({elements, " "}) : "", name_of(static_cast<dtype>(type))}));
    }
    return detail::printable(text({"#", first, last > first ? text({"-", last}) : "", " ", name.get(),
                                   details.empty() ? "" : text({"(", details, ")"}), " in ", group.get(),
                                   last_finished < last ? " (unfinished)" : ""}));
  }
};

/// A rank's last calls, in all groups of its world.
struct call_history {
  std::uint64_t records_made = 0;
  std::uint64_t latest_key = 0;
  std::array<call_record, 4> records{};

  [[gnu::cold]] std::string describe() const {
    std::string out;
    for (std::uint64_t age = std::min<std::uint64_t>(records_made, records.size()); age > 0; --age) {
      out += detail::text({out.empty() ? "" : "; ", records[(records_made - age) % records.size()].describe()});
    }
    return out.empty() ? "no calls" : out;
  }
};

/// A `call_history` in memory that other threads and processes read while its rank runs, stands still or is dead. They
/// may see a record half written, which only garbles a report.
class journal {
public:
  static constexpr std::size_t part_bytes = 1024;
  static_assert(sizeof(call_history) <= part_bytes);

  explicit journal(std::byte* zeroed_part) : words_(reinterpret_cast<std::uint64_t*>(zeroed_part)) {}

  /// Returns what `end` needs. A rank's threads may be in calls of different groups at once.
  std::size_t begin(const detail::call& call, std::uint64_t digest, std::uint64_t number,
                    const membership& members) const {
    const std::uint64_t latest = load(offsetof(call_history, records_made)) - 1;
    if (load(offsetof(call_history, latest_key)) == (digest ^ members.id)) {
      store(record_at(latest) + offsetof(call_record, last), number);
      return latest;
    }
    store(offsetof(call_history, latest_key), digest ^ members.id);
    return add(call_record(call, number, members));
  }

  void end(std::size_t index, std::uint64_t number) const {
    if (load(record_at(index) + offsetof(call_record, last)) == number) { // or else it has been overwritten
      store(record_at(index) + offsetof(call_record, last_finished), number);
    }
  }

  [[gnu::cold]] call_history read() const {
    words_of<call_history> copy{};
    for (std::size_t word = 0; word < copy.size(); ++word) {
      copy[word] = load(word * sizeof(std::uint64_t));
    }
    return __builtin_bit_cast(call_history, copy);
  }

private:
  template <class Whole>
  using words_of = std::array<std::uint64_t, sizeof(Whole) / sizeof(std::uint64_t)>;

  static std::size_t record_at(std::uint64_t index) {
    return offsetof(call_history, records) +
           index % std::tuple_size_v<decltype(call_history::records)> * sizeof(call_record);
  }

  std::size_t add(const call_record& record) const {
    const std::uint64_t index = word_at(offsetof(call_history, records_made)).fetch_add(1, std::memory_order_relaxed);
    std::size_t offset = record_at(index);
    for (const std::uint64_t word : __builtin_bit_cast(words_of<call_record>, record)) {
      store(offset, word);
      offset += sizeof word;
    }
    return index;
  }

  std::atomic_ref<std::uint64_t> word_at(std::size_t offset) const {
    return std::atomic_ref(words_[offset / sizeof *words_]);
  }
  std::uint64_t load(std::size_t offset) const { return word_at(offset).load(std::memory_order_relaxed); }
  void store(std::size_t offset, std::uint64_t value) const { word_at(offset).store(value, std::memory_order_relaxed); }

  std::uint64_t* words_;
};

} // namespace allsync::host
