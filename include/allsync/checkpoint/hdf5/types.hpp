#pragma once

#include <allsync/checkpoint/hdf5/session.hpp>
#include <allsync/tensor/element.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace allsync::detail::h5 {

/// The type that h5py writes for `type`. It has no bfloat16, but reads ours.
inline handle type_for(const session& in, dtype type) {
  const auto half = [&](std::size_t exponent_bits) {
    handle made = in.own(H5Tcopy(H5T_IEEE_F32LE));
    in.check(H5Tset_fields(made, 15, 15 - exponent_bits, exponent_bits, 0, 15 - exponent_bits));
    in.check(H5Tset_size(made, 2));
    in.check(H5Tset_ebias(made, (std::size_t{1} << (exponent_bits - 1)) - 1));
    return made;
  };
  const auto complex = [&](hid_t part) {
    handle made = in.own(H5Tcreate(H5T_COMPOUND, size_of(type)));
    in.check(H5Tinsert(made, "r", 0, part));
    in.check(H5Tinsert(made, "i", size_of(type) / 2, part));
    return made;
  };
  switch (type) {
  case dtype::boolean: {
    constexpr std::array<std::int8_t, 2> values{0, 1};
    handle made = in.own(H5Tenum_create(H5T_STD_I8LE));
    in.check(H5Tenum_insert(made, "FALSE", &values.front()));
    in.check(H5Tenum_insert(made, "TRUE", &values.back()));
    return made;
  }
  case dtype::float16: return half(5);
  case dtype::bfloat16: return half(8);
  case dtype::float32: return in.own(H5Tcopy(H5T_IEEE_F32LE));
  case dtype::float64: return in.own(H5Tcopy(H5T_IEEE_F64LE));
  case dtype::complex64: return complex(H5T_IEEE_F32LE);
  case dtype::complex128: return complex(H5T_IEEE_F64LE);
  default:
    const std::array integers{H5T_STD_I8LE, H5T_STD_I16LE, H5T_STD_I32LE, H5T_STD_I64LE,
                              H5T_STD_U8LE, H5T_STD_U16LE, H5T_STD_U32LE, H5T_STD_U64LE};
    return in.own(H5Tcopy(integers[static_cast<std::size_t>(type) - static_cast<std::size_t>(dtype::int8)]));
  }
}

/// All of our types, to tell which one a file's type is.
class type_table {
public:
  explicit type_table(const session& in) {
    for (std::size_t index = 0; index < types_.size(); ++index) {
      types_[index] = type_for(in, static_cast<dtype>(index));
    }
  }

  /// In either byte order.
  std::optional<dtype> identify(const session& in, hid_t stored) const {
    const handle little = in.own(H5Tcopy(stored));
    if (H5Tget_order(stored) == H5T_ORDER_BE) {
      H5Tset_order(little, H5T_ORDER_LE); // which some types refuse, and those are not ours
    }
    for (std::size_t index = 0; index < types_.size(); ++index) {
      if (H5Tequal(little, types_[index]) > 0) {
        return static_cast<dtype>(index);
      }
    }
    return std::nullopt;
  }

private:
  std::array<handle, element_sizes.size()> types_;
};

/// How the data of a dataset with the type `stored` is asked for. Types without arithmetic come as they lie.
inline handle memory_type(const session& in, hid_t stored, std::optional<dtype> type) {
  return type && H5Tget_class(stored) != H5T_OPAQUE ? type_for(in, *type) : in.own(H5Tcopy(stored));
}

inline bool is_text(hid_t type) { return H5Tis_variable_str(type) > 0; }
inline bool has_references(hid_t type) { return H5Tdetect_class(type, H5T_REFERENCE) > 0; }

/// Whether its bytes hold addresses, and so say nothing about its value.
inline bool has_pointers(const session& in, hid_t type) { // NOLINT(misc-no-recursion): types nest
  switch (H5Tget_class(type)) {
  case H5T_COMPOUND:
    for (int member = 0; member < H5Tget_nmembers(type); ++member) {
      if (has_pointers(in, in.own(H5Tget_member_type(type, static_cast<unsigned>(member))))) {
        return true;
      }
    }
    return false;
  case H5T_ARRAY: return has_pointers(in, in.own(H5Tget_super(type)));
  case H5T_VLEN:
  case H5T_REFERENCE: return true;
  default: return is_text(type);
  }
}

inline std::string describe(hid_t type) {
  constexpr std::array classes{"integer",  "float",     "time", "string", "bit field", "opaque",
                               "compound", "reference", "enum", "list",   "array"};
  const auto index = static_cast<std::size_t>(H5Tget_class(type));
  return is_text(type) ? "text"
                       : text({index < classes.size() ? classes[index] : "other", " of ", H5Tget_size(type), " bytes"});
}

} // namespace allsync::detail::h5
