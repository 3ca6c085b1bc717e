#pragma once

// Probes and their log. The log needs allsync::checkpoint.

#include <allsync/probe/gather.hpp>
#include <allsync/probe/log.hpp>
