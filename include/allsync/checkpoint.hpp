#pragma once

// Checkpoints in safetensors. They need allsync::checkpoint; include <allsync/hdf5.hpp> too for HDF5.

#include <allsync/checkpoint/average.hpp>
#include <allsync/checkpoint/diff.hpp>
#include <allsync/checkpoint/embedding.hpp>
#include <allsync/checkpoint/export.hpp>
#include <allsync/checkpoint/load.hpp>
#include <allsync/checkpoint/resume.hpp>
#include <allsync/checkpoint/save.hpp>
