#include "graph/module/affine.h"

#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/STLExtras.h>

namespace sot::graph {

Dim Affine::coefficient(VarId var) const {
  for (const Term &term : terms)
    if (term.var == var) return term.coefficient;
  return 0;
}

void Affine::add(VarId var, const Dim &coefficient) {
  auto *term = llvm::find_if(terms, [&](const Term &other) { return other.var >= var; });
  if (term == terms.end() || term->var != var) term = terms.insert(term, {var, 0});
  term->coefficient += coefficient;
  if (term->coefficient == 0) terms.erase(term);
}

void Affine::add(const Affine &other, const Dim &factor) {
  offset += other.offset * factor;
  for (const Term &term : other.terms) add(term.var, term.coefficient * factor);
}

Affine Affine::address(llvm::ArrayRef<Affine> index, llvm::ArrayRef<Dim> strides,
                       const Dim &offset) {
  Affine sum{{}, offset};
  for (auto [position, stride] : llvm::zip(index, strides)) sum.add(position, stride);
  return sum;
}

size_t Affine::hash() const {
  llvm::hash_code code = offset.hash();
  for (const Term &term : terms) code = hash_combine(code, term.var, term.coefficient.hash());
  return code;
}

} // namespace sot::graph
