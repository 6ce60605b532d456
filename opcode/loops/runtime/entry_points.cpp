#include "opcode/loops/runtime/entry_points.h"

#include "opcode/loops/runtime/run.h"
#include "opcode/tensors/numpy/api.h"

namespace sot::loops {

int64_t performSite(Run *run, int64_t number) noexcept {
  const Site &site = run->code.sites[number];
  int64_t status = 0;
  try {
    if (site.shortcut && site.shortcut(*run, site))
      run->outcome.gain += site.gainOfShortcut;
    else
      status = performInFull(*run, site);
  } catch (...) {
    return run->raiseAt(site.exitBefore);
  }
  if (status < 0 || (!run->mustLeave && run->effort < fullFuel)) return status;
  const bool hasEnded = site.instruction->op == Op::ForIter && status == std::ssize(site.results);
  const int64_t polled = run->poll(hasEnded ? site.exitAtEnd : site.exitAfter);
  return polled < 0 ? polled : status;
}

int64_t pollRun(Run *run, int64_t exit) noexcept {
  run->spend(fullFuel);
  return run->poll(static_cast<int>(exit));
}

int64_t unboxInto(Run *run, PyObject *object, int64_t tag, int64_t cell) noexcept {
  try {
    return unbox(object, *run->code.types[tag], run->cell(static_cast<int>(cell)).words) ? 0 : -1;
  } catch (const PythonError &) {
    PyErr_Clear();
    return -1;
  }
}

int64_t allocateInto(Run *run, int64_t number, int64_t index) noexcept {
  const Site &site = run->code.sites[number];
  Cell &cell = run->cell(static_cast<int>(index));
  const int64_t *sizes = cell.words + ArraySizes;
  int64_t count = 1;
  for (int axis = 0; axis < site.result->rank; ++axis)
    if (sizes[axis] > mostElements || (count *= sizes[axis]) > mostElements) return -1;
  run->outcome.elements += count;
  try {
    run->makeIn(cell, site, sizes);
    return 0;
  } catch (...) {
    PyErr_Clear();
    return -1;
  }
}

int64_t trapsOfRun(Run *run) noexcept { return run->traps; }

int64_t lengthOf(PyObject *object) noexcept {
  const bool hasLength = isPlainContainerClass(Py_TYPE(object)) && !PyRange_Check(object);
  return hasLength ? PyObject_Length(object) : -1;
}

int64_t truthOf(PyObject *object) noexcept {
  if (PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyBool_Check(object) ||
      object == Py_None)
    return PyObject_IsTrue(object);
  return std::min<int64_t>(lengthOf(object), 1);
}

PyObject *characterAt(PyObject *text, int64_t index) noexcept {
  static std::array<PyObject *, 256> latin1{};
  const Py_UCS4 character = PyUnicode_READ_CHAR(text, index);
  if (character >= latin1.size()) return nullptr;
  PyObject *&known = latin1[character];
  return known ? known : known = PyUnicode_FromOrdinal(static_cast<int>(character));
}

int64_t areEqualTexts(PyObject *first, PyObject *second) noexcept {
  const Py_ssize_t length = PyUnicode_GET_LENGTH(first);
  if (length != PyUnicode_GET_LENGTH(second)) return 0;
  return length == 1 ? PyUnicode_READ_CHAR(first, 0) == PyUnicode_READ_CHAR(second, 0)
                     : PyUnicode_Compare(first, second) == 0;
}

int64_t valueOfInteger(PyObject *object) noexcept {
  int overflows = !PyLong_CheckExact(object);
  const int64_t value = overflows ? 0 : PyLong_AsLongLongAndOverflow(object, &overflows);
  return overflows ? INT64_MIN : value;
}

double applyToDouble(void *loop, void *data, double x) noexcept {
  // NumPy takes another route where operands lie close together, as they never do in its own calls.
  constexpr int apart = 16;
  double values[apart + 1];
  values[0] = x;
  char *operands[] = {reinterpret_cast<char *>(values), reinterpret_cast<char *>(values + apart)};
  constexpr npy_intp count = 1, steps[] = {0, 0};
  reinterpret_cast<PyUFuncGenericFunction>(loop)(operands, &count, steps, data);
  return values[apart];
}

double applyToDoubles(void *loop, void *data, double x, double y) noexcept {
  constexpr int apart = 16;
  double values[apart + 1];
  values[0] = x, values[1] = y;
  char *operands[] = {reinterpret_cast<char *>(values), reinterpret_cast<char *>(values + 1),
                      reinterpret_cast<char *>(values + apart)};
  constexpr npy_intp count = 1, steps[] = {0, 0, 0};
  reinterpret_cast<PyUFuncGenericFunction>(loop)(operands, &count, steps, data);
  return values[apart];
}

} // namespace sot::loops
