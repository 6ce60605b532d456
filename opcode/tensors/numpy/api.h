// NumPy's C API, with one table for all translation units.
#pragma once

#include "opcode/cpython/python.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL sotArrayApi
#define PY_UFUNC_UNIQUE_SYMBOL sotUfuncApi
#ifndef SOT_DEFINES_NUMPY_TABLES
#define NO_IMPORT
#endif
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>
#include <numpy/ufuncobject.h>

namespace sot {

/// Until this has been called, `PyArray_API` is null.
void importNumPy();

/// The flag of the results of `broadcast_arrays`, which warn when they are written.
constexpr unsigned warnsOnWrite = 1U << 31;

inline PyArrayObject *asArray(PyObject *array) { return reinterpret_cast<PyArrayObject *>(array); }

/// A NumPy scalar holds its value right after the object header.
inline char *scalarData(PyObject *scalar) {
  return reinterpret_cast<char *>(scalar) + sizeof(PyObject);
}

inline bool isAnnotated(PyArray_Descr *element) {
  return PyDataType_METADATA(element) || PyDataType_HASFIELDS(element);
}

} // namespace sot
