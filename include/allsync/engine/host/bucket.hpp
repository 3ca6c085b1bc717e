#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/engine/host/sequence.hpp>
#include <allsync/tensor/tensor_ref.hpp>

#include <span>
#include <string>
#include <vector>

namespace allsync::host {

/// Tensors of one type that travel in one call. Nothing is packed: the algorithms stage them straight from where they
/// lie.
class bucket {
public:
  bucket(const group& team, std::span<const detail::tensor_ref> tensors) {
    for (const detail::tensor_ref& tensor : tensors) {
      if (pieces_.empty() || !pieces_.back().tensor.absorb(tensor)) {
        pieces_.push_back({tensor, pieces_.empty() ? 0 : pieces_.back().end});
      }
      pieces_.back().end += tensor.size;
    }
    path_ = team.path_name(team.relatives()->library->find(operand()).token != 0);
  }

  sequence operand() const { return sequence(pieces_); }
  std::string path() const { return path_; }

private:
  std::vector<piece> pieces_;
  const char* path_;
};

} // namespace allsync::host
