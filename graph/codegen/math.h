#pragma once

#include "graph/codegen/emitter.h"

namespace sot::graph {

/// Pow, or an operation with the trait Libm. The result is exact if the true one is representable,
/// and otherwise within 4 units in the last place, or 6 for Erfc. It does not depend on the other
/// lanes.
Value *emitFunction(Emitter &emit, Op op, Value *a, Value *b);

/// Exact.
Value *emitFmod(Emitter &emit, Value *a, Value *b);

/// The address of a function that kernels call by this name, or null.
void *findMathFunction(const std::string &name);

} // namespace sot::graph
