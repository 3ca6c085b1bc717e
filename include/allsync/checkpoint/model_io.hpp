#pragma once

#include <allsync/checkpoint/stored_tensor.hpp>
#include <allsync/train/model.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

// Moves a model's tensors between an engine's memory and the host's.
namespace allsync::detail {

inline stored_tensor stored_form(const entry& tensor) {
  return stored_tensor::of(tensor.name, tensor.value.tensor.type, {tensor.shape.begin(), tensor.shape.end()});
}

inline std::vector<std::string> names_of(const entry& tensor) {
  std::vector<std::string> names = tensor.other_names;
  names.insert(names.begin(), tensor.name);
  return names;
}

/// The entry whose stored tensor serves `index` too. A tied name that reshapes or transposes the memory needs its own.
inline std::size_t stored_as(std::span<const entry> entries, std::size_t index) {
  const std::size_t owner = entries[index].tied_to.value_or(index);
  const tensor_ref ours = entries[index].logical_value();
  const tensor_ref theirs = entries[owner].logical_value();
  const bool is_alike = entries[index].shape == entries[owner].shape && ours.data == theirs.data &&
                        ours.shape == theirs.shape && ours.strides == theirs.strides;
  return is_alike ? owner : index;
}

/// The scope whose groups hold one copy of it each.
inline std::size_t sharing_scope(const entry& tensor) {
  return tensor.is_ignored ? scope_table::local_index : tensor.scope;
}

/// A rank's key in each scope, by the scope's name.
inline std::map<std::string, std::string> keys_of(std::span<const group_layout> scopes, int rank) {
  std::map<std::string, std::string> keys;
  for (const group_layout& scope : scopes) {
    keys.emplace(scope.name(), scope.key_of(rank));
  }
  return keys;
}

/// Shows one tensor at a time as packed bytes on the host: where it lies if it can, and otherwise in a buffer.
template <communicator Communicator>
class host_window {
public:
  explicit host_window(const Communicator& comm) : comm_(comm) {}

  std::span<std::byte> fetch(const tensor_ref& from) {
    std::byte* const bytes = place_for(from);
    if (bytes != from.data && from.size > 0) {
      comm_.download(from, bytes);
    }
    return {bytes, from.bytes()};
  }

  /// `produce(bytes)` gives the tensor's new contents.
  template <class Produce>
  void fill(const tensor_ref& to, const Produce& produce) {
    std::byte* const bytes = place_for(to);
    produce(std::span(bytes, to.bytes()));
    if (bytes != to.data && to.size > 0) {
      comm_.store(to, bytes);
    }
  }

private:
  std::byte* place_for(const tensor_ref& tensor) {
    if (std::same_as<typename Communicator::space_type, host_space> && tensor.is_contiguous()) {
      return tensor.data;
    }
    if (buffer_.size() < tensor.bytes()) {
      buffer_ = std::vector<std::byte>();
      buffer_.resize(tensor.bytes());
    }
    return buffer_.data();
  }

  const Communicator& comm_;
  std::vector<std::byte> buffer_;
};

/// Gives out work to the ranks of a group, each time to the one that has the least so far.
class workload {
public:
  explicit workload(int ranks) : bytes_(ranks) {}

  template <class Able>
  int assign(std::size_t bytes, Able is_able) {
    int chosen = -1;
    for (int rank = 0; rank < static_cast<int>(bytes_.size()); ++rank) {
      chosen = is_able(rank) && (chosen < 0 || bytes_[rank] < bytes_[chosen]) ? rank : chosen;
    }
    bytes_[chosen] += bytes;
    return chosen;
  }

private:
  std::vector<std::size_t> bytes_;
};

/// Collective. Each rank gives as many numbers as the others, and gets all of theirs.
inline std::vector<std::vector<std::uint64_t>> share_numbers(host::group& team, const call& described,
                                                             const std::vector<std::uint64_t>& own) {
  std::vector<std::vector<std::uint64_t>> all;
  for (const std::string& theirs :
       team.share_text(described, {reinterpret_cast<const char*>(own.data()), own.size() * sizeof(std::uint64_t)})) {
    theirs.copy(reinterpret_cast<char*>(all.emplace_back(own.size()).data()), own.size() * sizeof(std::uint64_t));
  }
  return all;
}

/// How one rank can read a tensor.
struct reading {
  std::uint64_t origin; ///< Equal on the ranks that would read the same data.
  std::function<void(std::span<std::byte>)> read;
};

/// Collective over the world. `readings` is by entry. One rank reads each tensor and its group gets a copy, so they
/// cannot drift apart. It comes from the origin of the first rank that has one, and those that share it take turns.
template <communicator Communicator>
void read_into(model_core<Communicator>& model, const call& described, const std::map<std::size_t, reading>& readings) {
  struct transfer {
    host::group* team;
    std::size_t index;
    int reader;
  };
  std::vector<transfer> transfers;
  for (const schedule::team& team : model.order().teams) {
    std::vector<std::uint64_t> own;
    for (const std::size_t index : team.members) {
      own.push_back(readings.contains(index) ? readings.at(index).origin | 1 : 0);
    }
    const auto origins = share_numbers(*team.control, described, own);
    workload work(team.control->size());
    for (std::size_t at = 0; at < own.size(); ++at) {
      const auto first =
          std::find_if(origins.begin(), origins.end(), [&](const auto& theirs) { return theirs[at] != 0; });
      if (const std::size_t bytes = model.entries()[team.members[at]].value.tensor.bytes();
          first != origins.end() && bytes > 0) {
        transfers.push_back({team.control, team.members[at],
                             work.assign(bytes, [&](int rank) { return origins[rank][at] == (*first)[at]; })});
      }
    }
  }
  host_window window(model.world());
  model.world().control().fail_together(described, [&] {
    for (const auto& [team, index, reader] : transfers) {
      if (reader == team->rank()) {
        window.fill(model.entries()[index].logical_value(), readings.at(index).read);
      }
    }
  });
  for (const transfer& each : transfers) {
    const auto broadcast = [&](std::span<std::byte> bytes) {
      each.team->broadcast(described, host::sequence({bytes.data(), dtype::uint8, bytes.size()}), each.reader);
    };
    if (const tensor_ref& value = model.entries()[each.index].value.tensor; each.team->size() > 1) {
      each.reader == each.team->rank() ? broadcast(window.fetch(value)) : window.fill(value, broadcast);
    }
  }
}

} // namespace allsync::detail
