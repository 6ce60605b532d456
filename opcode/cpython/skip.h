// Code that the simulator stays out of.
#pragma once

#include "opcode/cpython/python.h"

namespace sot {

/// Marks a code object, for as long as it lives.
void skipCode(PyObject *code);
bool isSkipped(PyCodeObject *code);

/// Whether a module is one of the packages, or lies inside one.
bool isWithin(llvm::StringRef module, llvm::ArrayRef<llvm::StringLiteral> packages);

/// Whether a function belongs to a library that would only break a recording many times over.
bool isOpaqueLibrary(PyObject *function);

/// Whether a break inside a function should leave its whole call to Python.
bool isRecordedWhole(PyObject *function);

/// Whether calling the code only makes a generator or a coroutine.
inline bool makesGenerator(PyCodeObject *code) {
  return (code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR)) != 0;
}

} // namespace sot
