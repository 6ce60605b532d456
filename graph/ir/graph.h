#pragma once

#include "graph/ir/dim.h"
#include "graph/ir/ops.h"
#include "graph/runtime/device.h"

#include <vector>

namespace sot::graph {

/// A position in Graph::nodes.
using NodeId = uint32_t;

/// The caller's number for the call that a node comes from. Nodes are equal whatever their origins.
struct Origin {
  static constexpr uint32_t kUnknown = UINT32_MAX;
  uint32_t number = kUnknown;
  /// The library kernel that the node's loops stand for, if any.
  const char *loopsOf = nullptr;
  bool operator==(const Origin &) const { return true; }
};

struct NamedAttribute {
  llvm::StringRef name;
  Shape values;
};

/// An immutable tensor value. What `ints` and `dims` hold depends on the operation:
///
///   op              ints                         dims
///   Input           argument number              strides, in elements
///   Scalar          argument number
///   Constant        bits (see literal.h)
///   Size                                         the value
///   CustomGradient  1 if it is held, or nothing
///   Permute         source axis of each axis
///   Slice           axis                         start, step
///   Concat          axis
///   Gather          axis
///   Reduce...       axes, ascending
///   Library                                      the values of its attributes, in order
///   Result          which one
///
/// Broadcast and the reductions keep the rank. Gather clamps its indices. A node with several
/// results has the dtype and the shape of the first.
struct Node {
  Op op;
  DType dtype;
  Shape shape;
  llvm::SmallVector<NodeId, 3> operands;
  llvm::SmallVector<int64_t, 2> ints;
  llvm::SmallVector<Dim, 2> dims;
  Origin origin;
  /// Which operation an Op::Library is.
  const OpInfo *library = nullptr;

  const OpInfo &info() const { return library ? *library : graph::info(op); }
  bool is(OpInfo::Trait trait) const { return info().is(trait); }
  bool hasSeveralResults() const { return library != nullptr && library->results > 1; }
  size_t rank() const { return shape.size(); }
  size_t axis() const { return static_cast<size_t>(ints[0]); }
  bool isEmpty() const { return llvm::is_contained(shape, Dim(0)); }
  bool operator==(const Node &) const = default;

  /// One value of an attribute; and of one that is not a size.
  const Dim &attribute(llvm::StringRef name, size_t index = 0) const;
  int64_t integer(llvm::StringRef name, size_t index = 0) const {
    return attribute(name, index).constant();
  }
  std::vector<NamedAttribute> attributes() const;
  /// Those that were never set are zero. Throws std::invalid_argument if one does not fit the op.
  void setAttributes(llvm::ArrayRef<NamedAttribute> attributes);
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
  /// What passes and fusion plan for. `compile` sets it.
  Device device = Device::Cpu;

  const Node &operator[](NodeId id) const { return nodes[id]; }
  NodeId add(Node node);
  /// Visits every reference to a node from outside `nodes`.
  void forEachRoot(llvm::function_ref<void(NodeId &)> visit);
  /// A typical value of `size`, for estimates.
  double estimate(const Dim &size) const { return graph::estimate(size, hints); }
  /// The number of elements that a reduction combines into each of its own.
  Dim reducedCount(const Node &reduction) const;
  /// Whether computing `node` may raise a floating-point exception.
  bool mayRaise(const Node &node) const;
};

} // namespace sot::graph
