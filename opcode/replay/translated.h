// The callable that `symbolic_translate` returns.
#pragma once

#include "opcode/cpython/frame.h"
#include "opcode/replay/translation.h"

namespace sot {

/// Creates the type that owns a `Translation`, which any number of callables may share.
Object makeCacheType();
/// Creates the type of those callables. Python subclasses it.
Object makeTranslatedType();

/// Of a translated callable or a cache. Null for any other object.
Translation *translationOf(PyObject *object);
/// Gives a translated callable an empty cache that no other shares, with the same options.
Translation &unshareCache(PyObject *translated);

/// Runs a new frame that the hook has received, as one call of a translated callable.
PyObject *runFrame(PyObject *translated, Frame frame) noexcept;
/// As that, for the rest of the loop at whose head a `BackEdgeListener` has been given the frame.
/// Gives what the listener must return.
bool runLoop(PyObject *translated, Frame frame, int head) noexcept;

} // namespace sot
