// The callable that `symbolic_translate` returns.
#pragma once

#include "opcode/cpython/frame.h"
#include "opcode/translation.h"

namespace sot {

/// Creates the type. Python subclasses it, and calls it with the target.
Object makeTranslatedType();

/// Null for any other object.
Translation *translationOf(PyObject *object);

/// For a translated callable that a recording may look through: what it wraps. Otherwise null.
PyObject *inlinableTarget(PyObject *object);

/// Runs a new frame that the hook has received, as one call of a translated callable.
PyObject *runFrame(PyObject *translated, Frame frame) noexcept;

} // namespace sot
