// The functions that a loop's machine code calls.
#pragma once

#include "opcode/loops/runtime/full_operation.h"

namespace sot::loops {

/// Gives the position of the result's tag in `Site::results`, or the number of those if an iterator
/// has ended. A negative status is the complement of the exit to take.
int64_t performSite(Run *run, int64_t number) noexcept;
/// For when the fuel has run out. Zero, or such a status.
int64_t pollRun(Run *run, int64_t exit) noexcept;
/// Advances the version of a tensor that is being stored to, unless that is null. Gives zero.
int64_t noteWrite(Run *run, PyObject *tensor) noexcept;

// These change nothing that Python can see, and give -1 where they cannot answer.

/// Writes the words of an object that has the type of `tag` into a cell, and gives zero.
int64_t unboxInto(Run *run, PyObject *object, int64_t tag, int64_t cell) noexcept;
/// Makes the array of a site that only allocates, whose sizes are in cell `index`, and gives zero.
int64_t allocateInto(Run *run, int64_t number, int64_t index) noexcept;
int64_t trapsOfRun(Run *run) noexcept;
int64_t lengthOf(PyObject *object) noexcept;
int64_t truthOf(PyObject *object) noexcept;
/// Of a string, at an index that is in range. Null for one that CPython does not keep for good.
PyObject *characterAt(PyObject *text, int64_t index) noexcept;
int64_t areEqualTexts(PyObject *first, PyObject *second) noexcept;
/// An int's value. The least int64 stands for one that does not fit, and for any other object.
int64_t valueOfInteger(PyObject *object) noexcept;

/// One pass of a ufunc's loop over doubles.
double applyToDouble(void *loop, void *data, double x) noexcept;
double applyToDoubles(void *loop, void *data, double x, double y) noexcept;

/// The product of two vectors, as `@` and as `dot` have it. NaN if they are too long.
double matmulOfDoubles(Run *run, char *left, int64_t leftStep, char *right, int64_t rightStep,
                       int64_t count) noexcept;
double dotOfDoubles(Run *run, char *left, int64_t leftStep, char *right, int64_t rightStep,
                    int64_t count) noexcept;

} // namespace sot::loops
