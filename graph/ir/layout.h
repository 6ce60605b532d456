#pragma once

#include "graph/ir/graph.h"

namespace sot::graph {

/// A block of memory that kernels read or write, or one of the run's f64 arguments.
struct BufferRef {
  enum Kind : uint8_t { Input, Output, Temporary, Scalar };
  Kind kind = Input;
  unsigned index = 0;
  bool operator==(const BufferRef &) const = default;
};

/// Where the elements of a tensor lie. Offsets and strides count elements.
struct MemRef {
  BufferRef buffer;
  Dim offset;
  Shape strides;
  bool operator==(const MemRef &) const = default;
};

using Axes = llvm::SmallVector<size_t, 4>;

/// Without gaps, and with the axes in the given order, outermost first.
Shape denseStrides(llvm::ArrayRef<Dim> shape, llvm::ArrayRef<size_t> order);

/// Axes that hold the same elements before and after a reshape, outermost first.
struct AxisGroup {
  Axes from, to;
};

/// Splits a reshape into the smallest independent groups. Axes of size 1 belong to none.
llvm::SmallVector<AxisGroup, 4> reshapeGroups(llvm::ArrayRef<Dim> from, llvm::ArrayRef<Dim> to);

/// The same memory under another shape, if strides can describe it.
std::optional<MemRef> reshapeMemRef(MemRef memRef, llvm::ArrayRef<Dim> from,
                                    llvm::ArrayRef<Dim> to);

/// The MemRef of the view node `view` if its operand lies at `source`.
std::optional<MemRef> memRefOfView(const Graph &graph, const Node &view, const MemRef &source);

/// The MemRef of an Input, or of a view of one that strides can describe.
std::optional<MemRef> memRefInInput(const Graph &graph, NodeId id);

/// A guess at how a value is laid out, taken from the largest tensor that it is computed from.
struct LayoutHint {
  /// Only their order matters. Zero marks a broadcast axis.
  llvm::SmallVector<double, 4> strides;
  /// The number of elements that are read from that tensor.
  double footprint = 0;

  /// The axes from the outermost in memory to the innermost.
  Axes order() const;
};

std::vector<LayoutHint> guessLayouts(const Graph &graph);

} // namespace sot::graph
