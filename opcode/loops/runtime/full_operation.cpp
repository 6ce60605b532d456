// A site without a shortcut boxes its operands, and does what the instruction does.
#include "opcode/loops/runtime/full_operation.h"

#include "opcode/cpython/activity.h"
#include "opcode/cpython/operators.h"
#include "opcode/loops/runtime/run.h"
#include "opcode/record/kinds.h"
#include "opcode/segment/finalisers.h"
#include "opcode/tensors/access.h"
#include "opcode/tensors/numpy/api.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::loops {

namespace {

bool isPlainAtom(PyObject *object) {
  return PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyUnicode_CheckExact(object) ||
         object == Py_None || PyBool_Check(object) || PyComplex_CheckExact(object) ||
         PyBytes_CheckExact(object) || (PyArray_IsScalar(object, Generic) && lastingClass(object));
}

bool isPlainKey(PyObject *key) {
  return PyTuple_CheckExact(key) ? llvm::all_of(itemsOf(key), isPlainAtom) : isPlainAtom(key);
}

bool isErrorState(PyObject *object) { return typeOf(object) == SOT_IMPORT("numpy", "errstate"); }

/// Whether a library can be given it. Items are not looked at: should they bring code of their own,
/// `Run::expose` copes with that.
bool isPlainOperand(PyObject *object) {
  if (PyArray_CheckExact(object)) return !holdsObjects(object);
  PyTypeObject *cls = Py_TYPE(object);
  return isPlainAtom(object) || isPlainContainerClass(cls) || PySlice_Check(object) ||
         roleOf(cls) == TypeRole::Handle || object == Py_Ellipsis || PyArray_DescrCheck(object) ||
         isErrorState(object) || typeOf(object) == SOT_IMPORT("random", "Random") ||
         isNativeUfunc(object) || (PyType_Check(object) && likenessOf(object) == object);
}

/// Whether advancing it runs no Python code.
bool isPlainIterator(PyTypeObject *cls) {
  return llvm::is_contained({&PyListIter_Type, &PyTupleIter_Type, &PyRangeIter_Type,
                             &PyDictIterKey_Type, &PyDictIterValue_Type, &PyDictIterItem_Type,
                             &PySetIter_Type, &PyBytesIter_Type, &PyByteArrayIter_Type},
                            cls) ||
         iteratesOverText(cls);
}

/// Any other iterator may be a generator, or draw from one.
bool holdsItsItems(PyObject *iterator) {
  return llvm::is_contained(
      {SOT_IMPORT("itertools", "product"), SOT_IMPORT("itertools", "combinations"),
       SOT_IMPORT("itertools", "permutations"), SOT_IMPORT("itertools", "count")},
      typeOf(iterator));
}

/// As in `np.mgrid[:2, :3]`. Given a string, `np.r_` and `np.c_` would look at the frame.
bool buildsArray(PyObject *container, PyObject *key) {
  return !PyUnicode_Check(key) &&
         llvm::is_contained({SOT_IMPORT("numpy", "mgrid"), SOT_IMPORT("numpy", "ogrid"),
                             SOT_IMPORT("numpy", "r_"), SOT_IMPORT("numpy", "c_")},
                            container);
}

/// Roughly the work of going through it.
int64_t sizeOf(PyObject *object) {
  if (PyArray_CheckExact(object)) return PyArray_SIZE(asArray(object));
  return isPlainContainerClass(Py_TYPE(object)) && !PyRange_Check(object) ? PyObject_Length(object)
                                                                          : 0;
}

bool isDict(PyObject *object) {
  return PyDict_CheckExact(object) || typeOf(object) == SOT_IMPORT("collections", "defaultdict");
}

class FullOperation {
public:
  FullOperation(Run &run, const Site &site) : run(run), site(site) {}

  int64_t perform() {
    run.collectIfDue(site.endCell);
    if (run.code.tensorClass) run.makeTensors(site);
    {
      const CollectorPaused paused;
      for (int cell = site.firstCell; cell < site.endCell; ++cell)
        if (Object value = run.box(cell)) operands.add(std::move(value));
      state = performQuietly();
    }
    if (state == Exposed) state = performExposed();
    if (state == Refused) return Run::leaveBy(site.exitBefore);
    if (state == Exhausted) return std::ssize(site.results);
    return site.results.empty() ? 0 : store();
  }

private:
  enum State : uint8_t { Done, Refused, Exposed, Exhausted };

  State give(Object value) {
    result = std::move(value);
    return Done;
  }

  /// Its death is put off, so that must not show. Cells may still refer to it.
  bool canReplace(PyObject *old) {
    if (!old) return true;
    if (!isPlainAtom(old) && mayBeNoticed(old)) return false;
    if (run.code.borrows) run.hold(share(old));
    return true;
  }

  /// A dict may be the namespace of a variable or an attribute that machine code keeps.
  bool mayBeInput(PyObject *key) const {
    return PyUnicode_CheckExact(key) && check(PySet_Contains(run.code.names, key));
  }

