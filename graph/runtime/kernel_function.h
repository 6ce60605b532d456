#pragma once

#include <cstdint>

namespace sot::graph {

/// Runs the shared loop, if there is one, from `begin` to `end`. Returns nonzero if a check failed.
using KernelFunction = uint8_t (*)(const int64_t *parameters, int64_t begin, int64_t end,
                                   void *scratch);

} // namespace sot::graph
