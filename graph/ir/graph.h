#pragma once

#include "graph/ir/dim.h"
#include "graph/ir/ops.h"

#include <string>
#include <vector>

namespace sot::graph {

/// A position in Graph::nodes.
using NodeId = uint32_t;

/// The caller's number for the call that a node comes from. Nodes are equal whatever their origins.
struct Origin {
  static constexpr uint32_t kUnknown = UINT32_MAX;
  uint32_t number = kUnknown;
  bool operator==(const Origin &) const { return true; }
};

/// Marks a Mul that permits FMA, and whose sum fails the run if a routine finds it not finite.
inline constexpr int64_t kFiniteProduct = 2;

/// An immutable tensor value. What `ints` and `dims` hold depends on the operation:
///
///   op         ints                      dims
///   Input      argument number           strides, in elements
///   Scalar     argument number
///   Constant   bits (see literal.h)
///   Size                                 the value
///   Mul        1 if it permits FMA, kFiniteProduct, or nothing
///   CustomGradient  1 if it is held, or nothing
///   Permute    source axis of each axis
///   Slice      axis                      start, step
///   Concat     axis
///   Gather     axis
///   Scatter    axis
///   Reduce...  axes, ascending
///   MaxPool    window (see window.h)
///   Conv   window, groups
///   Attention     whether it is causal
///
/// Broadcast and the reductions keep the rank. Gather clamps its indices.
struct Node {
  Op op;
  DType dtype;
  Shape shape;
  llvm::SmallVector<NodeId, 3> operands;
  llvm::SmallVector<int64_t, 2> ints;
  llvm::SmallVector<Dim, 2> dims;
  Origin origin;

  bool is(OpInfo::Trait trait) const { return info(op).is(trait); }
  size_t rank() const { return shape.size(); }
  size_t axis() const { return static_cast<size_t>(ints[0]); }
  bool isEmpty() const { return llvm::is_contained(shape, Dim(0)); }
  bool operator==(const Node &) const = default;
};

/// A pure function of its inputs, in SSA form, followed by stores to some of them.
struct Graph {
  struct Output {
    NodeId value;
    Shape strides;
  };
  /// Takes effect after every read. Stores that overlap agree on the values.
  struct Store {
    /// An Input, or a view of one that strides can describe.
    NodeId target;
    NodeId value;
  };

  /// Operands come before their users.
  std::vector<Node> nodes;
  std::vector<Output> outputs;
  std::vector<Store> stores;
  /// The run fails unless these are true everywhere.
  std::vector<NodeId> checks;
  /// Values that are computed for their floating-point exceptions, even if unused.
  std::vector<NodeId> kept;
  /// Typical values of the symbols. They guide choices that affect speed.
  std::vector<int64_t> hints;
  /// What `add` gives to a node that has none.
  Origin origin;

  const Node &operator[](NodeId id) const { return nodes[id]; }
  NodeId add(Node node);
  /// Visits every reference to a node from outside `nodes`.
  void forEachRoot(llvm::function_ref<void(NodeId &)> visit);
  /// A typical value of `size`, for estimates.
  double estimate(const Dim &size) const;
  /// Whether computing `node` may raise a floating-point exception.
  bool mayRaise(const Node &node) const;
};

std::string print(const Graph &graph);
/// Reads what `print` writes. Throws std::invalid_argument, naming the line.
Graph parse(llvm::StringRef text);

/// These throw std::invalid_argument for what is malformed.
void verify(const Graph &graph);
void verify(const Graph &graph, const Node &node);

} // namespace sot::graph
