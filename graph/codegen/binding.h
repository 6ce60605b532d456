#pragma once

#include "graph/module/module.h"

namespace sot::graph {

/// How to call a kernel. Its 8-byte arguments are its parameters, the exit record if it has an
/// Exit, and then `sizes`.
struct Binding {
  /// By parameter: the elements by which a buffer is advanced, and whether it is written.
  Shape offsets;
  llvm::SmallVector<bool> writes;
  Shape sizes;
  /// The extent of the shared loop, which may be cut at multiples of `granule`; or CUDA's blocks.
  Dim extent = 0;
  unsigned granule = 1;
  /// The least range that is cut off only in order to poll for cancellation.
  int64_t leastPolledRange = 1;
  Dim scratchBytes;
  /// In simple operations on elements.
  Dim work;
  /// For CUDA: the fast entry needs all these to be zero.
  Shape fastIfZero;
};

/// Moves each buffer's first offset into its pointer, so that the rows of an unrolled loop share a
/// kernel. Only a known multiple of `granule` elements moves. Fills in `offsets` and `writes`.
void advanceBuffers(Function &function, Binding &binding, int64_t granule = 1);

/// Makes a Dim a constant, or the symbol with its number in `binding.sizes`.
void bindSize(Dim &size, Binding &binding);

} // namespace sot::graph
