// Tests of class membership, and the `match` statement.
#include "opcode/simulate/simulator.h"

namespace sot {

namespace {

/// The classes that a tuple or union stands for; null for anything else.
Object alternativesOf(PyObject *classes) {
  if (typeOf(classes) == SOT_IMPORT("types", "UnionType"))
    return attribute(classes, SOT_NAME("__args__"));
  return PyTuple_Check(classes) ? share(classes) : Object();
}

bool isShallow(Heap &heap, PyObject *classes, int levels = 4) {
  return !PyTuple_Check(classes) || (levels > 0 && heap.guardItems(classes) &&
                                     llvm::all_of(itemsOf(classes), [&](PyObject *item) {
                                       return isShallow(heap, item, levels - 1);
                                     }));
}

bool hasDuplicates(Objects items) {
  const Object unique = Object::steal(PySet_New(makeTuple(items)));
  PyErr_Clear();
  return !unique || PySet_GET_SIZE(unique.get()) != std::ssize(items);
}

} // namespace

bool Simulator::isAmong(PyObject *subject, PyObject *classes, PyObject *hook) {
  const bool ofInstance = hook == SOT_NAME("__instancecheck__");
  if (ofInstance && typeOf(subject) == classes) return true;
  if (recording()) control.require(isShallow(heap(), classes), "testing against", classes);
  if (!recording())
    return check((ofInstance ? PyObject_IsInstance : PyObject_IsSubclass)(subject, classes)) != 0;
  if (Object alternatives = alternativesOf(classes))
    return llvm::any_of(itemsOf(alternatives),
                        [&](PyObject *type) { return isAmong(subject, type, hook); });
  const Object test = special(classes, hook);
  control.require(test, "testing against", classes);
  return test ? truth(callMethod(test, classes, {subject})) : isAmong(subject, classes, hook);
}

/// The matched attributes, None for no match, or null if the pattern is malformed.
Object Simulator::matchClass(PyObject *subject, PyObject *type, int positional, PyObject *names) {
  if (!PyType_Check(type)) return {};
  const Object order = positional ? findAttribute(type, SOT_NAME("__match_args__")) : makeTuple({});
  const bool matchesSelf = !order && PyType_HasFeature(asType(type), _Py_TPFLAGS_MATCH_SELF);
  if (matchesSelf ? positional > 1
                  : !order || !PyTuple_CheckExact(order.get()) || Py_SIZE(order.get()) < positional)
    return {};
  ObjectList wanted(order ? itemsOf(order).take_front(positional) : Objects());
  llvm::append_range(wanted, itemsOf(names));
  for (PyObject *name : wanted) {
    if (!PyUnicode_CheckExact(name)) return {};
    if (recording()) scalars().specialize(name);
  }
  if (hasDuplicates(wanted)) return {};

  if (!isAmong(subject, type, SOT_NAME("__instancecheck__"))) return none();
  OwnedList values;
  if (matchesSelf) values.add(share(subject));
  for (PyObject *name : wanted) {
    Object value = findAttribute(subject, name);
    if (!value) return none();
    values.add(std::move(value));
  }
  return makeTuple(values);
}

/// As `matchClass`, for the values of a mapping.
Object Simulator::matchKeys(PyObject *subject, PyObject *keys) {
  requireDeep(keys, Look::Key, "matching");
  if (hasDuplicates(itemsOf(keys))) return {};
  const Object missing = callObject(asObject(&PyBaseObject_Type));
  OwnedList values;
  for (PyObject *key : itemsOf(keys)) {
    Object value = call(getAttribute(subject, SOT_NAME("get")), {{key, missing}});
    if (value == missing) return none();
    values.add(std::move(value));
  }
  return makeTuple(values);
}

Flow Simulator::executeMatch(Frame frame, const Instruction &instruction) {
  if (instruction.op == Op::MatchFlag) {
    // Registering a class with an abstract base class sets these flags.
    if (recording()) guardAbstractClasses();
    return replace(frame, 0, boolean(PyType_HasFeature(Py_TYPE(frame.peek(1)), instruction.arg)));
  }
  const bool isClass = instruction.op == Op::MatchClass;
  Object values = isClass ? matchClass(frame.peek(3), frame.peek(2), instruction.arg, frame.peek(1))
                          : matchKeys(frame.peek(2), frame.peek(1));
  return values ? replace(frame, isClass ? 3 : 0, std::move(values)) : control.deoptimize();
}

void Simulator::guardAbstractClasses() {
  PyObject *token = SOT_IMPORT("abc", "get_cache_token");
  if (Object value = recorder().readState(token, {}, callObject(token)))
    scalars().specialize(value);
}

} // namespace sot
