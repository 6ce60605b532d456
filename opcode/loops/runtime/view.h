// The elements of a site's operand, and walks over several of them.
#pragma once

#include "opcode/loops/runtime/run.h"
#include "opcode/tensors/numpy/api.h"

namespace sot::loops {

/// A number is a view without axes.
struct View {
  View(Run &run, const Site::Operand &operand)
      : number(operand.type->number), rank(operand.type->rank) {
    int64_t *words = run.cell(operand.cell).words;
    data = rank ? reinterpret_cast<char *>(words[ArrayData]) : reinterpret_cast<char *>(words);
    for (int axis = 0; axis < rank; ++axis) {
      sizes[axis] = words[ArraySizes + axis];
      strides[axis] = words[ArraySizes + rank + axis];
    }
  }
  /// In C's order.
  View(char *data, int number, int rank, const int64_t *shape)
      : data(data), number(number), rank(rank) {
    for (int64_t axis = rank, bytes = bytesOf(number); axis-- > 0; bytes *= shape[axis]) {
      sizes[axis] = shape[axis];
      strides[axis] = bytes;
    }
  }

  int64_t count() const {
    int64_t product = 1;
    for (int axis = 0; axis < rank; ++axis) product *= sizes[axis];
    return product;
  }
  bool isContiguous() const;
  /// Whether NumPy would give a result that is computed from it C's order.
  bool isInRowOrder() const;
  /// Whether each element has a place of its own, in C's order or in the reverse.
  bool isPlainTarget() const;
  /// Whether the two may share memory.
  bool meets(const View &other) const;
  bool operator==(const View &other) const;

  char *data;
  int number, rank;
  int64_t sizes[mostAxes], strides[mostAxes];
};

using InnerLoop = PyUFuncGenericFunction;

/// Whether the view's sizes broadcast to those of `whole`.
bool fitsInto(const View &view, const View &whole);
/// Calls a ufunc's loop for all elements of the last view, to which the others broadcast.
void forEachRow(llvm::ArrayRef<const View *> views, InnerLoop loop, void *data);
void copyElements(const View &from, const View &to);
/// A copy in one of the run's buffers, in C's order. The cast must be a safe one.
View copyToBuffer(Run &run, int buffer, const View &view, int number);

/// Whether the work since the last look has been free of the errors that NumPy would report.
bool hasRaisedNothing(const Run &run);

} // namespace sot::loops
