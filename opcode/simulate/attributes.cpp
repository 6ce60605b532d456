// Python's attribute protocol, with every look-up going through the recorder.
#include "opcode/simulate/simulator.h"

#include "opcode/record/kinds.h"

namespace sot {

namespace {

template <typename Function> void *address(Function function) {
  return reinterpret_cast<void *>(function);
}

/// Whether the C getters of a type only read, and give the same object each time or a constant.
bool hasPureGetters(PyTypeObject *owner) {
  static PyTypeObject *const owners[] = {
      &PyBaseObject_Type,  &PyType_Type,         &PyFunction_Type,    &PyMethod_Type,
      &PyCode_Type,        &PyCFunction_Type,    &PyLong_Type,        &PyProperty_Type,
      &PyClassMethod_Type, &PyStaticMethod_Type, &PyMethodDescr_Type, &PyWrapperDescr_Type,
      &PyFloat_Type,       &Py_GenericAliasType};
  return llvm::is_contained(owners, owner);
}

/// The `OpSpec` of an attribute needs a callable, and the same one each time.
PyObject *getterOf(PyObject *descriptor) {
  static auto *getters = new llvm::DenseMap<PyObject *, Object>;
  Object &getter = (*getters)[descriptor];
  if (!getter) getter = attribute(descriptor, SOT_NAME("__get__"));
  return getter;
}

bool isProperty(PyObject *object) {
  return PyObject_TypeCheck(object, &PyProperty_Type) &&
         Py_TYPE(object)->tp_descr_get == PyProperty_Type.tp_descr_get;
}

Object accessorOf(Heap &heap, PyObject *property, PyObject *name) {
  if (!isUnique(property)) return heap.field(&PyProperty_Type, name, property);
  Object function = attribute(property, name);
  heap.guardIdentity(function);
  return function;
}

/// Whether the special method that a class shows is what its slot does. A C class may have filled
/// the slot later, or use the older one that takes a `char *`, for which there is no method.
bool standsFor(PyObject *method, PyTypeObject *type, void *slot) {
  if (isPythonClass(type) && slot) return true;
  void *wrapped = wrappedSlot(method);
  return slot && (wrapped ? wrapped == slot : !PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE));
}

bool isNativeAttribute(PyObject *descriptor) {
  return Py_IS_TYPE(descriptor, &PyMemberDescr_Type) || Py_IS_TYPE(descriptor, &PyGetSetDescr_Type);
}

bool isNamed(PyObject *descriptor, PyObject *name) { return PyDescr_NAME(descriptor) == name; }

bool givesInstanceDict(PyObject *descriptor, PyObject *object) {
  if (!isNamed(descriptor, SOT_NAME("__dict__")) || !hasInstanceDict(Py_TYPE(object))) return false;
  if (Py_IS_TYPE(descriptor, &PyMemberDescr_Type)) return true;
  if (!isPythonClass(PyDescr_TYPE(descriptor)))
    return reinterpret_cast<PyGetSetDescrObject *>(descriptor)->d_getset->get ==
           PyObject_GenericGetDict;
  // That of a Python class defers to a C base that has one.
  PyObject *inherited = _PyType_Lookup(nativeBase(Py_TYPE(object)), SOT_NAME("__dict__"));
  return !inherited || (isNativeAttribute(inherited) && givesInstanceDict(inherited, object));
}

/// Whether it is `real` or `imag` of a NumPy array, whose setters only write elements.
bool isPartOfArray(PyObject *descriptor, PyObject *object) {
  const Framework *framework = frameworkOf(object);
  return framework && !framework->exchangeTable && !isScalarType(Py_TYPE(object)) &&
         (isNamed(descriptor, SOT_NAME("real")) || isNamed(descriptor, SOT_NAME("imag")));
}

Object bindForReal(PyObject *descriptor, PyObject *object, PyTypeObject *type) {
  descrgetfunc get = Py_TYPE(descriptor)->tp_descr_get;
  return get ? own(get(descriptor, object, asObject(type))) : share(descriptor);
}

} // namespace

Object Simulator::special(PyObject *object, PyObject *name) {
  return recording() ? heap().classAttribute(Py_TYPE(object), name)
                     : share(_PyType_Lookup(Py_TYPE(object), name));
}

Object Simulator::pythonMethod(PyObject *object, PyObject *name) {
  Object method = special(object, name);
  return method && PyFunction_Check(method.get()) ? method : Object();
}

