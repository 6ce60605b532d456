// The contract of the large operations, which library kernels compute. Each has one file in this
// folder, and nothing else knows one from another; see docs/adding-an-op.md.
#pragma once

#include "graph/ir/layout.h"
#include "graph/ops/verify.h"

namespace sot::graph {

/// A tensor in memory.
struct ShapedRef {
  Shape shape;
  MemRef memRef;
  DType dtype = DType::F32;
};

/// A launch of a library kernel.
struct LibraryCall {
  /// A row of the table in runtime/library/kernels.cpp.
  llvm::StringRef kernel;
  ShapedRef out;
  /// The other results of a node that has several. The kernel finds them after its operands.
  llvm::SmallVector<ShapedRef, 0> moreResults;
  llvm::SmallVector<ShapedRef, 2> operands;
  Shape attributes;
  /// In simple operations on elements.
  Dim work;
  Dim extraScratchFloats;
};

struct TensorType {
  DType dtype;
  Shape shape;
};
using ResultTypes = llvm::SmallVector<TensorType, 1>;

struct Cost {
  /// Each is fused with its addition, and has no loads or stores of its own.
  Dim multiplications;
  /// Other arithmetic and comparisons.
  Dim operations;
  /// The elements of an elementwise call that a framework would share among threads as readily.
  /// Zero if it may well run this one serially.
  Dim parallelSize;
};

/// As many multiplications take the time of one simple operation in a loop, and of one element of
/// a framework's elementwise call.
inline constexpr int64_t kMultiplicationsPerOperation = 4, kMultiplicationsPerElement = 16;

/// What decides how a kernel compares with a framework's library, besides the node itself.
struct Contest {
  llvm::ArrayRef<LayoutHint> layouts; ///< Of all nodes.
  bool hasWideVectors;                ///< The libraries use those only on some processors.
  bool rivalHasNarrowLoops;           ///< For matmuls with a few columns, as OpenBLAS has.
};

/// In nanoseconds. Lowerings take only those large calls that they multiply faster, by about this.
inline constexpr double kLeadPerMultiplication = 0.0015;

/// How far a node's result may be from that of another implementation.
struct Rounding {
  /// The kinds of rounded operation that lead to each element.
  int operations = 0;
  /// The values that are combined into each element.
  Dim terms = 1;
  /// The order or the method is open, so that the same operands may give other bits.
  bool isApproximate = false;
  bool isTranscendental = false;
  /// It adds or multiplies its operands' elements, so it is not negative unless one of those is.
  bool keepsSign = false;
};

/// Where a node takes a value that needs a gradient.
struct Use {
  NodeId node;
  size_t operand;
  /// Of each of the node's results, unless none reaches it. There is at least one.
  llvm::SmallVector<std::optional<NodeId>, 1> gradients;
};

/// Puts a value in memory, with its last `denseAxes` axes as one dense block.
using PlaceOperand = llvm::function_ref<ShapedRef(NodeId id, size_t denseAxes)>;

/// An instance with static storage makes its name known to the builder, and so to Python.
class LibraryOp : public OpInfo {
public:
  LibraryOp(llvm::StringLiteral name, int arity, Types types, unsigned traits,
            llvm::ArrayRef<Attribute> attributes, int results = 1);
  LibraryOp(const LibraryOp &) = delete;
  LibraryOp &operator=(const LibraryOp &) = delete;

  /// The name of its library kernel, which the profiler shows. By default it is the op's own.
  llvm::StringLiteral kernel;

  /// Checks the operands and the attributes, and gives the types of the results, for both the
  /// builder and the verifier. They have checked the arity and the first operand's dtype. If the
  /// first result is empty, all must be.
  virtual ResultTypes infer(const Checker &checker, const Node &node) const = 0;

  /// By default, one operation for each element of the first operand.
  virtual Cost costOf(const Graph &graph, const Node &node) const;
  /// The nanoseconds by which the kernel beats a framework's library at the recorded sizes, apart
  /// from calls and passes over memory. It is negative where the kernel is behind.
  virtual double leadOf(const Graph &graph, const Node &node, const Contest &contest) const;
  virtual Rounding rounding(const Graph &graph, const Node &node) const = 0;
  /// Makes the node fail a run in which rounding could decide more than the last bits.
  virtual void guardRounding(Node &) const {}

  /// Adds the gradient that one use gives its operand. By default it throws
  /// std::invalid_argument.
  virtual NodeId addGradient(Graph &graph, const Use &use) const;
  /// Adds the sum of the gradients that the nodes of this op give one value, last use first.
  virtual NodeId addGradients(Graph &graph, llvm::ArrayRef<Use> uses) const;

  /// Whether loops that fuse with their neighbours are better than the kernel, and those loops.
  virtual bool prefersLoops(const Graph &, const Node &) const { return false; }
  virtual NodeId addLoops(Graph &graph, const Node &node) const;

  /// Adds a cheaper equal of a node that is left to the kernel, if it knows one.
  virtual std::optional<NodeId> simplify(Graph &, const Node &) const { return std::nullopt; }

  /// The shape under which the kernel writes the first result, and applies an epilogue.
  virtual Shape writtenShape(const Node &node) const { return node.shape; }
  /// Gives `call` its operands, attributes and work. It has its kernel and its results.
  virtual void plan(const Graph &graph, const Node &node, PlaceOperand place,
                    LibraryCall &call) const = 0;

protected:
  /// Trivial, since other threads may still be compiling when the process exits.
  ~LibraryOp() = default;
};

/// The node must be an Op::Library.
inline const LibraryOp &libraryOp(const Node &node) {
  return static_cast<const LibraryOp &>(*node.library);
}
/// If there is none, the first gives null and the second throws std::invalid_argument.
const LibraryOp *findLibraryOp(llvm::StringRef name);
const LibraryOp &libraryOp(llvm::StringRef name);

/// Whether a library kernel will compute `node`. After `optimize`, that holds for each Op::Library.
bool isLibraryCall(const Graph &graph, const Node &node);

/// Checks and adds a node. Sizes that must be equal are assumed so in `assumptions`, if given.
NodeId addLibraryOp(Graph &graph, const LibraryOp &op, llvm::ArrayRef<NodeId> operands,
                    llvm::ArrayRef<NamedAttribute> attributes = {},
                    Assumptions *assumptions = nullptr);
/// One result of an Op::Library; the node itself if it has no other.
NodeId addResult(Graph &graph, NodeId source, int number);
ResultTypes resultTypes(const Graph &graph, const Node &node);

/// `Cost::parallelSize` of any node, in a graph that has not been optimised and so still mirrors a
/// framework's calls. Copies and gathers, which frameworks often run serially, do not count.
Dim parallelSizeOf(const Graph &graph, const Node &node);

/// Of any node.
Rounding roundingOf(const Graph &graph, const Node &node);

} // namespace sot::graph
