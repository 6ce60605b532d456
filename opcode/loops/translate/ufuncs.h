// Finds the inner loop that a ufunc would run.
#pragma once

#include "opcode/loops/translate/translator.h"

namespace sot::loops {

struct UfuncLoop {
  void *function = nullptr;
  void *data = nullptr;
  /// The type numbers of the inputs, and of the one output.
  llvm::SmallVector<int, 4> numbers;

  bool operator==(const UfuncLoop &) const = default;
};

std::optional<UfuncLoop> loopFor(PyObject *object, llvm::ArrayRef<int> numbers);
/// For Numbers and Arrays. Nothing if the loop depends on a flavour that is not known.
std::optional<UfuncLoop> findLoop(PyObject *ufunc, llvm::ArrayRef<Value> operands);

/// A ufunc of NumPy itself, which raises no flag for a finite result.
bool isNumPysOwn(PyObject *callable);

} // namespace sot::loops