bool Simulator::isDataDescriptor(PyObject *attribute) {
  if (!isPythonClass(Py_TYPE(attribute))) return Py_TYPE(attribute)->tp_descr_set != nullptr;
  return special(attribute, SOT_NAME("__set__")) || special(attribute, SOT_NAME("__delete__"));
}

Object Simulator::readNativeAttribute(PyObject *descriptor, PyObject *object) {
  PyTypeObject *owner = PyDescr_TYPE(descriptor);
  if (const OpSpec *spec = findSpec(descriptor))
    return callOp(*spec, getterOf(descriptor), {object});
  if (owner == &PyBaseObject_Type && isNamed(descriptor, SOT_NAME("__class__")))
    return share(typeOf(object));
  if (owner == &PyType_Type && isNamed(descriptor, SOT_NAME("__dict__"))) {
    const Object dict = classDict(asType(object));
    heap().guardDictIdentity(dict);
    return control.made(own(PyDictProxy_New(dict)));
  }
  if (givesInstanceDict(descriptor, object) && (!isTensor(object) || heap().find(object)))
    return heap().attributes(object);

  if (owner == &PyComplex_Type && scalars().find(object))
    return fold(SOT_IMPORT("builtins", "getattr"), {{object, PyDescr_NAME(descriptor)}});
  scalars().specialize(object);
  if (roleOf(Py_TYPE(object)) == TypeRole::Value && (isAtom(object) || isUnique(object))) {
    Object value = bindForReal(descriptor, object, Py_TYPE(object));
    if (isScalarType(Py_TYPE(value.get())))
      heap().guardIdentity(value);
    else
      control.require(heap().isConstant(value), "reading", descriptor);
    return value;
  }
  const bool ofVirtualException = PyExceptionInstance_Check(object) && !heap().find(object) &&
                                  !isNamed(descriptor, SOT_NAME("__context__"));
  const bool pure = !isTensor(object) && (Py_IS_TYPE(descriptor, &PyMemberDescr_Type) ||
                                          hasPureGetters(owner) || ofVirtualException);
  if (!pure)
    control.breakHere({isTensor(object) ? Category::TensorData : Category::UnknownObject,
                       "reading " + describeObject(descriptor)});
  else if (Object value = heap().descriptor(descriptor, object))
    return value;
  return bindForReal(descriptor, object, Py_TYPE(object));
}

Object Simulator::bind(PyObject *attribute, PyObject *object, PyTypeObject *type, Tail tail) {
  if (!recording()) return bindForReal(attribute, object, type);
  PyTypeObject *kind = Py_TYPE(attribute);
  if (isPythonClass(kind) && !isProperty(attribute)) {
    const Object get = special(attribute, SOT_NAME("__get__"));
    if (!get) return share(attribute);
    return call(get, {{attribute, object ? object : Py_None, asObject(type)}}, tail);
  }
  if (!kind->tp_descr_get || PyMethod_Check(attribute)) return share(attribute);

  if (isProperty(attribute)) {
    const Object get = object ? accessorOf(heap(), attribute, SOT_NAME("fget")) : none();
    if (get != Py_None) return call(get, {object}, tail);
  } else if (isNativeAttribute(attribute)) {
    if (object) return readNativeAttribute(attribute, object);
  } else if (kind == &PyClassMethod_Type || kind == &PyStaticMethod_Type ||
             kind == &PyInstanceMethod_Type) {
    // The callables inside these never change.
    heap().guardIdentity(attribute);
    const Object wrapped = sot::attribute(attribute, SOT_NAME("__func__"));
    heap().guardIdentity(wrapped);
    control.require(kind != &PyClassMethod_Type || !isDataDescriptor(wrapped), "binding",
                    attribute);
  } else if (asObject(kind) == SOT_IMPORT("collections", "_tuplegetter")) {
    if (object) requireItems(object, "reading a field of");
  } else {
    control.require(
        PyType_HasFeature(kind, Py_TPFLAGS_METHOD_DESCRIPTOR) || kind == &PyClassMethodDescr_Type ||
            asObject(kind) == SOT_IMPORT("functools", "_lru_cache_wrapper") || findSpec(attribute),
        "binding", attribute);
  }
  return bindForReal(attribute, object, type);
}

Object Simulator::getGeneric(PyObject *object, PyObject *name, Tail tail, bool asClass) {
  const Object inherited = special(object, name);
  if (!inherited || !Py_TYPE(inherited.get())->tp_descr_get || !isDataDescriptor(inherited))
    if (Object value = asClass ? heap().classAttribute(asType(object), name)
                               : heap().ownAttribute(object, name))
      return asClass ? bind(value, nullptr, asType(object), tail) : value;
  return inherited ? bind(inherited, object, Py_TYPE(object), tail) : Object();
}

