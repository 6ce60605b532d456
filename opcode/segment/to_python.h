// Shows segments and texts to Python.
#pragma once

#include "opcode/segment/segment.h"

namespace sot {

// The bindings define these three. A result is a copy that outlives the segment, and keeps alive
// only the constants that it shows.

/// A `sot._core.Segment`.
Object snapshotOf(const Segment &segment);
/// One without guards, exits or constant operands, which thus keeps nothing of the user's alive.
Object outlineOf(const Segment &segment);
/// A list of `sot._core.Step`.
Object snapshotOf(llvm::ArrayRef<Step> steps);

/// Bytes that are not UTF-8 are replaced.
inline Object string(llvm::StringRef text) {
  return own(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

} // namespace sot