  /// Does what can run no Python code, and gives the GIL to nobody.
  State performQuietly() {
    const Instruction &instruction = *site.instruction;
    switch (instruction.op) {
    case Op::BuildList:
    case Op::BuildMap:
      run.noteContainer();
      return give(instruction.op == Op::BuildList ? makeList(operands) : own(PyDict_New()));
    case Op::ListAppend:
    case Op::ListExtend: return extendList();
    case Op::GetItem: return getItem();
    case Op::SetItem: return setItem();
    case Op::StoreAttr: return storeAttribute();
    case Op::LoadAttr:
      if (frameworkOf(operands[0]) == numPy()) return Exposed;
      result =
          PyModule_Check(operands[0]) ? Object() : plainAttribute(operands[0], instruction.object);
      return result ? Done : Refused;
    case Op::GetIter:
      if (Py_TYPE(operands[0])->tp_iter == PyObject_SelfIter) return give(share(operands[0]));
      if (typeOf(operands[0]) == SOT_IMPORT("numpy", "ndindex")) return give(share(operands[0]));
      return isPlainContainerClass(Py_TYPE(operands[0])) ? give(own(PyObject_GetIter(operands[0])))
                                                         : Refused;
    case Op::ForIter: return isPlainIterator(Py_TYPE(iterator())) ? advance() : Exposed;
    case Op::Call: return append();
    default: return Exposed;
    }
  }

  PyObject *iterator() const { return objectAt(run.cell(site.endCell - iteratorSlots).words[0]); }

  State advance() {
    result = Object::steal(PyIter_Next(iterator()));
    return result ? Done : PyErr_Occurred() ? throw PythonError{} : Exhausted;
  }

  State extendList() {
    const Object list = run.box(site.operands.front().cell);
    if (site.instruction->op == Op::ListAppend)
      return check(PyList_Append(list, operands[0])), Done;
    if (!PyTuple_CheckExact(operands[0]) && !PyList_CheckExact(operands[0])) return Refused;
    return check(PyList_SetSlice(list, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, operands[0])), Done;
  }

  State append() {
    if (operands[0] != SOT_IMPORT("builtins", "list.append")) return Exposed;
    if (operands.size() != 3 || site.instruction->object || !PyList_Check(operands[1]))
      return Refused;
    check(PyList_Append(operands[1], operands[2]));
    return give(none());
  }

  State getItem() {
    PyObject *container = operands[0], *key = operands[1];
    if (!isDict(container) || !isPlainKey(key) || mayBeInput(key)) return Exposed;
    result = share(dictItem(container, key));
    return result ? Done : PyDict_CheckExact(container) ? Refused : Exposed;
  }

  State setItem() {
    PyObject *value = operands[0], *container = operands[1], *key = operands[2];
    if (PyArray_CheckExact(container) || PyByteArray_CheckExact(container)) return Exposed;
    if (isDict(container) && isPlainKey(key)) {
      if (mayBeInput(key) || !canReplace(dictItem(container, key))) return Refused;
      return check(PyDict_SetItem(container, key, value)), Done;
    }
    if (!PyList_CheckExact(container) ||
        !(PyLong_CheckExact(key) || PyArray_IsScalar(key, Integer)) || !PyIndex_Check(key))
      return Refused;
    const Objects items = itemsOf(container);
    Py_ssize_t index = PyNumber_AsSsize_t(key, nullptr);
    if (index < 0) index += std::ssize(items);
    if (index < 0 || index >= std::ssize(items) || !canReplace(items[index])) return Refused;
    return PyList_SetItem(container, index, Py_NewRef(value)), Done;
  }

  State storeAttribute() {
    PyObject *value = operands[0], *owner = operands[1], *name = site.instruction->object;
    PyObject *found = _PyType_Lookup(Py_TYPE(owner), name);
    if (Py_TYPE(owner)->tp_setattro != PyObject_GenericSetAttr ||
        Py_TYPE(owner)->tp_getattro != PyObject_GenericGetAttr || PyModule_Check(owner) ||
        (found && Py_TYPE(found)->tp_descr_get && !Py_IS_TYPE(found, &PyMemberDescr_Type)) ||
        (found && Py_TYPE(found)->tp_descr_set && !Py_IS_TYPE(found, &PyMemberDescr_Type)) ||
        !canReplace(plainAttribute(owner, name)))
      return Refused;
    return check(PyObject_GenericSetAttr(owner, name, value)), Done;
  }

  bool areOperandsPlain() const {
    const bool calls = site.instruction->op == Op::Call;
    // A method that is written in C takes any instance of its class.
    size_t skipped = !calls ? 0 : Py_IS_TYPE(operands[0], &PyMethodDescr_Type) ? 2 : 1;
    size_t position = 0;
    for (int cell = site.firstCell; cell < site.endCell; ++cell) {
      const Type &type = *run.code.types[run.cell(cell).tag];
      if (type.is(Kind::Unbound) || position++ < skipped) continue;
      if ((type.is(Kind::Object) || type.is(Kind::Known)) &&
          !isPlainOperand(operands[position - 1]))
        return false;
    }
    return true;
  }

