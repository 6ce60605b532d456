#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <cstddef>
#include <cstdint>

namespace sot::graph {

/// The threads that may work on one launch, each with its own scratch memory.
struct Team {
  int threads;
  std::byte *memory;
  int64_t scratchBytes;
  /// The floating-point exceptions that fail the run.
  unsigned traps;

  std::byte *scratch(int worker) const { return memory + scratchBytes * worker; }

  /// As `parallelFor`. Tells whether every call succeeded, and no other thread raised a trap.
  bool share(int64_t count, int64_t mostAtOnce,
             llvm::function_ref<bool(int64_t begin, int64_t end, int worker)> task) const;
};

} // namespace sot::graph
