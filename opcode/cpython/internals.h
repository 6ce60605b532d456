// CPython's private headers. Only the files of this folder include them, and they do so first.
#pragma once

#define Py_BUILD_CORE_MODULE
#include <Python.h>
#include <frameobject.h>

#if PY_VERSION_HEX < 0x030B0000 || PY_VERSION_HEX >= 0x03100000 || defined(Py_GIL_DISABLED)
#error "sot supports Python 3.11 to 3.15, with the GIL"
#endif

#include <internal/pycore_code.h>
#include <internal/pycore_frame.h>
#include <opcode.h>

#if PY_MINOR_VERSION <= 12
// C's <stdatomic.h> is not C++20. The builtins that replace it have the same layout.
#undef HAVE_STD_ATOMIC
#endif
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 12
#include <internal/pycore_interp.h>
#include <internal/pycore_intrinsics.h>
#endif
#if PY_MINOR_VERSION >= 13
#include <internal/pycore_ceval.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif
#if PY_MINOR_VERSION >= 15
#include <internal/pycore_lazyimportobject.h>
#endif

#if PY_MINOR_VERSION == 11
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#endif

namespace sot {

inline _PyInterpreterFrame *&currentFrame(PyThreadState *thread) {
#if PY_MINOR_VERSION <= 12
  return thread->cframe->current_frame;
#else
  return thread->current_frame;
#endif
}

#if PY_MINOR_VERSION == 11
/// The trace function of `back_edges.h`.
int traceBackEdges(PyObject *, PyFrameObject *object, int event, PyObject *);
#endif

} // namespace sot
