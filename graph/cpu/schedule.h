// The passes that fit a Module's function to the CPU. They take any but the entry.
#pragma once

#include "graph/module/module.h"

namespace sot::graph {

using Hints = llvm::ArrayRef<int64_t>;

/// The two innermost loops are taken in tiles if some loads walk memory along the outer one. For
/// each tile, those are first transposed into scratch memory, where load n lies at n * kBytes.
struct Tile {
  static constexpr unsigned kRows = 64, kRowBytes = 1024;
  /// The gap keeps a column's elements out of one set of the cache.
  static constexpr unsigned kPitchBytes = kRowBytes + 64, kBytes = kRows * kPitchBytes;
};

/// Tiles a function that reads across the order in which it writes, and returns the inner loop.
std::optional<BlockId> addTiles(Function &function, Hints hints);

/// A loop whose one result follows from the first pass in which `condition` equals `wanted`: any,
/// all, or the least of an ascending `index` where the condition holds.
struct Search {
  ValueId condition;
  bool wanted = true;
  std::optional<ValueId> index;
};
/// Gives nothing if the later passes could show, by a store, a check or an exception.
std::optional<Search> findSearch(const Function &function, BlockId loop, bool floatTraps);

/// Chooses the loops that use vectors of `vectorBytes` and, unless the function `isWhole`, its
/// tiles and the loop that threads share.
void vectorize(Function &function, Hints hints, unsigned vectorBytes, bool floatTraps,
               bool isWhole = false);

/// Lets memory load while a kernel computes. A row that takes several loops would otherwise be read
/// in the first and written in the last, with the memory idle in between.
void addPrefetches(Function &function, Hints hints);

/// How to call a kernel. Its 8-byte arguments are its parameters, the exit record if it has an
/// Exit, and then `sizes`.
struct Binding {
  /// By parameter: the elements by which a buffer is advanced, and whether it is written.
  Shape offsets;
  llvm::SmallVector<bool> writes;
  Shape sizes;
  /// The extent of the shared loop, which may be cut at multiples of `granule`.
  Dim extent = 0;
  unsigned granule = 1;
  /// The least range that is cut off only in order to poll for cancellation.
  int64_t leastPolledRange = 1;
  Dim scratchBytes;
  /// In simple operations on elements.
  Dim work;
};

/// Places the Locals, and makes each Dim a constant or the symbol with its number in `sizes`. The
/// function is then a kernel: it no longer refers to its Module.
Binding bindSizes(Function &function);

} // namespace sot::graph
