#pragma once

#include <allsync/engine/call.hpp>
#include <allsync/engine/wire.hpp>
#include <allsync/tensor/text.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Puts a disagreement between ranks into words.
namespace allsync::detail {

/// "rank 0 has a; ranks 1-3 have b", from one value for each of `ranks`. Ranks whose value is empty are left out.
[[gnu::cold]] inline std::string who_has_what(std::span<const int> ranks, std::span<const std::string_view> values,
                                              std::string_view one_has = " has ", std::string_view many_have = " have ",
                                              std::string_view between = "; ") {
  constexpr int most_values_shown = 8;
  std::string out;
  std::vector<char> is_named(values.size());
  int shown = 0;
  for (std::size_t first = 0; first < values.size(); ++first) {
    if (is_named[first] != 0 || values[first].empty()) {
      continue;
    }
    if (++shown > most_values_shown) {
      return text({out, between, "and more"});
    }
    std::vector<int> holders;
    for (std::size_t other = first; other < values.size(); ++other) {
      if (values[other] == values[first]) {
        is_named[other] = 1;
        holders.push_back(ranks[other]);
      }
    }
    out += text(
        {out.empty() ? "" : between, name_ranks(holders), holders.size() == 1 ? one_has : many_have, values[first]});
  }
  return out;
}

/// The same for each rank's list of fields, without those that all ranks have in the same place.
[[gnu::cold]] inline std::string who_differs(std::span<const int> ranks, std::span<const std::string> lists) {
  std::vector<std::vector<std::string_view>> fields;
  for (const std::string& list : lists) {
    fields.push_back(split_fields(list));
  }
  std::vector<std::string> differences(lists.size());
  for (std::size_t rank = 0; rank < lists.size(); ++rank) {
    for (std::size_t place = 0; place < fields[rank].size(); ++place) {
      const auto differs = [&](const auto& theirs) {
        return place >= theirs.size() || theirs[place] != fields[rank][place];
      };
      if (std::any_of(fields.begin(), fields.end(), differs)) {
        differences[rank] += text({differences[rank].empty() ? "" : ", ", fields[rank][place]});
      }
    }
  }
  return who_has_what(ranks, std::vector<std::string_view>(differences.begin(), differences.end()));
}

inline constexpr std::array<std::string_view, 8> call_topics{
    "", "the collective", "the scope", "the subject", "the element type", "the shape", "the op", "the root"};

/// A call's refusal and then its value for each of `call_topics`.
[[gnu::cold]] inline std::string spell_out(const call& mine) {
  const auto or_none = [](std::string_view value) { return value.empty() ? "none" : printable(value); };
  return join_fields({mine.refusal != nullptr ? mine.refusal : "", mine.name.text, or_none(mine.scope.text),
                      or_none(mine.subject.text), mine.type ? name_of(*mine.type) : "none",
                      mine.shape != nullptr ? to_string(*mine.shape) : "none", or_none(mine.op.text),
                      mine.root ? text({*mine.root}) : "none"});
}

/// Explains why calls that `ranks` have spelt out cannot go ahead.
[[gnu::cold]] inline std::string explain_disagreement(std::span<const int> ranks, std::span<const std::string> calls) {
  std::array<std::vector<std::string_view>, call_topics.size()> values;
  for (const std::string& spelt : calls) {
    const auto fields = split_fields(spelt);
    for (std::size_t topic = 0; topic < values.size(); ++topic) {
      values[topic].push_back(fields.at(topic));
    }
  }
  std::string out = who_has_what(ranks, values[0], " refused its arguments: ", " refused their arguments: ");
  for (std::size_t topic = 1; topic < values.size(); ++topic) {
    bool differs = false;
    for (const std::string_view value : values[topic]) {
      differs = differs || value != values[topic].front();
    }
    if (differs) {
      out += text({out.empty() ? "" : ". Also, ", "ranks disagree on ", call_topics[topic], ": ",
                   who_has_what(ranks, values[topic])});
      if (topic == 1) {
        break; // the arguments of different collectives are bound to differ
      }
    }
  }
  return out.empty() ? "ranks passed different models" : out;
}

} // namespace allsync::detail
