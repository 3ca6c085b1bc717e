#pragma once

// Including this in any one file lets all of a program's checkpoint calls take HDF5. It needs allsync::hdf5.

#include <allsync/checkpoint/hdf5/writer.hpp>
#include <allsync/checkpoint/hdf5_hook.hpp>

namespace allsync::detail {

inline const bool has_hdf5 = (hdf5_hook = {h5::open, h5::create}, true);

} // namespace allsync::detail
