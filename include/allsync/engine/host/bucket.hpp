#pragma once

#include <allsync/engine/host/group.hpp>
#include <allsync/engine/host/sequence.hpp>
#include <allsync/tensor/tensor_ref.hpp>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace allsync::host {

/// Tensors of one type that travel in one call. Nothing is packed: the algorithms stage them straight from where they
/// lie.
class bucket {
public:
  bucket(const group& team, std::span<const detail::tensor_ref> tensors) : type_(tensors.front().type) {
    for (const detail::tensor_ref& tensor : tensors) {
      const std::size_t first = pieces_.empty() ? 0 : pieces_.back().end;
      if (!tensor.is_contiguous()) {
        pieces_.push_back(
            {tensor.data, first, first, strided_.emplace_back(std::make_shared<detail::tensor_ref>(tensor)).get()});
      } else if (pieces_.empty() || !is_followed_by(pieces_.back(), tensor.data)) {
        pieces_.push_back({tensor.data, first, first, nullptr});
      }
      pieces_.back().end += tensor.size;
    }
    path_ = team.path_name(team.relatives()->library->find(operand()).token != 0);
  }

  sequence operand() const { return {type_, pieces_}; }
  std::string path() const { return path_; }

private:
  bool is_followed_by(const piece& last, const std::byte* next) const {
    return last.strided == nullptr && last.data + (last.end - last.first) * size_of(type_) == next;
  }

  dtype type_;
  std::vector<std::shared_ptr<const detail::tensor_ref>> strided_;
  std::vector<piece> pieces_;
  const char* path_;
};

} // namespace allsync::host
