// Making objects, reading their attributes, and asking about their classes.
#include "opcode/simulate/rules/rules.h"

#include "opcode/cpython/skip.h"
#include "opcode/record/kinds.h"

namespace sot {

namespace {

using namespace argument_roles;

/// Attribute names are compared by address, so they are constants and interned. Null for a
/// non-string.
Object attributeName(const Call &call, PyObject *value) {
  if (!PyUnicode_CheckExact(value)) return {};
  call.simulator.scalars().specialize(value);
  PyObject *name = Py_NewRef(value);
  PyUnicode_InternInPlace(&name);
  return Object::steal(name);
}

/// For a rule whose second argument is the name of an attribute.
template <Object (*Apply)(const Call &, PyObject *)> Object named(const Call &call) {
  const Object name = attributeName(call, call[1]);
  return name ? Apply(call, name) : call.unknown();
}

Object getAttribute(const Call &call, PyObject *name) {
  if (call.size() == 2) return call.simulator.getAttribute(call[0], name, call.tail);
  Object value = call.simulator.findAttribute(call[0], name);
  return value ? value : share(call[2]);
}

Object hasAttribute(const Call &call, PyObject *name) {
  // Reading a tensor's attribute to no purpose would be a step, or a break.
  if (isTensor(call[0]))
    if (const Object found = call.simulator.special(call[0], name); found && findSpec(found))
      return boolean(true);
  return boolean(call.simulator.findAttribute(call[0], name));
}

Object setAttribute(const Call &call, PyObject *name) {
  call.simulator.setAttribute(call[0], name, call.size() == 3 ? call[2] : nullptr);
  return none();
}

Object getThroughSlot(const Call &call, PyObject *name) {
  Object value =
      call.simulator.getThroughSlot(wrappedSlot(call.callable), call[0], name, call.tail);
  return value ? value : call.native();
}

Object setGeneric(const Call &call, PyObject *name) {
  if (nativeBase(Py_TYPE(call[0]))->tp_setattro != PyObject_GenericSetAttr) return call.unknown();
  call.simulator.setGeneric(call[0], name, call.size() == 3 ? call[2] : nullptr, {});
  return none();
}

Object variables(const Call &call) {
  Object dict = call.simulator.findAttribute(call[0], SOT_NAME("__dict__"));
  return dict ? dict : call.unknown();
}

Object isCallable(const Call &call) {
  call.simulator.special(call[0], SOT_NAME("__call__"));
  return boolean(PyCallable_Check(call[0]) != 0);
}

/// Whether `deepcopy` or a helper of its own asks for an `id`, for a memo that has no guarded
/// address in it. All that matters then is which objects are the same.
bool isForOwnMemo(const Call &call) {
  const Activation *copying = call.control().siteOfCall().activation;
  if (copying->caller && !isRecordedWhole(copying->frame.function()) &&
      copying->caller->frame.globals() == copying->frame.globals())
    copying = copying->caller;
  if (!isRecordedWhole(copying->frame.function())) return false;
  PyObject *memo = copying->frame.slot(1);
  if (memo == Py_None) return true;
  return PyDict_CheckExact(memo) && !call.heap().find(memo) &&
         llvm::all_of(itemsOf(keysOf(memo)),
                      [&](PyObject *key) { return call.heap().virtualIds.contains(key); });
}

Object identity(const Call &call) {
  Object address = call.native();
  Tracked *tracked = call.heap().liveIn(call[0]);
  if (tracked && !isUnique(call[0])) tracked->distinct = true;
  if (tracked && (isUnique(call[0]) || !isForOwnMemo(call)))
    call.heap().guardAddress(call[0]);
  else
    call.heap().virtualIds[address] = call.control().made(address);
  call.heap().noteIdOfValue(call[0]);
  return address;
}

/// A value such as a PyTorch dtype gives its global name, and so is its own copy.
Object reduceValue(const Call &call) {
  if (!call.heap().isConstant(call[0]) || !call.heap().isConstant(call[1])) return call.unknown();
  Object name = call.native();
  return PyUnicode_CheckExact(name.get()) ? name : call.unknown();
}

/// What `copy` asks of a plain instance: its class and its attributes.
Object reduce(const Call &call) {
  if (roleOf(Py_TYPE(call[0])) == TypeRole::Value) return reduceValue(call);
  Simulator &simulator = call.simulator;
  for (PyObject *name :
       {SOT_NAME("__reduce__"), SOT_NAME("__getstate__"), SOT_NAME("__getnewargs__"),
        SOT_NAME("__getnewargs_ex__"), SOT_NAME("__slots__")})
    if (simulator.special(call[0], name) != _PyType_Lookup(&PyBaseObject_Type, name))
      return call.unknown();
  if (nativeBase(Py_TYPE(call[0])) != &PyBaseObject_Type || !hasInstanceDict(Py_TYPE(call[0])) ||
      !call.heap().isConstant(call[1]) || !sameConstant(call[1], integer(4)) ||
      call.heap().ownAttribute(call[0], SOT_NAME("__reduce__")) ||
      call.heap().ownAttribute(call[0], SOT_NAME("__getstate__")) ||
      !call.heap().guardItems(call.heap().attributes(call[0])))
    return call.unknown();
  call.heap().guardIdentity(SOT_IMPORT("copyreg", "__newobj__"));
  Unobserved unobserved;
  return call.native();
}

Object hash(const Call &call) {
  Heap &heap = call.heap();
  if (!heap.guardDeep(call[0], Look::Key) || !(heap.find(call[0]) || heap.isConstant(call[0])))
    return call.unknown();
  heap.guardHash(call[0]);
  return call.native();
}

Object compareByIdentity(const Call &call) {
  Simulator &simulator = call.simulator;
  if (PyDescr_NAME(call.callable) == SOT_NAME("__eq__"))
    return share(simulator.identical(call[0], call[1]) ? Py_True : Py_NotImplemented);
  if (PyDescr_NAME(call.callable) != SOT_NAME("__ne__")) return share(Py_NotImplemented);
  Object equal =
      simulator.callMethod(simulator.special(call[0], SOT_NAME("__eq__")), call[0], {call[1]});
  return equal == Py_NotImplemented ? equal : boolean(!simulator.truth(equal));
}

Object makeSuper(const Call &call) {
  auto [type, self] = call.size() == 0 ? call.simulator.implicitSuper()
                                       : std::pair{share(call[0]), share(call[call.size() - 1])};
  if (call.size() == 1 || !type || !self || !PyType_Check(type.get())) return call.unknown();
  const bool fits =
      call.heap().isSubclass(Py_TYPE(self.get()), asType(type)) ||
      (PyType_Check(self.get()) && call.heap().isSubclass(asType(self), asType(type)));
  return fits ? call.simulator.callNative(call.callable, {{type, self}}) : call.unknown();
}

/// Whether an object is of a C class that cannot pose as another, as a proxy does.
bool showsOwnClass(PyObject *object) {
  PyTypeObject *type = Py_TYPE(object);
  PyObject *name = SOT_NAME("__class__");
  if (isPythonClass(type) || _PyType_Lookup(type, name) != _PyType_Lookup(&PyBaseObject_Type, name))
    return false;
  return type->tp_getattro == PyObject_GenericGetAttr || isUnique(object) || isAtom(object) ||
         PyMethod_Check(object) || type == threadLocalType();
}

template <bool OfInstance> Object isAmong(const Call &call) {
  PyObject *hook = OfInstance ? SOT_NAME("__instancecheck__") : SOT_NAME("__subclasscheck__");
  return boolean(call.simulator.isAmong(call[0], call[1], hook));
}

/// `type.__instancecheck__`, which also believes an object's `__class__`.
Object instanceCheck(const Call &call) {
  if (call.heap().isSubclass(Py_TYPE(call[1]), asType(call[0]))) return boolean(true);
  if (showsOwnClass(call[1])) return boolean(false);
  const Object claimed = call.simulator.findAttribute(call[1], SOT_NAME("__class__"));
  return boolean(claimed && PyType_Check(claimed.get()) &&
                 call.heap().isSubclass(asType(claimed), asType(call[0])));
}

Object subclassCheck(const Call &call) {
  return PyType_Check(call[1]) ? boolean(call.heap().isSubclass(asType(call[1]), asType(call[0])))
                               : call.unknown();
}

/// An abstract base class keeps its answer for a class until some class is registered.
Object abstractCheck(const Call &call) {
  const bool ofInstance = call.callable == SOT_IMPORT("_abc", "_abc_instancecheck");
  if (ofInstance ? call.simulator.getAttribute(call[1], SOT_NAME("__class__")) != typeOf(call[1])
                 : !PyType_Check(call[1]))
    return call.unknown();
  if (call.simulator.recording()) call.simulator.guardAbstractClasses();
  Unobserved unobserved;
  return callObject(SOT_IMPORT("_abc", "_abc_subclasscheck"),
                    {{call[0], ofInstance ? typeOf(call[1]) : call[1]}});
}

Object construct(const Call &call) {
  if (call[0] == asObject(&PyType_Type)) return call.unknown();
  return call.simulator.construct(asType(call[0]), call.arguments.withoutFirst(), call.tail);
}

/// The `__new__` of a C class. Only a tuple's, and some exceptions', look at the arguments.
Object allocate(const Call &call) {
  if (!PyType_Check(call[0]) || !canInstantiate(call.simulator, asType(call[0])))
    return call.unknown();
  const bool isTuple = PyType_IsSubtype(asType(call[0]), &PyTuple_Type);
  return call.control().made(isTuple ? applyRoles(call, {.roles = {Stored, Drained}})
                                     : call.native());
}

Object initialiseVirtual(const Call &call) {
  return call.heap().find(call[0]) ? call.unknown() : call.native();
}

Object initialiseNamespace(const Call &call) {
  for (size_t index = 0; index < call.arguments.keywordCount(); ++index)
    call.heap().setItem(call.heap().attributes(call[0]), itemsOf(call.arguments.names)[index],
                        call[index + 1]);
  return none();
}

Object makePartial(const Call &call) {
  // A partial of a partial copies what is in it.
  if (PyObject_TypeCheck(call[0], asType(call.callable))) return call.unknown();
  return call.control().made(call.native());
}

/// Whether an argument of a `partial` is to be filled in by the call.
bool isPlaceholder(PyObject *object) {
  return std::string_view(Py_TYPE(object)->tp_name) == "functools._PlaceholderType";
}

Object callPartial(const Call &call) {
  Heap &heap = call.heap();
  auto field = [&](PyObject *name) {
    return heap.field(PyDescr_TYPE(call.callable), name, call[0]);
  };
  const Object function = field(SOT_NAME("func")), leading = field(SOT_NAME("args")),
               stored = field(SOT_NAME("keywords"));
  if (!heap.guardItems(leading) || !heap.guardItems(stored) ||
      llvm::any_of(itemsOf(leading), isPlaceholder))
    return call.unknown();
  const size_t positional = call.arguments.positionalCount();
  const Object keywords = own(PyDict_Copy(stored));
  for (size_t index = positional; index < call.size(); ++index)
    storeDictItem(keywords, itemsOf(call.arguments.names)[index - positional], call[index]);
  const Object names = keysOf(keywords);
  ObjectList values(itemsOf(leading));
  llvm::append_range(values, call.arguments.values.slice(1, positional - 1));
  for (PyObject *name : itemsOf(names)) values.push_back(dictItem(keywords, name));
  return call.simulator.call(function, {values, Py_SIZE(names.get()) ? names.get() : nullptr},
                             call.tail);
}

/// `itemgetter` and `attrgetter` never change, and tell what they hold when they are pickled.
Object callGetter(const Call &call) {
  Simulator &simulator = call.simulator;
  if (call.heap().find(call[0])) call.heap().guardIdentity(call[0]);
  const Object parts = callObject(attribute(call[0], SOT_NAME("__reduce__")));
  PyObject *keys = itemsOf(parts)[1];
  if (!call.heap().isConstant(keys)) return call.unknown();
  OwnedList values;
  for (PyObject *key : itemsOf(keys)) {
    if (itemsOf(parts)[0] == SOT_IMPORT("_operator", "itemgetter")) {
      values.add(simulator.operate(Operator::GetItem, {call[1], key}));
      continue;
    }
    Object value = share(call[1]);
    for (const Object path = own(PyUnicode_Split(key, SOT_NAME("."), -1));
         PyObject * name : itemsOf(path))
      value = simulator.getAttribute(value, attributeName(call, name));
    values.add(std::move(value));
  }
  return values.size() == 1 ? share(values[0]) : makeTuple(values);
}

bool isPlainException(PyTypeObject *base) {
  return PyExceptionClass_Check(asObject(base)) &&
         base->tp_new == asType(PyExc_BaseException)->tp_new;
}

} // namespace

bool canInstantiate(Simulator &simulator, PyTypeObject *type) {
  PyTypeObject *base = nativeBase(type);
  // A replay that leaves the object out would leave its finaliser out too.
  return (isRebuildable(base) || isPlainException(base)) &&
         !PyType_HasFeature(type, Py_TPFLAGS_IS_ABSTRACT) &&
         !simulator.heap().classAttribute(type, SOT_NAME("__del__"));
}

void addObjectRules(RuleTable &table) {
  table.add("builtins", "", "getattr", {named<getAttribute>, 2, 3});
  table.add("builtins", "", "hasattr", {named<hasAttribute>, 2, 2});
  table.add("builtins", "", "setattr", {named<setAttribute>, 3, 3});
  table.add("builtins", "", "delattr", {named<setAttribute>, 2, 2});
  table.add("builtins", "", "vars", {variables, 1, 1});
  table.add("builtins", "", "callable", {isCallable, 1, 1});
  table.add("builtins", "", "id", {identity, 1, 1});
  table.add("builtins", "", "hash", {hash, 1, 1});
  table.add("builtins", "", "super", {makeSuper, 0, 2});
  table.add("builtins", "", "len",
            {[](const Call &call) { return call.simulator.length(call[0]); }, 1, 1});
  table.add("builtins", "", "isinstance", {isAmong<true>, 2, 2});
  table.add("builtins", "", "issubclass", {isAmong<false>, 2, 2});
  for (PyTypeObject *type : {&PyBaseObject_Type, &PyType_Type, &PyModule_Type, &PyDict_Type,
                             &PyList_Type, &PyTuple_Type})
    table.add(_PyType_Lookup(type, SOT_NAME("__getattribute__")), {named<getThroughSlot>, 2, 2});
  table.add("builtins", "object", "__reduce_ex__", {reduce, 2, 2});
  table.add("builtins", "object", "__setattr__", {named<setGeneric>, 3, 3});
  table.add("builtins", "object", "__delattr__", {named<setGeneric>, 2, 2});
  table.add("builtins", "object", "__eq__ __ne__ __lt__ __le__ __gt__ __ge__",
            {compareByIdentity, 2, 2});
  table.add(_PyType_Lookup(&PyType_Type, SOT_NAME("__instancecheck__")), {instanceCheck, 2, 2});
  table.add(_PyType_Lookup(&PyType_Type, SOT_NAME("__subclasscheck__")), {subclassCheck, 2, 2});
  table.add("_abc", "", "_abc_instancecheck _abc_subclasscheck", {abstractCheck, 2, 2});

  const Rule allocating{allocate, 1, anyNumber, true},
      initialising{initialiseVirtual, 1, anyNumber, true};
  table.add("builtins", "", "type",
            {[](const Call &call) { return share(typeOf(call[0])); }, 1, 1});
  table.add(_PyType_Lookup(&PyType_Type, SOT_NAME("__call__")), {construct, 1, anyNumber, true});
  for (const char *type : {"object", "tuple", "list", "dict", "set"})
    table.add("builtins", type, "__new__", allocating);
  table.add("types", "SimpleNamespace", "__new__", allocating);
  table.add("types", "SimpleNamespace", "__init__", {initialiseNamespace, 1, 1, true});
  table.add("builtins", "object", "__init__",
            {.roles = {Stored}, .repeatsLast = true, .storesKeywords = true});
  for (const Object all = own(PyDict_Values(importObject("builtins", "__dict__")));
       PyObject * type : itemsOf(all))
    if (PyType_Check(type) && isPlainException(asType(type)) &&
        asType(type)->tp_init != asType(PyExc_SyntaxError)->tp_init &&
        !PyType_IsSubtype(asType(type), asType(PyExc_UnicodeError))) {
      table.add(attribute(type, SOT_NAME("__new__")), allocating);
      table.add(attribute(type, SOT_NAME("__init__")), initialising);
    }
  table.add("types", "", "MethodType", {.roles = {Stored, Stored}});
  table.add("types", "", "GenericAlias", {fold<Look::Key>, 2, 2});
  table.add("functools", "", "partial", {makePartial, 1, anyNumber, true});
  table.add("functools", "partial", "__call__", {callPartial, 1, anyNumber, true});
  for (const char *getter : {"itemgetter", "attrgetter"}) {
    table.add("_operator", "", getter, {fold<>, 1, anyNumber});
    table.add("_operator", getter, "__call__", {callGetter, 2, 2});
  }
}

} // namespace sot
