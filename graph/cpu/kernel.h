#pragma once

#include "graph/fusion/nest.h"

#include <deque>

namespace sot::graph {

using LoopId = uint32_t;

/// One loop of a kernel. A counter may have several loops, which run one after another.
struct Loop {
  struct Step {
    enum Kind : uint8_t {
      /// Computes the expression `id`.
      Compute,
      /// Keeps it in its row buffer for a later loop, or fetches it from there.
      Save,
      Restore,
      /// Runs the loop `id`.
      Nested,
    };
    Kind kind;
    uint32_t id;
  };

  VarId var = kNoVar;
  std::vector<Step> steps;
  /// The Reduce expressions that this loop accumulates.
  llvm::SmallVector<ExprId, 2> reductions;
  std::vector<Statement> statements;
  /// Iterations in one vector, and vectors in one pass. At most one of nested loops has lanes.
  unsigned lanes = 1, unroll = 1;

  unsigned width() const { return lanes * unroll; }
  llvm::SmallVector<LoopId, 4> children() const;
};

/// One of a kernel's 8-byte arguments.
struct Parameter {
  /// Code is the address of a routine's epilogue.
  enum Kind : uint8_t { Pointer, Integer, Scalar, Code };
  Kind kind;
  /// What a Pointer points into. For a Scalar, `buffer.index` is its number.
  BufferRef buffer;
  /// An Integer, or a Pointer's offset in bytes.
  Dim value;
};

/// The two innermost loops, taken in tiles because some loads walk memory along the outer one. For
/// each tile, those are first transposed into scratch memory.
struct Tiling {
  static constexpr unsigned kRows = 64, kRowBytes = 1024;
  /// The gap keeps a column's elements out of one set of the cache.
  static constexpr unsigned kPitchBytes = kRowBytes + 64, kBytes = kRows * kPitchBytes;

  LoopId outer, inner;
  unsigned columns;
  /// The tile of load n lies at n * kBytes.
  llvm::SmallVector<ExprId, 2> loads;
};

/// A nest with its loops in order, each expression computed in the outermost loop that can.
struct Kernel {
  std::vector<Dim> extents;
  /// Distinct, with operands before their users. A Reduce has a single counter.
  std::vector<Expr> exprs;
  /// The counters that each expression depends on, outermost first.
  std::vector<VarList> uses;
  /// The first stands for the whole body and runs once.
  std::deque<Loop> loops;
  /// The loop that runs over the range that the caller gives.
  std::optional<LoopId> sharedLoop;
  /// The offset of each saved expression's row buffer in the thread's scratch memory.
  std::vector<std::pair<ExprId, Dim>> rowBuffers;
  std::optional<Tiling> tiling;

  /// The iterations of a loop that are done together.
  unsigned granule(LoopId id) const;
  bool varies(ExprId id, VarId var) const { return llvm::is_contained(uses[id], var); }
};

/// How to call a kernel for one nest.
struct Call {
  std::vector<Parameter> parameters;
  /// The extent of the shared loop, which may be cut at multiples of `granule`.
  Dim extent;
  unsigned granule = 1;
  Dim scratchBytes;
  /// In simple operations on elements.
  Dim work;
};

/// Collapses loops that walk memory as one, merges equal expressions, and orders the loops.
Kernel schedule(const Nest &nest, const Graph &graph);

/// The tiles in which a kernel should run, if it reads across the order in which it writes.
std::optional<Tiling> findTiling(const Kernel &kernel, const Graph &graph);

/// Chooses the loops that use vectors of `vectorBytes`, and the one that threads share.
void vectorize(Kernel &kernel, const Graph &graph, unsigned vectorBytes);

/// Lets memory load while a kernel computes. A row that takes several loops would otherwise be read
/// in the first and written in the last, with the memory idle in between.
void addPrefetches(Kernel &kernel, const Graph &graph);

/// Replaces buffers, scalars and symbolic values by parameter numbers, so that the kernel no longer
/// refers to its graph. Each Dim becomes a constant, or the symbol with its parameter's number.
Call bindParameters(Kernel &kernel);

/// Once the parameters are bound, kernels with equal text are interchangeable.
std::string print(const Kernel &kernel);

/// The cost of an expression alone, in simple instructions.
int costOf(const Expr &expr);

} // namespace sot::graph
