#pragma once

#include <allsync/scope/device_scope.hpp>
#include <allsync/tensor/dtype.hpp>
#include <allsync/tensor/extents.hpp>
#include <allsync/tensor/text.hpp>

#include <cstddef>
#include <iosfwd>
#include <string>
#include <vector>

namespace allsync {

/// What a committed model does on this rank, for reading and printing.
struct plan {
  struct group {
    std::vector<std::string> scopes; ///< Those that give this rank these ranks.
    std::vector<int> ranks;
  };

  struct bucket {
    std::string holds; ///< "parameters", "buffers" or "gradients".
    std::size_t group; ///< An index into `groups`.
    dtype type;
    std::vector<std::string> tensors;
    std::size_t bytes;
    std::string path;
  };

  struct tensor {
    std::string name;
    std::string kind; ///< "parameter", "sparse parameter", "frozen parameter" or "buffer".
    std::string scope;
    dtype type;
    extents shape;
    device_label place;
    bool is_ignored;
    std::string tied_to;
  };

  int rank = 0;
  std::vector<std::string> optimizers{}; ///< One line for each, with how it overlaps.
  std::vector<group> groups{};
  std::vector<bucket> buckets{}; ///< In launch order.
  std::vector<tensor> tensors{}; ///< In registration order.
};

[[gnu::cold]] inline std::string to_string(const plan& steps) {
  using detail::text;
  std::string out = text({"plan of rank ", steps.rank, ": ", steps.tensors.size(), " tensors\n"});
  for (std::size_t index = 0; index < steps.groups.size(); ++index) {
    out += text({"  group ", index, ": ", detail::name_ranks(steps.groups[index].ranks), "; scopes:"});
    for (const std::string& scope_name : steps.groups[index].scopes) {
      out += " " + detail::printable(scope_name);
    }
    out += "\n";
  }
  for (const plan::bucket& bucket : steps.buckets) {
    const std::size_t others = bucket.tensors.size() - 1;
    out += text({"  ", bucket.holds, " in group ", bucket.group, ": ", detail::quote(bucket.tensors.front()),
                 others > 0 ? text({" and ", others, " more"}) : "", ", ", name_of(bucket.type), ", ", bucket.bytes,
                 " bytes; ", bucket.path, "\n"});
  }
  for (const std::string& optimizer : steps.optimizers) {
    out += text({"  ", optimizer, "\n"});
  }
  return out;
}

template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const plan& steps) {
  return out << to_string(steps);
}

} // namespace allsync
