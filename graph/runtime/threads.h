#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <cstdint>

namespace sot::graph {

inline constexpr int kMaxThreads = 256;

/// Calls `task` on disjoint ranges that make up [0, count), with at most `threads` calls at a time.
/// Calls that overlap in time get different `worker` numbers below `threads`.
///
/// Each worker goes through an equal share, which its cache may still hold from the last kernel,
/// and then helps the others from the ends of theirs: cores that share a host rarely run at one
/// speed. Ranges hold `mostAtOnce` items, and fewer as a share runs out.
///
/// The threads are those of an OpenMP runtime that the process has already loaded, since two pools
/// that spin on the same cores ruin each other, and otherwise our own. If none can be had, the
/// caller does all the work.
void parallelFor(int64_t count, int64_t mostAtOnce, int threads,
                 llvm::function_ref<void(int64_t begin, int64_t end, int worker)> task) noexcept;

} // namespace sot::graph
