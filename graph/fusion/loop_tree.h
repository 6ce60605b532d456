#pragma once

#include "graph/module/affine.h"

namespace sot::graph {

/// A position in a tensor, with one entry for each axis.
using Index = llvm::SmallVector<Affine, 3>;

/// The counters of one kernel, as a tree of nested loops.
///
/// Loops with the same parent and extent share a counter. That is what fuses them: equal values in
/// sibling loops become the same expression.
class LoopTree {
public:
  /// The counter of a loop of `extent` directly inside `parent`.
  VarId child(VarId parent, const Dim &extent);
  const Dim &extent(VarId var) const { return vars_[var].extent; }
  size_t size() const { return vars_.size(); }

  /// Turns `var` into two nested loops. Older expressions stay valid, through `resolve`.
  void split(VarId var, const Dim &outerExtent, const Dim &innerExtent);
  /// Rewrites counters that were split.
  Affine resolve(const Affine &affine) const;
  /// The loops that `var` has become, outermost first.
  VarList parts(VarId var) const;

  /// The loops around and including `var`, outermost first.
  VarList path(VarId var) const;
  /// How often the body of `var` runs.
  Dim trips(VarId var) const;
  /// The most deeply nested counter of a resolved index.
  VarId deepest(llvm::ArrayRef<Affine> index) const;

  /// The least and the greatest value, if the coefficients are constants.
  std::optional<std::pair<Dim, Dim>> range(const Affine &affine) const;

  /// Translates an index into a reshaped tensor to one into its source, splitting loops where that
  /// keeps it affine. Gives nothing where it does not.
  std::optional<Index> unreshape(llvm::ArrayRef<Affine> index, llvm::ArrayRef<Dim> shape,
                                 llvm::ArrayRef<Dim> sourceShape);

private:
  struct Var {
    VarId parent;
    Dim extent;
    VarId outer = kNoVar, inner = kNoVar;
  };

  std::optional<std::pair<Affine, Affine>> divide(const Affine &flat, const Dim &divisor);

  std::vector<Var> vars_;
};

} // namespace sot::graph
