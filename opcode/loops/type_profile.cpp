#include "opcode/loops/type_profile.h"

#include "opcode/loops/boxing.h"
#include "opcode/loops/code.h"
#include "opcode/tensors/numpy/api.h"

#include <cmath>
#include <cstring>

namespace sot::loops {

namespace {

template <typename T> T valueAt(PyObject *number, int offset) {
  T value;
  std::memcpy(&value, scalarData(number) + offset, sizeof value);
  return value;
}

template <typename T> bool areFinite(PyArrayObject *array) {
  const Object dense = own(asObject(PyArray_GETCONTIGUOUS(array)));
  const llvm::ArrayRef elements(static_cast<const T *>(PyArray_DATA(asArray(dense))),
                                PyArray_SIZE(array));
  return llvm::all_of(elements, [](T element) { return std::isfinite(element); });
}

bool isInRowOrder(PyArrayObject *array) {
  const int rank = PyArray_NDIM(array);
  for (int axis = 1; axis < rank; ++axis)
    if (std::abs(PyArray_STRIDE(array, axis - 1)) < std::abs(PyArray_STRIDE(array, axis)) &&
        (rank > 2 || std::min(PyArray_DIM(array, 0), PyArray_DIM(array, 1)) > 1))
      return false;
  return true;
}

bool isUnusual(PyObject *value, const Type &type) {
  if (type.is(Kind::Object)) return type.cls == &PyLong_Type || PyFloat_Check(value);
  return type.is(Kind::Number) && llvm::any_of(type.fields, [&](const Field &half) {
           return (half.dtype == DType::F32 &&
                   !std::isfinite(valueAt<float>(value, half.offset))) ||
                  (half.dtype == DType::F64 && !std::isfinite(valueAt<double>(value, half.offset)));
         });
}

bool isNegativeIndex(PyObject *key) {
  return (PyLong_CheckExact(key) || PyArray_IsScalar(key, SignedInteger)) && PyIndex_Check(key) &&
         PyNumber_AsSsize_t(key, nullptr) < 0;
}

int64_t lengthIfShortRange(PyObject *iterator) {
  constexpr int64_t longest = 9;
  const int64_t length =
      Py_IS_TYPE(iterator, &PyRangeIter_Type) ? check(PyObject_LengthHint(iterator, 0)) : 0;
  return length <= longest ? length : 0;
}

} // namespace

void TypeProfile::noteResult(const Instruction &instruction, PyObject *result) {
  constexpr size_t mostResults = 3;
  const Type *type = classify(result);
  // Only arithmetic is fused, and needs to know.
  const bool scans = type->is(Kind::Array) && instruction.op != Op::GetItem &&
                     PyTypeNum_ISFLOAT(type->number) &&
                     PyArray_SIZE(asArray(result)) <= mostElements;
  const bool isOdd = !scans                      ? isUnusual(result, *type)
                     : type->number == NPY_FLOAT ? !areFinite<float>(asArray(result))
                                                 : !areFinite<double>(asArray(result));
  Observed &observed = all[&instruction];
  if (isOdd) mark(observed.isUnusual);
  if (instruction.op == Op::GetIter) {
    const int64_t length = lengthIfShortRange(result);
    if (observed.results.empty())
      observed.fixedLength = length;
    else if (length != observed.fixedLength)
      changes += std::exchange(observed.fixedLength, 0) != 0;
  }
  if (PyUnicode_CheckExact(result) && PyUnicode_KIND(result) != PyUnicode_1BYTE_KIND)
    mark(observed.isIrregular);
  for (const Type *&earlier : observed.results)
    if (const Type *both = join(earlier, type)) {
      changes += std::exchange(earlier, both) != both;
      return;
    }
  if (observed.results.size() > mostResults) return;
  // The last one takes whatever the others do not.
  if (observed.results.size() == mostResults) type = objectType(nullptr);
  // An Object also holds the numbers of its class, so it must be tried after them.
  auto generality = [](const Type *one) { return one->is(Kind::Object) ? 1 + !one->cls : 0; };
  observed.results.insert(
      std::ranges::upper_bound(observed.results, generality(type), {}, generality), type);
  ++changes;
}

void TypeProfile::noteOperands(const Instruction &instruction, Objects operands) {
  PyArrayObject *previous = nullptr;
  for (PyObject *operand : operands) {
    if (!operand || !PyArray_CheckExact(operand) || PyArray_NDIM(asArray(operand)) == 0) continue;
    PyArrayObject *array = asArray(operand);
    Observed &observed = all[&instruction];
    const int rank = PyArray_NDIM(array);
    ++observed.arrays;
    observed.rowElements += PyArray_DIM(array, rank - 1);
    bool isIrregular = PyArray_SIZE(array) > mostElements || !isInRowOrder(array);
    for (int back = 1; previous && back <= std::min(rank, PyArray_NDIM(previous)); ++back)
      isIrregular |=
          PyArray_DIM(array, rank - back) != PyArray_DIM(previous, PyArray_NDIM(previous) - back);
    if (isIrregular) mark(observed.isIrregular);
    previous = array;
  }
}

void TypeProfile::noteKey(const Instruction &instruction, PyObject *key) {
  if (llvm::any_of(PyTuple_CheckExact(key) ? itemsOf(key) : Objects(key), isNegativeIndex))
    mark(all[&instruction].hasNegativeIndex);
}

} // namespace sot::loops
