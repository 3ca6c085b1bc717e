#pragma once

#include <allsync/checkpoint/hdf5/reader.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace allsync::detail::h5 {

/// Gives a new file its groups, attributes and empty datasets: those of the HDF5 file that the plan came from, if it
/// came from one, and otherwise a group for each slash in a name.
class structure {
public:
  /// How a tensor's data gets into the file.
  struct route {
    bool is_made = false;
    bool takes_data = false; ///< Not a second name, and not a dataset that has been copied whole.
    std::optional<std::uint64_t> offset{};
    chunking layout{};
  };

  std::vector<route> routes;
  std::string user_block; ///< The library leaves room for it at the file's start, and does not write it.

  /// `file` is set as soon as it exists, so that its owner can close it after an error.
  structure(session& in, const fs::path& path, handle& file, const checkpoint& plan, std::optional<int> compression)
      : routes(plan.tensors.size()), in_(in), file_(file), plan_(plan), compression_(compression) {
    in.check(H5Pset_create_intermediate_group(links_, 1));
    in.check(H5Pset_char_encoding(links_, H5T_CSET_UTF8));
    const auto* original = dynamic_cast<const source*>(plan.source.get());
    const handle pattern = original != nullptr ? original->open(in) : handle();
    const handle properties = in.own(H5Pcreate(H5P_FILE_CREATE));
    if (pattern.is_open()) {
      copy_order(in.own(H5Oopen(pattern, "/", H5P_DEFAULT)), properties);
      user_block = original->user_block(in, pattern);
      in.check(H5Pset_userblock(properties, user_block.size()));
    }
    const handle access = in.own(H5Pcreate(H5P_FILE_ACCESS));
    in.check(H5Pset_fapl_sec2(access));
    in.check(H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V110)); // the first with attributes over 64 KiB
    file = in.own(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, properties, access));
    if (pattern.is_open()) {
      const tree_walk walk(in, pattern, [&](const node& found) { copy(found); });
    }
    for (const auto& [name, value] : plan.metadata) {
      if (name.empty() || H5Aexists(file, name.c_str()) <= 0) {
        write_text_attribute(in, file, name, value);
      }
    }
    for (const stored_tensor& stored : plan.tensors) {
      if (!route_of(stored).is_made) {
        add(stored);
      }
    }
  }

