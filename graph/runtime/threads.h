#pragma once

#include "graph/runtime/function_ref.h"

#include <cstdint>

namespace sot::graph {

inline constexpr int kMaxThreads = 256;

/// Runs on each thread that takes part. The caller is worker 0; the others may never turn up.
using Job = FunctionRef<void(int worker)>;

/// Runs `job` on up to `threads` threads of the process's one pool, on the processors that the
/// caller may use. While the pool is busy, or if no thread can be started, the caller is alone.
void runOnPool(int threads, Job job);

/// GNU's entry points to an OpenMP runtime, which Intel's and LLVM's also have.
struct OpenMp {
  using Parallel = void(void (*)(void *), void *, unsigned threads, unsigned flags);
  Parallel *parallel = nullptr;
  int (*threadNumber)() = nullptr;
};

/// Whether a forked child's first thread may use that runtime. GNU's would wait forever for the
/// threads of an inherited team, so it is trusted only once a worker of the caller's is seen
/// asleep. Intel's starts afresh, but has been seen to hang, and is never trusted.
bool worksAfterFork(const OpenMp &openMp);

/// Calls `task` on disjoint ranges that make up [0, count), with at most `threads` calls at a time.
/// Calls that overlap in time get different `worker` numbers below `threads`.
///
/// Each worker goes through an equal share, which its cache may still hold from the last kernel,
/// and then helps the others from the ends of theirs: cores that share a host rarely run at one
/// speed. Ranges hold `mostAtOnce` items, and fewer as a share runs out.
///
/// The threads are those of `openMp`, or without it the pool's.
void parallelFor(int64_t count, int64_t mostAtOnce, int threads, const OpenMp *openMp,
                 FunctionRef<void(int64_t begin, int64_t end, int worker)> task) noexcept;

} // namespace sot::graph
