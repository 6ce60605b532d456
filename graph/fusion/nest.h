#pragma once

#include "graph/fusion/loop_tree.h"
#include "graph/ops/library_op.h"

namespace sot::graph {

using ExprId = uint32_t;

/// One element's worth of computation, as a function of loop counters.
struct Expr {
  enum Kind : uint8_t {
    /// `buffer[affine]`; with an operand, `buffer[affine + operand * stride]`.
    Load,
    /// The f64 argument number `literal`.
    Scalar,
    Constant,
    /// The value of `affine`.
    Counter,
    /// The elementwise `op`.
    Apply,
    /// The reduction `op` of the operand over `vars`.
    Reduce,
    /// The same as the operand.
    Alias,
  };
  Kind kind = Constant;
  DType dtype = DType::Bool;
  Op op = Op::Constant;
  llvm::SmallVector<ExprId, 3> operands;
  int64_t literal = 0;
  BufferRef buffer;
  Affine affine;
  Dim stride;
  VarList vars;
  /// A Load that must see an input as it was before the run.
  bool readsOriginal = false;

  bool operator==(const Expr &) const = default;
};

/// An effect that happens in each iteration of `loop`, after all of that iteration's loads.
struct Statement {
  enum Kind : uint8_t {
    Store,
    /// Fails the run if the value is false.
    Check,
    /// Computes the value for its floating-point exceptions.
    Evaluate,
  };
  Kind kind = Store;
  VarId loop = kNoVar;
  ExprId value = 0;
  BufferRef buffer;
  Affine address;

  bool writesInput() const { return kind == Store && buffer.kind == BufferRef::Input; }
};

/// What one kernel computes, before its loops are arranged.
struct Nest {
  LoopTree loops;
  /// In no particular order.
  std::vector<Expr> exprs;
  std::vector<Statement> statements;
  /// Whether it has a check, or may raise a floating-point exception that is watched.
  bool mayFail = false;
  /// If set, the nest is this and nothing else.
  std::optional<LibraryCall> libraryCall;
  /// The nodes that it computes or was made for, with repeats. Only reports look at this.
  std::vector<NodeId> nodes;

  ExprId add(Expr expr) {
    exprs.push_back(std::move(expr));
    return static_cast<ExprId>(exprs.size() - 1);
  }
};

} // namespace sot::graph
