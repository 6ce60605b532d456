// Fits a function of parallel loops to blocks and threads.
#pragma once

#include "graph/codegen/binding.h"

#include <map>

namespace sot::graph::cuda {

inline constexpr unsigned kWarpSize = 32, kVectorBytes = 16;

/// Nested loops that are run as one. An item of it is a pass of each loop, or as many neighbouring
/// passes as the loop's Schedule has lanes. Neighbouring threads take neighbouring items.
struct Band {
  enum Kind : uint8_t {
    /// Each item goes to one team of the grid. This is the band that begins with the body.
    Grid,
    /// The threads of the team share the items. No band within it is of this kind.
    Team,
    /// Each thread takes all items.
    Serial,
  };
  /// A digit of an item's number adds `weight` times its value to its loop's counter.
  struct Digit {
    BlockId loop;
    Dim radix;
    unsigned weight = 1;
    /// (2^62 - 1) / radix, where a kernel multiplies by that rather than divide by a symbol.
    Dim reciprocal;
  };

  Kind kind;
  /// Outermost first. The results of each are those of the next, reduced further.
  VarList loops;
  /// The least significant first. A tiled loop has two, and is padded to whole tiles.
  llvm::SmallVector<Digit, 4> digits;
  Dim items = 1;
  /// The items that a thread takes at once, so that their loads are in flight together.
  unsigned unroll = 1;
};

/// How a kernel runs. The order of its sums follows from this alone.
struct KernelSchedule {
  /// By their first loops.
  std::map<BlockId, Band> bands;
  /// In a block, and in each of its teams. Both are powers of two.
  unsigned threads = kWarpSize, team = 1;
  /// A team's threads are neighbours, for rows; or else the teams are interleaved, for columns.
  bool teamsAreContiguous = true;

  // The rest is for the fast entry.
  /// Counters and offsets fit 32 bits.
  bool isNarrow = false;
  /// By operation: the loop whose lanes it loads or stores as vectors, or kNoVar.
  std::vector<VarId> vectorLoops;
  /// By parameter, in bytes.
  std::vector<unsigned> alignments;
  /// Whether some run could break what the fast entry assumes.
  bool needsGeneralEntry = false;

  unsigned threadsOf(const Band &band) const {
    return band.kind == Band::Grid ? threads / team : band.kind == Band::Team ? team : 1;
  }
};

/// Gives the loops their lanes and tiles. What the fast entry assumes of the sizes is appended to
/// `zeros`. The function must be as fusion makes it for CUDA.
KernelSchedule schedule(Function &function, llvm::ArrayRef<int64_t> hints, Shape &zeros);

/// Binds the sizes of both. The Binding's extent is the number of blocks.
Binding bind(Function &function, KernelSchedule &schedule);

/// With the function's own text, this is the kernel's key in the caches.
std::string print(const KernelSchedule &schedule);

inline Dim ceilDiv(const Dim &size, int64_t divisor) {
  if (auto exact = exactQuotient(size, divisor)) return *exact;
  return floorDiv(size + (divisor - 1), divisor);
}

} // namespace sot::graph::cuda
