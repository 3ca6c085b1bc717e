#pragma once

// Layout files. They need allsync::layout.

#include <allsync/layout/load_layout.hpp>