  bool isSafe(const Instruction &instruction) const {
    // CPython appends in place where a variable has the only reference. This would copy.
    constexpr int64_t longText = 1 << 10;
    if (instruction.op == Op::Binary && PyUnicode_CheckExact(operands[0]) &&
        sizeOf(operands[0]) > longText && (&instruction)[1].op == Op::StoreLocal)
      return false;
    // These could replace an input in a dict.
    if (instruction.op == Op::Binary && PyDict_Check(operands[0])) return false;
    if (instruction.op == Op::Call && operands.size() > 2 && PyDict_Check(operands[1]) &&
        mayBeInput(operands[2]))
      return false;
    // The only callable that machine code does not know.
    if (instruction.op == Op::Call &&
        run.code.types[run.cell(calleeCell()).tag]->is(Kind::Object) &&
        !(PyMethod_Check(operands[0]) && isErrorState(PyMethod_GET_SELF(operands[0]))))
      return false;
    return areOperandsPlain() ||
           (instruction.op == Op::GetItem && buildsArray(operands[0], operands[1]));
  }

  int calleeCell() const {
    return site.firstCell + run.code.types[run.cell(site.firstCell).tag]->is(Kind::Unbound);
  }

  State performExposed() {
    const Instruction &instruction = *site.instruction;
    if (!isSafe(instruction)) return Refused;
    State ending = Done;
    const bool iterates = instruction.op == Op::ForIter;
    run.expose(
        site.exitBefore, [&] { ending = iterates ? advance() : give(evaluate(instruction)); },
        iterates && !holdsItsItems(iterator()));
    run.mustLeave |= signalsPending() || (site.mayDrop && mayBeNoticed(result));
    constexpr int64_t effortOfCall = 256, costOfExposing = 6;
    run.effort += effortOfCall;
    run.outcome.gain -= costOfExposing;
    if (instruction.op != Op::GetItem && instruction.op != Op::SetItem)
      for (PyObject *operand : Objects(operands)) run.effort += sizeOf(operand);
    if (result && PyArray_CheckExact(result) && !PyArray_BASE(asArray(result))) {
      run.effort += sizeOf(result);
      run.outcome.elements += sizeOf(result);
    }
    return ending;
  }

  Object evaluate(const Instruction &instruction) const {
    switch (instruction.op) {
    case Op::Call:
      return callObject(operands[0], {Objects(operands).drop_front(), instruction.object});
    case Op::GetItem: return own(PyObject_GetItem(operands[0], operands[1]));
    case Op::SetItem: return check(PyObject_SetItem(operands[1], operands[2], operands[0])), none();
    case Op::LoadAttr: return attribute(operands[0], instruction.object);
    case Op::BeforeWith: {
      Object leave = attribute(operands[0], SOT_NAME("__exit__"));
      own(PyObject_CallMethodNoArgs(operands[0], SOT_NAME("__enter__")));
      // It gives None, which goes above.
      run.cell(site.firstCell + 1).tag = noneTag;
      return leave;
    }
    case Op::Contains:
      return boolean((check(PySequence_Contains(operands[1], operands[0])) != 0) !=
                     instruction.flag);
    default: return callObject(infoOf(static_cast<Operator>(instruction.arg)).function, {operands});
    }
  }

  int64_t store() {
    Cell &cell = run.cell(site.firstCell);
    const auto *tag = llvm::find_if(
        site.results, [&](int one) { return unbox(result, *run.code.types[one], cell.words); });
    if (tag == site.results.end()) {
      run.profile.noteResult(*site.instruction, result);
      cell.words[0] = wordOf(result.get());
      run.mustLeave = true;
    }
    cell.tag = tag == site.results.end() ? anyObjectTag : *tag;
    if (!run.code.types[cell.tag]->is(Kind::Number) && result != Py_None)
      run.hold(std::move(result));
    return tag == site.results.end() ? 0 : tag - site.results.begin();
  }

  Run &run;
  const Site &site;
  OwnedList operands;
  Object result;
  State state = Done;
};

} // namespace

int64_t performInFull(Run &run, const Site &site) {
  // Boxing and the checks cost more than CPython's instruction, for which fuel is counted too.
  constexpr int64_t costOfSite = 8, costOfOperand = 3;
  run.outcome.gain -= costOfSite + costOfOperand * (site.endCell - site.firstCell);
  return FullOperation(run, site).perform();
}

bool isPlainContainerClass(PyTypeObject *cls) {
  return llvm::is_contained({&PyList_Type, &PyTuple_Type, &PyDict_Type, &PySet_Type,
                             &PyFrozenSet_Type, &PyUnicode_Type, &PyBytes_Type, &PyByteArray_Type,
                             &PyRange_Type, &PyDictKeys_Type, &PyDictValues_Type,
                             &PyDictItems_Type},
                            cls) ||
         asObject(cls) == SOT_IMPORT("collections", "deque") ||
         asObject(cls) == SOT_IMPORT("collections", "defaultdict");
}

} // namespace sot::loops
