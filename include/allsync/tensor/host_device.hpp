#pragma once

/// Marks arithmetic that host and device code share. It is always inlined, so it takes on the instruction set of the
/// kernel that calls it.
#ifdef __CUDACC__
#define ALLSYNC_HOST_DEVICE __host__ __device__ __attribute__((always_inline)) inline
#else
#define ALLSYNC_HOST_DEVICE __attribute__((always_inline)) inline
#endif
