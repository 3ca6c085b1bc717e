#pragma once

#include <allsync/checkpoint/hdf5/session.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

// Goes through a file's objects and attributes, in the order of their creation where the file has kept it.
namespace allsync::detail::h5 {

inline handle creation_properties(const session& in, hid_t object) {
  const H5I_type_t kind = H5Iget_type(object);
  return in.own(kind == H5I_GROUP     ? H5Gget_create_plist(object)
                : kind == H5I_DATASET ? H5Dget_create_plist(object)
                                      : H5Tget_create_plist(object));
}

/// The order that a creation property list asks for.
inline unsigned order_flags(hid_t properties, herr_t (*get)(hid_t, unsigned*)) {
  unsigned flags = 0;
  return get(properties, &flags) >= 0 ? flags : 0;
}

inline H5_index_t index_for(unsigned flags) {
  return (flags & H5P_CRT_ORDER_TRACKED) != 0 ? H5_INDEX_CRT_ORDER : H5_INDEX_NAME;
}

template <class Info>
herr_t collect_name(hid_t /*owner*/, const char* name, const Info* /*info*/, void* names) {
  static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

inline std::vector<std::string> attribute_names(const session& in, hid_t object) {
  std::vector<std::string> names;
  const unsigned flags = order_flags(creation_properties(in, object), H5Pget_attr_creation_order);
  in.check(H5Aiterate2(object, index_for(flags), H5_ITER_INC, nullptr, collect_name<H5A_info_t>, &names));
  return names;
}

struct node {
  std::string path; ///< Without a slash in front; empty for the root.
  hid_t object;
  std::string first_path{}; ///< Where the walk first came to the same object, if that was elsewhere.
  bool is_soft_link = false;
};

/// Follows links within the file, so an object comes once for each of its names.
class tree_walk {
public:
  tree_walk(session& in, hid_t file, std::function<void(const node&)> visit) : in_(in), visit_(std::move(visit)) {
    descend("", in.own(H5Oopen(file, "/", H5P_DEFAULT)), false);
    in.subject.clear();
  }

private:
  static constexpr std::size_t most_depth = 64;
  static constexpr std::size_t most_names = 1'000'000;

  std::string identity_of(hid_t object) const {
#if H5_VERSION_GE(1, 12, 0)
    H5O_info2_t info{};
    in_.check(H5Oget_info3(object, &info, H5O_INFO_BASIC));
    const auto& identity = info.token;
#else
    H5O_info_t info{};
    in_.check(H5Oget_info2(object, &info, H5O_INFO_BASIC));
    const auto& identity = info.addr;
#endif
    return {reinterpret_cast<const char*>(&identity), sizeof identity};
  }

  void descend(const std::string& path, hid_t object, bool is_soft_link) { // NOLINT(misc-no-recursion): 64 deep
    const std::string identity = identity_of(object);
    if (std::find(ancestors_.begin(), ancestors_.end(), identity) != ancestors_.end()) {
      in_.fail("it is a link to a group that it lies in");
    }
    if (ancestors_.size() > most_depth || ++names_ > most_names) {
      in_.fail("a file may have at most a million names, in groups that are at most 64 deep");
    }
    const std::string& first_path = first_paths_.try_emplace(identity, path).first->second;
    visit_({path, object, first_path == path ? "" : first_path, is_soft_link});
    if (H5Iget_type(object) != H5I_GROUP) {
      return;
    }
    ancestors_.push_back(identity);
    for (const bool soft_pass : {false, true}) { // so that an object's own name tends to come before its aliases
      for (const std::string& name : member_names(object)) {
        const std::string member = in_.subject = text({path, path.empty() ? "" : "/", name});
        H5L_info_t link{};
        in_.check(H5Lget_info(object, name.c_str(), &link, H5P_DEFAULT));
        if (link.type != H5L_TYPE_HARD && link.type != H5L_TYPE_SOFT) {
          in_.fail("it is a link to another file");
        }
        if ((link.type == H5L_TYPE_SOFT) == soft_pass) {
          if (soft_pass && H5Oexists_by_name(object, name.c_str(), within_the_file_) <= 0) {
            in_.fail("it is a link to nothing in this file");
          }
          descend(member, in_.own(H5Oopen(object, name.c_str(), within_the_file_)), soft_pass);
        }
      }
    }
    ancestors_.pop_back();
  }

  std::vector<std::string> member_names(hid_t group) const {
    std::vector<std::string> names;
    const unsigned flags = order_flags(creation_properties(in_, group), H5Pget_link_creation_order);
    in_.check(H5Literate(group, index_for(flags), H5_ITER_INC, nullptr, collect_name<H5L_info_t>, &names));
    return names;
  }

  /// A soft link could lead through a link to another file.
  handle forbid_other_files() const {
    handle access = in_.own(H5Pcreate(H5P_LINK_ACCESS));
    in_.check(H5Pset_elink_cb(
        access,
        [](const char*, const char*, const char*, const char*, unsigned*, hid_t, void*) -> herr_t { return -1; },
        nullptr));
    return access;
  }

  session& in_;
  std::function<void(const node&)> visit_;
  handle within_the_file_ = forbid_other_files();
  std::vector<std::string> ancestors_;
  std::map<std::string, std::string> first_paths_;
  std::size_t names_ = 0;
};

} // namespace allsync::detail::h5
