#include "opcode/tensors/modes.h"

#include <llvm/ADT/STLExtras.h>

namespace sot {

namespace {

/// Most getters take no argument, and half of their time would go into the general protocol.
Object callGetter(PyObject *function, Objects arguments) {
  const bool isPlain = arguments.empty() && PyCFunction_CheckExact(function) &&
                       PyCFunction_GET_FLAGS(function) == METH_NOARGS;
  return Object::steal(
      isPlain ? PyCFunction_GET_FUNCTION(function)(PyCFunction_GET_SELF(function), nullptr)
              : tryCall(function, {arguments}));
}

PyObject *findReason(PyObject *checks, PyObject *) {
  for (PyObject *check : itemsOf(checks)) {
    const Objects parts = itemsOf(check);
    const Object answer = callGetter(parts[1], parts.drop_front(2));
    if (answer == Py_False) continue;
    const int isTrue = answer ? PyObject_IsTrue(answer) : -1;
    if (isTrue != 0) return isTrue < 0 ? nullptr : Py_NewRef(parts[0]);
  }
  Py_RETURN_NONE;
}

/// Tells whether a set has changed, without looking at its members. A removed member leaves a dummy
/// entry, and a new one takes an unused entry or a dummy.
class SetStamp {
public:
  SetStamp() = default;
  explicit SetStamp(const PySetObject &set) : counts(countsOf(set)) {
    for (Py_ssize_t index = 0; index <= set.mask; ++index)
      if (isDummy(set, index)) dummies.push_back(index);
  }

  bool matches(const PySetObject &set) const {
    return counts == countsOf(set) &&
           llvm::all_of(dummies, [&](Py_ssize_t index) { return isDummy(set, index); });
  }

private:
  using Counts = std::tuple<const setentry *, Py_ssize_t, Py_ssize_t, Py_ssize_t>;
  static Counts countsOf(const PySetObject &set) {
    return {set.table, set.mask, set.used, set.fill};
  }
  static bool isDummy(const PySetObject &set, Py_ssize_t index) {
    return set.table[index].hash == -1;
  }

  Counts counts;
  std::vector<Py_ssize_t> dummies;
};

struct Search {
  Object set, predicate;
  SetStamp stamp;
  bool found = false;
};

Search *searchOf(PyObject *capsule) {
  return static_cast<Search *>(PyCapsule_GetPointer(capsule, nullptr));
}

PyObject *findMember(PyObject *capsule, PyObject *) {
  Search &search = *searchOf(capsule);
  const auto &set = *reinterpret_cast<PySetObject *>(search.set.get());
  if (search.stamp.matches(set)) return boolean(search.found).release();
  return catchForPython([&] {
    SetStamp stamp(set);
    const Object members = keysOf(search.set);
    search.found = llvm::any_of(itemsOf(members), [&](PyObject *member) {
      return check(PyObject_IsTrue(callObject(search.predicate, {member}))) != 0;
    });
    search.stamp = std::move(stamp);
    return boolean(search.found).release();
  });
}

[[noreturn]] void reject(const char *message) {
  PyErr_SetString(PyExc_TypeError, message);
  throw PythonError{};
}

} // namespace

Object firstReason(PyObject *checks) {
  auto isCheck = [](PyObject *check) { return PyTuple_Check(check) && Py_SIZE(check) >= 2; };
  if (!PyList_Check(checks) || !llvm::all_of(itemsOf(checks), isCheck))
    reject("expected a list of (reason, function, *arguments)");
  static PyMethodDef definition{"special_mode", findReason, METH_NOARGS, nullptr};
  return own(PyCFunction_New(&definition, checks));
}

Object anyMember(PyObject *set, PyObject *predicate) {
  if (!PyAnySet_Check(set)) reject("expected a set");
  auto search = std::make_unique<Search>(share(set), share(predicate));
  const Object capsule =
      own(PyCapsule_New(search.get(), nullptr, [](PyObject *self) { delete searchOf(self); }));
  std::ignore = search.release();
  static PyMethodDef definition{"any_member", findMember, METH_NOARGS, nullptr};
  return own(PyCFunction_New(&definition, capsule));
}

} // namespace sot
