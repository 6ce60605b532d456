#pragma once

#include "graph/codegen/emitter.h"

namespace sot::graph {

/// The iterations that one pass of a loop covers.
struct Lanes {
  unsigned width = 1;
  /// In the last pass, which lanes are real. The others repeat lane 0, so that they read only valid
  /// memory and raise no exception that a real lane does not.
  Value *mask = nullptr;

  /// Each lane's distance from the first iteration, as i64.
  Value *offsets(Emitter &emit) const;
};

/// The elements `pointer[lane * stride + extra[lane]]`.
struct Access {
  DType dtype;
  Value *pointer;
  Value *stride;
  Value *extra = nullptr;
};

Value *elementPointer(Emitter &emit, DType dtype, Value *base, Value *offset);
Value *emitLoad(Emitter &emit, const Access &access, const Lanes &lanes);
void emitStore(Emitter &emit, const Access &access, const Lanes &lanes, Value *value);
/// For contiguous elements, which need not exist.
void emitPrefetch(Emitter &emit, const Access &access, const Lanes &lanes);
/// Stores lane i of `values[k]` at `pointer[i * values.size() + k]`.
void emitInterleavedStore(Emitter &emit, DType dtype, Value *pointer,
                          llvm::ArrayRef<Value *> values);

} // namespace sot::graph
