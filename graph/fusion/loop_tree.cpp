#include "graph/fusion/loop_tree.h"

#include "graph/ir/layout.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {

VarId LoopTree::child(VarId parent, const Dim &extent) {
  if (parent != kNoVar) parent = parts(parent).back();
  for (VarId var = 0; var < vars_.size(); ++var)
    if (vars_[var].parent == parent && vars_[var].extent == extent) return var;
  vars_.push_back({parent, extent});
  return static_cast<VarId>(vars_.size() - 1);
}

void LoopTree::split(VarId var, const Dim &outerExtent, const Dim &innerExtent) {
  const auto outer = static_cast<VarId>(vars_.size()), inner = outer + 1;
  for (Var &other : vars_)
    if (other.parent == var) other.parent = inner;
  vars_[var].outer = outer;
  vars_[var].inner = inner;
  vars_.push_back({vars_[var].parent, outerExtent});
  vars_.push_back({outer, innerExtent});
}

VarList LoopTree::parts(VarId var) const {
  if (vars_[var].outer == kNoVar) return {var};
  VarList list = parts(vars_[var].outer);
  list.append(parts(vars_[var].inner));
  return list;
}

Affine LoopTree::resolve(const Affine &affine) const {
  Affine result{{}, affine.offset};
  for (const Affine::Term &term : affine.terms) {
    Dim coefficient = term.coefficient;
    const VarList list = parts(term.var);
    for (VarId part : llvm::reverse(list)) {
      result.add(part, coefficient);
      if (part != list.front()) coefficient *= extent(part);
    }
  }
  return result;
}

VarList LoopTree::path(VarId var) const {
  VarList list;
  if (var == kNoVar) return list;
  for (var = parts(var).back(); var != kNoVar; var = vars_[var].parent) list.push_back(var);
  std::reverse(list.begin(), list.end());
  return list;
}

Dim LoopTree::trips(VarId var) const {
  Dim count = 1;
  for (VarId loop : path(var)) count *= extent(loop);
  return count;
}

VarId LoopTree::deepest(llvm::ArrayRef<Affine> index) const {
  VarId result = kNoVar;
  size_t depth = 0;
  for (const Affine &position : index)
    for (const Affine::Term &term : position.terms)
      if (const size_t other = path(term.var).size(); other > depth) {
        depth = other;
        result = term.var;
      }
  return result;
}

std::optional<std::pair<Dim, Dim>> LoopTree::range(const Affine &affine) const {
  Dim least = affine.offset, greatest = affine.offset;
  for (const Affine::Term &term : affine.terms) {
    if (!term.coefficient.isConstant()) return std::nullopt;
    (term.coefficient.constant() < 0 ? least : greatest) +=
        term.coefficient * (extent(term.var) - 1);
  }
  return std::pair(least, greatest);
}

/// The quotient and the remainder.
std::optional<std::pair<Affine, Affine>> LoopTree::divide(const Affine &flat, const Dim &divisor) {
  if (divisor == 0) return std::nullopt;
  for (const Affine::Term &term : resolve(flat).terms) {
    if (!term.coefficient.isConstant() || exactQuotient(term.coefficient, divisor)) continue;
    const auto inner = exactQuotient(divisor, std::abs(term.coefficient.constant()));
    const auto outer = inner ? exactQuotient(extent(term.var), *inner) : std::nullopt;
    if (inner && outer && *outer != 1) split(term.var, *outer, *inner);
  }

  Affine quotient{{}, floorDiv(flat.offset, divisor)}, rest{{}, floorMod(flat.offset, divisor)};
  if (const auto whole = exactQuotient(flat.offset + 1, divisor)) {
    // The last element of a row, where reversed tensors start.
    quotient.offset = *whole - 1;
    rest.offset = divisor - 1;
  }
  for (const Affine::Term &term : resolve(flat).terms) {
    if (auto multiple = exactQuotient(term.coefficient, divisor))
      quotient.add(term.var, *multiple);
    else
      rest.add(term.var, term.coefficient);
  }
  const auto bounds = range(rest);
  auto surelyNonNegative = [](const Dim &value) {
    return value.isConstant() && value.constant() >= 0;
  };
  if (!bounds || !surelyNonNegative(bounds->first) ||
      !surelyNonNegative(divisor - 1 - bounds->second))
    return std::nullopt;
  return std::pair(quotient, rest);
}

std::optional<Index> LoopTree::unreshape(llvm::ArrayRef<Affine> index, llvm::ArrayRef<Dim> shape,
                                         llvm::ArrayRef<Dim> sourceShape) {
  Index result(sourceShape.size());
  for (const AxisGroup &group : reshapeGroups(sourceShape, shape)) {
    if (group.from.empty()) continue;
    Affine flat;
    Dim stride = 1;
    for (size_t axis : llvm::reverse(group.to)) {
      flat.add(index[axis], stride);
      stride *= shape[axis];
    }
    for (size_t axis : llvm::reverse(llvm::drop_begin(group.from))) {
      auto division = divide(flat, sourceShape[axis]);
      if (!division) return std::nullopt;
      std::tie(flat, result[axis]) = std::move(*division);
    }
    result[group.from[0]] = std::move(flat);
  }
  return result;
}

} // namespace sot::graph
