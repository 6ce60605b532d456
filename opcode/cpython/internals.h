// CPython's private headers. Only the files of this folder include them, and they do so first.
#pragma once

#define Py_BUILD_CORE_MODULE
#include <Python.h>

#if PY_VERSION_HEX < 0x030B0000 || PY_VERSION_HEX >= 0x030C0000
#error "sot supports Python 3.11"
#endif

#include <internal/pycore_code.h>
#include <internal/pycore_frame.h>
#include <opcode.h>