private:
  route& route_of(const stored_tensor& stored) { return routes[&stored - plan_.tensors.data()]; }

  void copy_order(hid_t object, hid_t properties) const {
    const handle original = creation_properties(in_, object);
    in_.check(H5Pset_attr_creation_order(properties, order_flags(original, H5Pget_attr_creation_order)));
    if (H5Iget_type(object) == H5I_GROUP) {
      in_.check(H5Pset_link_creation_order(properties, order_flags(original, H5Pget_link_creation_order)));
    }
    in_.check(H5Pset_obj_track_times(properties, false)); // so that equal inputs give equal files
  }

  void refuse_references(hid_t type) const {
    if (has_references(type)) {
      in_.fail("it or an attribute of it holds references, which would not fit the new file");
    }
  }

  /// Without a `copy`, it only checks that they could be copied.
  template <class Wanted>
  void copy_attributes(hid_t original, std::optional<hid_t> copy, Wanted is_wanted) const {
    for (const std::string& name : attribute_names(in_, original)) {
      const handle attribute = in_.own(H5Aopen(original, name.c_str(), H5P_DEFAULT));
      refuse_references(in_.own(H5Aget_type(attribute)));
      if (copy && is_wanted(name, attribute)) {
        const whole_value value(in_, attribute);
        const handle made = in_.own(H5Acreate2(*copy, name.c_str(), value.type, value.space, H5P_DEFAULT, H5P_DEFAULT));
        in_.check(value.bytes.empty() ? 0 : H5Awrite(made, value.type, value.bytes.data()));
      }
    }
  }

  void copy(const node& found) {
    const auto all = [](const std::string& /*name*/, hid_t /*attribute*/) { return true; };
    const stored_tensor* stored = plan_.find(found.path);
    if (found.path.empty()) {
      copy_attributes(found.object, file_, [&](const std::string& name, hid_t attribute) {
        const std::optional<std::string> value = text_of(in_, attribute);
        return !value || (plan_.metadata.contains(name) && plan_.metadata.at(name) == *value);
      });
    } else if (H5Iget_type(found.object) == H5I_GROUP) {
      const handle properties = in_.own(H5Pcreate(H5P_GROUP_CREATE));
      copy_order(found.object, properties);
      copy_attributes(found.object, in_.own(H5Gcreate2(file_, found.path.c_str(), links_, properties, H5P_DEFAULT)),
                      all);
    } else if (stored != nullptr && link(*stored, found.is_soft_link)) {
      return;
    } else if (stored != nullptr && stored->type) {
      copy_dataset(*stored, found.object);
    } else if (stored != nullptr || H5Iget_type(found.object) == H5I_DATATYPE) {
      copy_attributes(found.object, std::nullopt, all);
      in_.check(H5Ocopy(found.object, ".", file_, found.path.c_str(), H5P_DEFAULT, links_));
      if (stored != nullptr) {
        route_of(*stored).is_made = true;
      }
    }
  }

  /// Makes it a second name of a dataset that is there, if it is one.
  bool link(const stored_tensor& stored, bool is_soft) {
    const stored_tensor* first = stored.same_as.empty() ? nullptr : plan_.find(stored.same_as);
    if (first == nullptr || !route_of(*first).is_made || first->type != stored.type) {
      return false;
    }
    const std::string target = "/" + first->name;
    in_.check(is_soft ? H5Lcreate_soft(target.c_str(), file_, stored.name.c_str(), links_, H5P_DEFAULT)
                      : H5Lcreate_hard(file_, target.c_str(), file_, stored.name.c_str(), links_, H5P_DEFAULT));
    return route_of(stored).is_made = true;
  }

  void copy_dataset(const stored_tensor& stored, hid_t original) {
    const handle old_type = in_.own(H5Tcopy(in_.own(H5Dget_type(original))));
    const bool is_opaque = H5Tget_class(old_type) == H5T_OPAQUE;
    const bool keeps_type = stored.type == (is_opaque ? dtype::bfloat16 : types_.identify(in_, old_type));
    const handle space = in_.own(H5Dget_space(original));
    handle properties = creation_properties(in_, original);
    if (!keeps_type || compression_ || !is_lossless(properties)) {
      properties = layout_for(stored, space);
    }
    copy_order(original, properties);
    const handle made = create(stored, keeps_type ? old_type : static_cast<const handle&>(type_for(in_, *stored.type)),
                               space, properties);
    copy_attributes(original, made, [&](const std::string& name, hid_t /*attribute*/) {
      return keeps_type || !is_opaque || name != "dtype";
    });
  }

  void add(const stored_tensor& stored) {
    in_.subject = stored.name;
    const std::string framed = text({"/", stored.name, "/"});
    if (framed.find("//") != std::string::npos || framed.find("/./") != std::string::npos ||
        framed.find('\0') != std::string::npos) {
      in_.fail("HDF5 takes a name for a path, so no part of it between slashes may be empty or a dot");
    }
    for (std::size_t at = 0; (at = stored.name.find('/', at + 1)) != std::string::npos;) {
      if (plan_.find(stored.name.substr(0, at)) != nullptr) {
        in_.fail(text({"HDF5 needs ", quote(stored.name.substr(0, at)), " as its group, and that is a tensor"}));
      }
    }
    if (!stored.type) {
      in_.fail(text({"HDF5 has no type for ", printable(stored.foreign_type)}));
    }
    if (!link(stored, false)) {
      const std::vector<hsize_t> shape(stored.shape.begin(), stored.shape.end());
      const handle space = in_.own(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr));
      create(stored, type_for(in_, *stored.type), space, layout_for(stored, space));
    }
  }

  /// Chunks hold elements that follow each other, so that writing in order fills one at a time.
  handle layout_for(const stored_tensor& stored, hid_t space) const {
    constexpr std::size_t chunk_bytes = 1 << 20; // what the library caches by default
    handle properties = in_.own(H5Pcreate(H5P_DATASET_CREATE));
    in_.check(H5Pset_obj_track_times(properties, false));
    std::vector<hsize_t> chunk(stored.shape.size());
    std::vector<hsize_t> limits(stored.shape.size());
    in_.check(H5Sget_simple_extent_dims(space, chunk.data(), limits.data()));
    const int level = stored.shape.empty() || stored.bytes == 0 ? 0 : compression_.value_or(stored.compression);
    if (level > 0 || chunk != limits) {
      hsize_t room = chunk_bytes / stored.unit;
      for (auto extent = chunk.rbegin(); extent != chunk.rend(); ++extent) {
        const hsize_t parts = divide_up(std::max<hsize_t>(*extent, 1), room);
        *extent = divide_up(std::max<hsize_t>(*extent, 1), parts);
        room = parts > 1 ? 1 : room / *extent;
      }
      in_.check(H5Pset_chunk(properties, static_cast<int>(chunk.size()), chunk.data()));
    }
    if (level > 0) {
      in_.check(H5Pset_shuffle(properties));
      in_.check(H5Pset_deflate(properties, static_cast<unsigned>(level)));
    }
    return properties;
  }

  handle create(const stored_tensor& stored, hid_t type, hid_t space, hid_t properties) {
    if (H5Pget_layout(properties) == H5D_CONTIGUOUS && stored.bytes > 0) {
      in_.check(H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY));
      in_.check(H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER));
    }
    handle made = in_.own(H5Dcreate2(file_, stored.name.c_str(), type, space, links_, properties, H5P_DEFAULT));
    const std::optional<std::uint64_t> offset = plain_offset(in_, made, stored);
    route_of(stored) = {true, true, offset, chunking_of(in_, made, stored.shape, stored.type)};
    return made;
  }

  session& in_;
  handle& file_;
  const checkpoint& plan_;
  std::optional<int> compression_;
  handle links_ = in_.own(H5Pcreate(H5P_LINK_CREATE));
  type_table types_{in_};
};

} // namespace allsync::detail::h5
