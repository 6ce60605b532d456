#pragma once

#include "graph/fusion/loop_tree.h"
#include "graph/module/module.h"
#include "graph/ops/library_op.h"

namespace sot::graph {

using ExprId = uint32_t;

/// One element's worth of computation, as a function of loop counters.
struct Expr {
  /// Load, Scalar, Constant, Index, Apply or Reduce. A Scalar is named by `buffer`, and a Reduce
  /// runs over `vars`.
  Operation::Kind kind = Operation::Constant;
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
  /// It is the same as its operand, and no other field counts.
  bool isAlias = false;

  bool operator==(const Expr &) const = default;
};

/// An effect that happens in each iteration of `loop`, after all of that iteration's loads.
struct Statement {
  /// Store, Check or Keep.
  Operation::Kind kind = Operation::Store;
  VarId loop = kNoVar;
  ExprId value = 0;
  BufferRef buffer;
  Affine address;

  bool writesInput() const { return kind == Operation::Store && buffer.kind == BufferRef::Input; }
};

/// A function, and what the entry passes for each of its parameters.
struct Callee {
  Function function;
  std::vector<MemRef> arguments;

  ValueId addParameter(MemRef argument, DType dtype) {
    const bool isScalar =
        arguments.emplace_back(std::move(argument)).buffer.kind == BufferRef::Scalar;
    return function.parameters.emplace_back(
        function.add({isScalar ? Operation::ScalarParameter : Operation::BufferParameter, dtype}));
  }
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
  /// Elementwise work on that call's result, which is its first argument and gives all their shape.
  std::optional<Callee> epilogue;
  /// The nodes that it computes or was made for, with repeats. Only reports look at this.
  std::vector<NodeId> nodes;

  ExprId add(Expr expr) {
    exprs.push_back(std::move(expr));
    return static_cast<ExprId>(exprs.size() - 1);
  }
};

/// Collapses loops that walk memory as one, merges equal expressions, and computes each in the
/// outermost loop that can. An expensive value that two loops over a row need goes into a Local.
Callee arrange(const Nest &nest, const Graph &graph);

} // namespace sot::graph
