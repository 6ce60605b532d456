#pragma once

#include "graph/ir/dim.h"

namespace sot::graph {

/// A loop counter that runs from 0 to its extent.
using VarId = uint32_t;
/// Stands for the code outside all loops.
inline constexpr VarId kNoVar = UINT32_MAX;
using VarList = llvm::SmallVector<VarId, 4>;

/// A weighted sum of loop counters. Every index and address in a kernel has this form, so that no
/// kernel divides or branches to find an element.
struct Affine {
  struct Term {
    VarId var;
    Dim coefficient;
    bool operator==(const Term &) const = default;
  };
  /// Sorted by counter, without zero coefficients.
  llvm::SmallVector<Term, 2> terms;
  Dim offset;

  static Affine of(VarId var) { return {{{var, 1}}, 0}; }
  Dim coefficient(VarId var) const;
  void add(VarId var, const Dim &coefficient);
  void add(const Affine &other, const Dim &factor);
  /// The dot product of `index` and `strides`, plus `offset`.
  static Affine address(llvm::ArrayRef<Affine> index, llvm::ArrayRef<Dim> strides,
                        const Dim &offset);
  size_t hash() const;
  bool operator==(const Affine &) const = default;
};

/// Loops up to this long are written out, so that the loop around them can be vectorised.
inline constexpr int64_t kMaxUnrolledExtent = 4;

/// Whether a vector of elements at this stride would be gathered one by one.
inline bool isScattered(const Dim &stride) {
  return !stride.isConstant() || stride.constant() < -1 || stride.constant() > kMaxUnrolledExtent;
}

} // namespace sot::graph
