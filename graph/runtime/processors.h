// How many threads the system lets this process run at once.
#pragma once

#include <string>

namespace sot::graph {

/// The processors on which the calling thread may run now.
int allowedProcessors();

/// The least CPU quota among the process's control groups and their ancestors, of version 1 or 2,
/// rounded up to whole processors; INT_MAX if there is none. All paths are taken beneath `root`.
int readProcessorQuota(const std::string &root = "");

/// As that, but read at most once a second.
int processorQuota();

} // namespace sot::graph
