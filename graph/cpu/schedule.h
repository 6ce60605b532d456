// The passes that fit a Module's function to the CPU. They take any but the entry.
#pragma once

#include "graph/codegen/binding.h"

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

/// Places the Locals, and makes each Dim a constant or the symbol with its number in `sizes`. The
/// function is then a kernel: it no longer refers to its Module.
Binding bindSizes(Function &function);

} // namespace sot::graph
