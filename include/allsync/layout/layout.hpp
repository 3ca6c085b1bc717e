#pragma once

#include <allsync/checkpoint/file.hpp>
#include <allsync/layout/spelling.hpp>
#include <allsync/scope/group_layout.hpp>
#include <allsync/scope/selector.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace allsync {
namespace detail {

[[noreturn]] inline void fail_at(const fs::path& path, int line, std::initializer_list<text_part> cause) {
  throw error(text({"allsync: ", printable(path.native()), ":", line, ": ", text(cause)}));
}

} // namespace detail

/// One task of a layout file.
struct layout_task {
  struct share {
    std::string scope;
    group_key key; ///< Its id.
    int line;
  };

  std::string name;
  std::int64_t ratio = 1; ///< The file's ratios, as the least whole numbers in the same proportions.
  double weight = 1;
  std::vector<share> shares{};
  int line = 0;

  /// Null if the scope is private to it.
  const share* share_in(std::string_view scope) const {
    const auto found = std::find_if(shares.begin(), shares.end(), [&](const share& s) { return s.scope == scope; });
    return found == shares.end() ? nullptr : &*found;
  }

  /// What its ranks give as their key in a scope: the id, or else the name of the task.
  group_key key_in(std::string_view scope) const {
    const share* found = share_in(scope);
    return found != nullptr ? found->key : group_key(name);
  }
};

/// Tasks, their parts of the world, and what they share: see `read_layout`.
struct layout {
  std::filesystem::path path;
  std::vector<layout_task> tasks{};

  /// The world's size must be a multiple of this.
  std::int64_t least_ranks() const {
    return std::accumulate(tasks.begin(), tasks.end(), std::int64_t{0},
                           [](std::int64_t total, const layout_task& task) { return total + task.ratio; });
  }

  /// For each rank, the index of its task.
  std::vector<std::size_t> assign(int ranks) const {
    const std::int64_t least = least_ranks();
    if (ranks < 1 || ranks % least != 0) {
      const auto odd = std::find_if(tasks.begin(), tasks.end(), [&](const layout_task& task) {
        return ranks < 1 || task.ratio * ranks % least != 0;
      });
      const std::int64_t below = std::max(ranks, 0) / least * least;
      detail::fail_at(path, odd->line,
                      {"task ", detail::quote(odd->name), " would get ", odd->ratio, "/", least, " of ", ranks,
                       " ranks, which is no whole number of them; run on a multiple of ", least, " ranks, such as ",
                       below > 0 ? detail::text({below, " or "}) : "", below + least, ", or change the ratios"});
    }
    std::vector<std::size_t> task_of;
    for (std::size_t index = 0; index < tasks.size(); ++index) {
      task_of.insert(task_of.end(), static_cast<std::size_t>(ranks / least * tasks[index].ratio), index);
    }
    return task_of;
  }

  /// Those that some task shares, as they first appear.
  std::vector<std::string> scopes() const {
    std::vector<std::string> names;
    for (const layout_task& task : tasks) {
      for (const layout_task::share& share : task.shares) {
        if (std::find(names.begin(), names.end(), share.scope) == names.end()) {
          names.push_back(share.scope);
        }
      }
    }
    return names;
  }

  /// Throws if a task shares any other scope.
  void require_scopes(std::span<const std::string_view> known) const {
    for (const layout_task& task : tasks) {
      for (const layout_task::share& share : task.shares) {
        if (std::find(known.begin(), known.end(), share.scope) == known.end()) {
          detail::fail_at(
              path, share.line,
              {"the program has no scope ", detail::quote(share.scope), "; ", detail::suggest(share.scope, known)});
        }
      }
    }
  }

  /// One scope's groups in a world of `ranks`.
  group_layout groups(std::string_view scope, int ranks) const {
    std::vector<std::string> keys;
    for (const std::size_t index : assign(ranks)) {
      keys.push_back(tasks[index].key_in(scope).encoded());
    }
    return {scope, keys};
  }
};

} // namespace allsync
