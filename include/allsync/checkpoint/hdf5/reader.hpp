#pragma once

#include <allsync/checkpoint/contents.hpp>
#include <allsync/checkpoint/hdf5/dataset.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace allsync::detail::h5 {

/// The library's caches for an open file are large, so it has the file only during a read.
class source final : public tensor_source {
public:
  explicit source(const fs::path& path) : file_(path) {}

  handle open(const session& in) const {
    handle opened = in.own(H5Fopen(file_.name().c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
    file_.reopen(); // which checks that it is still the same
    return opened;
  }

  /// The bytes before the library's part of the file, such as MATLAB's header.
  std::string user_block(const session& in, hid_t opened) const {
    hsize_t size = 0;
    in.check(H5Pget_userblock(in.own(H5Fget_create_plist(opened)), &size));
    return file_.reopen().read_text(0, size);
  }

  checkpoint list() const {
    checkpoint listed{.path = file_.name(), .format = file_format::hdf5};
    session in(file_.name(), "read");
    const type_table types(in);
    const handle opened = open(in);
    const tree_walk walk(in, opened, [&](const node& found) {
      for (const std::string& name : attribute_names(in, found.object)) {
        const auto value =
            found.path.empty() ? text_of(in, in.own(H5Aopen(found.object, name.c_str(), H5P_DEFAULT))) : std::nullopt;
        if (value) {
          listed.metadata[name] = *value;
        } else {
          listed.attributes.push_back(text({found.path, "@", name}));
        }
      }
      if (H5Iget_type(found.object) == H5I_DATASET) {
        listed.tensors.push_back(describe_dataset(in, types, found));
      }
    });
    listed.settle();
    return listed;
  }

  void read(const stored_tensor& stored, tensor_place place, std::uint64_t offset,
            std::span<std::byte> out) const override {
    if (place.offset != through_the_library) {
      return file_.read(place.offset + offset, out);
    }
    const auto [layout, chunks] = fetch(stored, offset, out);
    for (const packed_chunk& chunk : chunks) {
      if (!layout.unpack(chunk.part, chunk.corner, chunk.bytes, out.data())) {
        fail_on(file_.name(), {"cannot read ", quote(stored.name), ": its compressed data is corrupt"});
      }
    }
  }

  void let_go() override { file_.let_go(); }

private:
  static constexpr std::uint64_t through_the_library = ~std::uint64_t{0};

  struct packed_chunk {
    box part;
    point corner;
    std::vector<std::byte> bytes;
  };

  /// Reads what the library has to unpack, and returns the rest, which other threads need not wait for.
  std::pair<chunking, std::vector<packed_chunk>> fetch(const stored_tensor& stored, std::uint64_t offset,
                                                       std::span<std::byte> out) const {
    session in(file_.name(), "read");
    in.subject = stored.name;
    const handle opened = open(in);
    const handle dataset = in.own(H5Dopen2(opened, stored.name.c_str(), H5P_DEFAULT));
    const handle type = in.own(H5Dget_type(dataset));
    const handle properties = creation_properties(in, dataset);
    require_filters(in, properties);
    if (is_text(type)) {
      whole_value(in, dataset).joined_text().copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
      return {};
    }
    if (has_pointers(in, type)) {
      in.fail("it holds references or lists of varying length");
    }
    if (skips_gaps(in, properties)) {
      std::fill(out.begin(), out.end(), std::byte{});
    }
    const std::optional<dtype> known = type_table(in).identify(in, type);
    const chunking layout = chunking_of(in, dataset, stored.shape, known);
    std::vector<packed_chunk> chunks;
    for (const box& part : layout.boxes(offset, out.size())) {
      const std::size_t before = chunks.size();
      for (const point& corner : layout.own_chunks(part)) {
        chunks.push_back({part, corner, read_packed(in, dataset, corner, 2 * layout.chunk_bytes() + 1024)});
        if (chunks.back().bytes.empty()) {
          chunks.resize(before);
          break;
        }
      }
      if (chunks.size() == before) {
        const auto [in_memory, in_file] = spaces_of(in, dataset, part);
        in.check(H5Dread(dataset, memory_type(in, type, known), in_memory, in_file, H5P_DEFAULT, &out[part.offset]));
      }
    }
    return {layout, std::move(chunks)};
  }

  stored_tensor describe_dataset(const session& in, const type_table& types, const node& found) const {
    const handle properties = creation_properties(in, found.object);
    if (H5Pget_layout(properties) == H5D_VIRTUAL || H5Pget_external_count(properties) > 0) {
      in.fail("its data lies in other files");
    }
    const handle type = in.own(H5Dget_type(found.object));
    const handle space = in.own(H5Dget_space(found.object));
    std::array<hsize_t, max_stored_dimensions> shape{};
    const int rank = in.check(H5Sget_simple_extent_dims(space, shape.data(), nullptr));
    stored_tensor stored{.name = found.path,
                         .type =
                             is_opaque_bfloat16(in, found.object, type) ? dtype::bfloat16 : types.identify(in, type),
                         .shape = {shape.begin(), shape.begin() + rank},
                         .same_as = found.first_path,
                         .unit = std::max<std::size_t>(H5Tget_size(type), 1)};
    const std::optional<std::uint64_t> size = checked_size(stored.shape);
    if (!size || __builtin_mul_overflow(*size, stored.unit, &stored.bytes)) {
      in.fail("it has more than 2^48 elements");
    }
    if (H5Sget_simple_extent_type(space) == H5S_NULL) {
      stored.type.reset();
      stored.bytes = 0;
    } else if (is_text(type)) {
      require_filters(in, properties);
      stored.bytes = whole_value(in, found.object).joined_text().size();
      stored.unit = std::max<std::size_t>(stored.bytes, 1);
    }
    stored.foreign_type = stored.type ? "" : describe(type);
    stored.place.offset = plain_offset(in, found.object, stored).value_or(through_the_library);
    if (const std::uint64_t end = file_.held().size(); stored.place.offset == through_the_library) {
      const chunking layout = chunking_of(in, found.object, stored.shape, stored.type);
      stored.grain = layout.band();
      stored.compression = layout.gzip_level();
    } else if (stored.place.offset > end || stored.bytes > end - stored.place.offset) {
      in.fail("its data lies past the end of the file");
    }
    return stored;
  }

  input_file file_;
};

inline checkpoint open(const fs::path& path) {
  const auto data = std::make_shared<source>(path);
  checkpoint opened = data->list();
  opened.source = data;
  return opened;
}

} // namespace allsync::detail::h5
