#pragma once

#include <allsync/checkpoint/safetensors_header.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace allsync::detail {

/// The data of one safetensors file or of several.
class safetensors_source final : public tensor_source {
public:
  /// Lists one more file.
  checkpoint add(const fs::path& path) {
    constexpr std::size_t most_held_open = 8;
    input_file& added = parts_.emplace_back(path);
    checkpoint listed = read_safetensors_header(added.held());
    for (stored_tensor& stored : listed.tensors) {
      stored.place.part = static_cast<std::uint32_t>(parts_.size() - 1);
    }
    if (parts_.size() > most_held_open) {
      added.let_go();
    }
    return listed;
  }

  void read(const stored_tensor& /*stored*/, tensor_place place, std::uint64_t offset,
            std::span<std::byte> out) const override {
    parts_[place.part].read(place.offset + offset, out);
  }

  void let_go() override {
    for (input_file& part : parts_) {
      part.let_go();
    }
  }

private:
  std::vector<input_file> parts_;
};

inline checkpoint open_safetensors(const fs::path& path) {
  const auto source = std::make_shared<safetensors_source>();
  checkpoint opened = source->add(path);
  opened.source = source;
  return opened;
}

/// Writes each tensor to the file that its place's `part` picks.
class safetensors_sink : public tensor_sink {
public:
  safetensors_sink(std::span<const fs::path> paths, std::vector<stored_tensor> tensors,
                   const std::map<std::string, std::string>& metadata)
      : tensors_(std::move(tensors)) {
    std::vector<std::vector<stored_tensor*>> members(paths.size());
    std::vector<std::uint64_t> data_bytes(paths.size());
    for (stored_tensor& stored : tensors_) {
      stored.place.part = paths.size() == 1 ? 0 : stored.place.part;
      members[stored.place.part].push_back(&stored);
      data_bytes[stored.place.part] += stored.bytes;
    }
    for (std::size_t part = 0; part < paths.size(); ++part) {
      const std::string header = make_safetensors_header(paths[part], std::move(members[part]), metadata);
      const draft& added = *drafts_.emplace_back(std::make_unique<draft>(paths[part]));
      added.reserve(header.size() + data_bytes[part]);
      added.contents().write(0, std::as_bytes(std::span(header)));
    }
  }

  void write(std::size_t index, std::uint64_t offset, std::span<const std::byte> bytes) override {
    const tensor_place place = tensors_[index].place;
    drafts_[place.part]->contents().write(place.offset + offset, bytes);
  }

  void publish(durability how) override {
    for (const auto& part : drafts_) {
      part->seal(how);
    }
    for (const auto& part : drafts_) {
      part->publish(how);
    }
  }

private:
  std::vector<stored_tensor> tensors_;
  std::vector<std::unique_ptr<draft>> drafts_;
};

} // namespace allsync::detail
