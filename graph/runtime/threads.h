#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <cstdint>

namespace sot::graph {

inline constexpr int kMaxThreads = 256;

/// Calls `task` on disjoint ranges that make up [0, count), with at most `threads` calls at a time.
/// Calls that overlap in time get different `worker` numbers below `threads`.
///
/// The threads are those of an OpenMP runtime that the process has already loaded, since two pools
/// that spin on the same cores ruin each other, and otherwise our own. If none can be had, the
/// caller does all the work.
void parallelFor(int64_t count, int threads,
                 llvm::function_ref<void(int64_t begin, int64_t end, int worker)> task) noexcept;

} // namespace sot::graph