Object Simulator::getFromSuper(PyObject *super, PyObject *name, Tail tail) {
  auto field = [&](PyObject *member) { return heap().field(&PySuper_Type, member, super); };
  const Object after = field(SOT_NAME("__thisclass__")), self = field(SOT_NAME("__self__")),
               type = field(SOT_NAME("__self_class__"));
  if (PyType_Check(type.get()) && name != SOT_NAME("__class__")) {
    heap().isSubclass(asType(type), &PyBaseObject_Type);
    const Object order = share(asType(type)->tp_mro);
    for (PyObject *base :
         itemsOf(order).drop_until([&](PyObject *entry) { return entry == after; })) {
      if (base == after) continue;
      const Object dict = classDict(asType(base));
      heap().guardDictIdentity(dict);
      if (Object value = heap().item(dict, name))
        return bind(value, self == type ? nullptr : self.get(), asType(type), tail);
    }
  }
  return getGeneric(super, name, tail);
}

Object Simulator::getThroughSlot(void *slot, PyObject *object, PyObject *name, Tail tail) {
  if (slot == address(PyObject_GenericGetAttr)) return getGeneric(object, name, tail);
  if (slot == address(PyType_Type.tp_getattro)) return getGeneric(object, name, tail, true);
  if (slot == address(PySuper_Type.tp_getattro)) return getFromSuper(object, name, tail);
  if (slot == address(threadLocalType()->tp_getattro))
    return name == SOT_NAME("__dict__") ? heap().attributes(object)
                                        : getGeneric(object, name, tail);
  if (slot == address(PyMethod_Type.tp_getattro))
    return special(object, name) ? getGeneric(object, name, tail)
                                 : getAttribute(PyMethod_GET_FUNCTION(object), name, tail);
  if (slot == address(PyModule_Type.tp_getattro)) {
    if (Object value = getGeneric(object, name, {})) {
      if (!isLazyImport(value)) return value;
      control.breakHere({Category::UnknownCall, "importing " + text(name)});
      return own(PyModule_Type.tp_getattro(object, name));
    }
    const Object fallback = heap().ownAttribute(object, SOT_NAME("__getattr__"));
    return fallback ? call(fallback, {name}, tail) : Object();
  }
  // Annotations such as `int | None` and `list[int]` never change.
  if (typeOf(object) == SOT_IMPORT("types", "UnionType")
          ? name != SOT_NAME("__module__")
          : Py_IS_TYPE(object, &Py_GenericAliasType) &&
                (name == SOT_NAME("__origin__") || name == SOT_NAME("__args__") ||
                 name == SOT_NAME("__class__")))
    return getGeneric(object, name, tail);
  // The metaclass of pybind11 differs from `type` only for instance methods.
  if (PyType_Check(object) && llvm::StringRef(Py_TYPE(object)->tp_name) == "pybind11_type") {
    const Object value = heap().classAttribute(asType(object), name);
    return value && PyInstanceMethod_Check(value.get()) ? value
                                                        : getGeneric(object, name, tail, true);
  }
  control.require(false, "reading an attribute of", object);
  return own(reinterpret_cast<getattrofunc>(slot)(object, name));
}

Object Simulator::getAttribute(PyObject *object, PyObject *name, Tail tail) {
  if (!recording()) return own(PyObject_GetAttr(object, name));
  try {
    // With nothing to find, the real look-up only makes the error.
    Object value = lookUp(object, name, tail);
    return value ? value : own(PyObject_GetAttr(object, name));
  } catch (const PythonError &) {
    // CPython notes what was looked for, to suggest similar names.
    Object error = takeException();
    auto *details = reinterpret_cast<PyAttributeErrorObject *>(error.get());
    if (PyErr_GivenExceptionMatches(error, PyExc_AttributeError) && !details->name &&
        !details->obj) {
      details->name = Py_NewRef(name);
      details->obj = Py_NewRef(object);
    }
    restoreException(std::move(error));
    throw;
  }
}

