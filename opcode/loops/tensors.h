// PyTorch's and Paddle's tensors as the values of a native loop.
#pragma once

#include "opcode/loops/types.h"
#include "opcode/tensors/framework.h"

namespace sot::loops {

/// `Elements` of `sot/_frameworks/elements.py`, which documents the fields.
struct TensorRules {
  const Framework *framework = nullptr;
  PyTypeObject *cls = nullptr;
  PyObject *subscript = nullptr, *bumpVersion = nullptr;
  bool bumpsTuples = false, dividesByReciprocal = false, squaresByProduct = false;
  bool scalesWithBias = false, readsIntsAsFloats = false, testsLoosely = false;
};

/// For the class of a Tensor.
const TensorRules &rulesOf(PyTypeObject *cls);
/// A number that stands for the framework's present modes and for the methods of its tensors. Zero
/// if machine code must not do their work.
int settingsOf(const TensorRules &rules);

/// Null unless it is a plain tensor on the CPU that needs no gradient.
const Type *classifyTensor(PyObject *object);
bool unboxTensor(PyObject *object, const Type &type, int64_t *words);
/// Makes the object of a view or a result. Other threads may run meanwhile.
Object boxTensor(const Type &type, const int64_t *words);
/// A new tensor without axes, whose element is a copy of the one at `value`.
Object makeElement(const Type &type, const void *value);
/// Does as `iter`, without entering Python. It lacks the rows before `first`.
Object iteratorOverRows(PyObject *tensor, int64_t first);
/// Where the first element of a plain tensor lies.
char *dataOf(PyObject *tensor);
void bumpVersion(PyObject *tensor);

/// Visits each Tensor in a value, with the positions of its first field and its first word.
void forEachTensor(const Type &type, llvm::function_ref<void(const Type &, int, int)> visit);

} // namespace sot::loops
