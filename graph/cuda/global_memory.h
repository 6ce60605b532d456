// Loads and stores of neighbouring elements. Their number is a power of two, and the pointer is
// aligned to their size, or to kVectorBytes if that is less.
#pragma once

#include "graph/codegen/emitter.h"

namespace sot::graph::cuda {

Values loadElements(Emitter &emit, DType dtype, Value *pointer, unsigned count);
void storeElements(Emitter &emit, DType dtype, Value *pointer, llvm::ArrayRef<Value *> elements);

} // namespace sot::graph::cuda