Object Simulator::lookUp(PyObject *object, PyObject *name, Tail tail) {
  const Object getter = special(object, SOT_NAME("__getattribute__"));
  PyTypeObject *type = Py_TYPE(object);
  if (!standsFor(getter, type, address(type->tp_getattro))) {
    control.require(false, "reading an attribute of", object);
    return own(PyObject_GetAttr(object, name));
  }
  const Object fallback = isPythonClass(type) ? special(object, SOT_NAME("__getattr__")) : Object();
  const Tail direct = fallback ? Tail{} : tail;
  try {
    void *slot = wrappedSlot(getter);
    if (Object value = slot ? getThroughSlot(slot, object, name, direct)
                            : callMethod(getter, object, {name}, direct))
      return value;
  } catch (const PythonError &) {
    if (!fallback || !PyErr_ExceptionMatches(PyExc_AttributeError)) throw;
    PyErr_Clear();
  }
  return fallback ? callMethod(fallback, object, {name}, tail) : Object();
}

Object Simulator::findAttribute(PyObject *object, PyObject *name) {
  try {
    return recording() ? lookUp(object, name, {}) : own(PyObject_GetAttr(object, name));
  } catch (const PythonError &) {
    if (!PyErr_ExceptionMatches(PyExc_AttributeError)) throw;
    PyErr_Clear();
    return {};
  }
}

void Simulator::writeNativeAttribute(PyObject *descriptor, PyObject *object, PyObject *value) {
  if (Py_IS_TYPE(descriptor, &PyMemberDescr_Type) && isPythonClass(PyDescr_TYPE(descriptor))) {
    if (!value) heap().descriptor(descriptor, object);
    return heap().setMember(descriptor, object, value);
  }
  if (value && isPartOfArray(descriptor, object))
    return void(callOp({frameworkOf(object), CallKind::Tensor, makeTuple({integer(0)})},
                       SOT_IMPORT("builtins", "setattr"),
                       {{object, PyDescr_NAME(descriptor), value}}));
  const bool isVirtual =
      !heap().liveIn(object) && (PyFunction_Check(object) || PyExceptionInstance_Check(object));
  if (!isVirtual || isNamed(descriptor, SOT_NAME("__class__")))
    control.breakHere({Category::UnknownObject, "setting " + describeObject(descriptor)});
  check(Py_TYPE(descriptor)->tp_descr_set(descriptor, object, value));
}

void Simulator::setGeneric(PyObject *object, PyObject *name, PyObject *value, Tail tail) {
  const Object inherited = special(object, name);
  const ObjectList arguments = value ? ObjectList{object, value} : ObjectList{object};
  if (inherited && isDataDescriptor(inherited)) {
    if (isNativeAttribute(inherited)) return writeNativeAttribute(inherited, object, value);
    if (Object set = pythonMethod(inherited, value ? SOT_NAME("__set__") : SOT_NAME("__delete__")))
      return void(callMethod(set, inherited, {arguments}, tail));
    const Object function =
        isProperty(inherited) &&
                Py_TYPE(inherited.get())->tp_descr_set == PyProperty_Type.tp_descr_set
            ? accessorOf(heap(), inherited, value ? SOT_NAME("fset") : SOT_NAME("fdel"))
            : none();
    if (function != Py_None) return void(call(function, {arguments}, tail));
  } else if (!isTensor(object) && !PyType_Check(object) && hasInstanceDict(Py_TYPE(object))) {
    const Object dict = heap().attributes(object);
    if (value) return heap().setItem(dict, name, value);
    if (heap().item(dict, name) && heap().guardItems(dict)) {
      heap().markChanged(dict);
      return storeDictItem(dict, name, nullptr);
    }
  }
  control.breakHere(
      {Category::UnknownObject, "setting ." + text(name) + " of " + describeObject(object)});
  check(PyObject_GenericSetAttr(object, name, value));
}

void Simulator::setAttribute(PyObject *object, PyObject *name, PyObject *value, Tail tail) {
  if (recording()) {
    const Object setter =
        special(object, value ? SOT_NAME("__setattr__") : SOT_NAME("__delattr__"));
    const bool isKnown = standsFor(setter, Py_TYPE(object), address(Py_TYPE(object)->tp_setattro));
    if (isKnown && wrappedSlot(setter) == address(PyObject_GenericSetAttr))
      return setGeneric(object, name, value, tail);
    if (isKnown && !wrappedSlot(setter))
      return void(
          callMethod(setter, object, {value ? ObjectList{name, value} : ObjectList{name}}, tail));
    control.breakHere(
        {Category::UnknownObject, "setting ." + text(name) + " of " + describeObject(object)});
  }
  check(PyObject_SetAttr(object, name, value));
}

} // namespace sot
