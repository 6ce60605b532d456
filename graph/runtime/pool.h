#pragma once

#include "graph/runtime/function_ref.h"

namespace sot::graph {

/// Runs on each thread that takes part. The caller is worker 0; the others may never turn up.
using Job = FunctionRef<void(int worker)>;

/// Runs `job` on up to `threads` threads of the process's one pool, on the processors that the
/// caller may use. While the pool is busy, or if no thread can be started, the caller is alone.
void runOnPool(int threads, Job job);

} // namespace sot::graph
