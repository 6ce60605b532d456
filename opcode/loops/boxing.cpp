#include "opcode/loops/boxing.h"

#include "opcode/loops/tensors.h"
#include "opcode/tensors/framework.h"
#include "opcode/tensors/numpy/api.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <cstring>

namespace sot::loops {

namespace {

constexpr int mostItems = 8, deepestTuple = 3;

std::optional<int64_t> smallInteger(PyObject *object) {
  if (!PyLong_CheckExact(object)) return std::nullopt;
  int overflows = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflows);
  return overflows ? std::nullopt : std::optional(value);
}

/// NaN stays an object, since programs ask `x is np.nan`, and containers find it by its identity.
bool isNan(PyObject *object) {
  return PyFloat_Check(object) && std::isnan(PyFloat_AS_DOUBLE(object));
}

bool isPlainArray(PyObject *object) {
  if (!PyArray_CheckExact(object)) return false;
  PyArrayObject *array = asArray(object);
  return PyArray_NDIM(array) >= 1 && PyArray_NDIM(array) <= mostAxes &&
         isSupported(PyArray_TYPE(array)) && PyArray_ISBEHAVED_RO(array) &&
         !(PyArray_FLAGS(array) & warnsOnWrite) && !isAnnotated(PyArray_DESCR(array));
}

/// A new array without elements has strides of zero, which mean nothing.
bool hasDenseRows(PyArrayObject *array) {
  const npy_intp stride = PyArray_STRIDE(array, PyArray_NDIM(array) - 1);
  return stride == PyArray_ITEMSIZE(array) || (stride == 0 && PyArray_SIZE(array) == 0);
}

/// False if counting could overflow.
bool readRange(PyObject *range, int64_t *words) {
  constexpr int64_t largest = int64_t{1} << 61;
  for (PyObject *name : {SOT_NAME("start"), SOT_NAME("stop"), SOT_NAME("step")}) {
    const std::optional<int64_t> value = smallInteger(attribute(range, name));
    if (!value || *value < -largest || *value > largest) return false;
    *words++ = *value;
  }
  return true;
}

int unitOf(int64_t step) { return step == 1 || step == -1 ? static_cast<int>(step) : 0; }

ObjectList partsOf(PyObject *object) {
  if (PyTuple_CheckExact(object)) return ObjectList(itemsOf(object));
  auto *slice = reinterpret_cast<PySliceObject *>(object);
  return {slice->start, slice->stop, slice->step};
}

const Type *classifyNumber(PyObject *object) {
  if (isNan(object)) return nullptr;
  if (PyFloat_CheckExact(object)) return numberType(NPY_DOUBLE, Flavor::Python);
  if (smallInteger(object)) return numberType(NPY_INT64, Flavor::Python);
  if (PyBool_Check(object)) return numberType(NPY_BOOL, Flavor::Python);
  if (PyComplex_CheckExact(object)) return numberType(NPY_CDOUBLE, Flavor::Python);
  if (PyArray_IsScalar(object, Generic))
    for (int number = NPY_CDOUBLE; number >= 0; --number)
      if (isSupported(number) && Py_IS_TYPE(object, scalarClass(number)))
        return numberType(number, Flavor::NumPy);
  return nullptr;
}

const Type *classifyAt(PyObject *object, int depth) {
  if (!object) return intern({});
  if (object == Py_None) return intern({Kind::None});
  if (const Type *number = classifyNumber(object)) return number;
  if (PyArrayObject *array = asArray(object); isPlainArray(object))
    return arrayType(PyArray_TYPE(array), PyArray_NDIM(array), PyArray_ISWRITEABLE(array),
                     hasDenseRows(array));
  if (const Type *tensor = classifyTensor(object)) return tensor;
  if (int64_t words[3]; PyRange_Check(object) && readRange(object, words))
    return intern({.kind = Kind::Range, .step = unitOf(words[2])});
  if (depth < deepestTuple &&
      (PySlice_Check(object) || (PyTuple_CheckExact(object) && Py_SIZE(object) <= mostItems))) {
    Type whole{PySlice_Check(object) ? Kind::Slice : Kind::Tuple};
    for (PyObject *part : partsOf(object)) whole.parts.push_back(classifyAt(part, depth + 1));
    if (const Type *type = intern(std::move(whole)); type->words <= Cell::capacity) return type;
  }
  return objectType(lastingClass(object));
}

/// An iterator's state, as its `__reduce__` gives it.
struct IteratorState {
  /// `references` is how many it has if it is not shared.
  IteratorState(PyObject *iterator, Py_ssize_t references) {
    PyTypeObject *cls = Py_TYPE(iterator);
    Kind found = Kind::Cursor;
    if (cls == &PyRangeIter_Type)
      found = Kind::Counter;
    else if (cls == &PyEnum_Type)
      found = Kind::Enumerate;
    else if (cls == &PyZip_Type)
      found = Kind::Zip;
    else if (cls == &PyListRevIter_Type || cls == &PyReversed_Type)
      step = -1;
    else if (cls != &PyListIter_Type && cls != &PyTupleIter_Type && cls != &PySeqIter_Type &&
             !iteratesOverText(cls))
      return;
    if (Py_REFCNT(iterator) != references) return;
    recipe = own(PyObject_CallMethodNoArgs(iterator, SOT_NAME("__reduce__")));
    const Objects items = itemsOf(recipe);
    parts = itemsOf(items[1]);
    // A third item is a position, or says that a `zip` is strict. A finished iterator has none.
    if ((items.size() == 3) != (found == Kind::Counter || found == Kind::Cursor)) return;
    if (found == Kind::Counter) {
      if (!readRange(std::exchange(parts, {})[0], words)) return;
      words[0] += smallInteger(items[2]).value_or(0) * words[2];
      step = unitOf(words[2]);
    } else if (found != Kind::Zip) {
      const auto position = smallInteger(found == Kind::Cursor ? items[2] : parts[1]);
      if (!position || *position > INT64_MAX / 4 || *position < INT64_MIN / 4) return;
      words[0] = *position;
      parts = parts.take_front();
    }
    kind = found;
  }

  /// The recipe of a `zip` shares its tuple of iterators.
  Py_ssize_t referencesOfParts() const { return kind == Kind::Zip ? 1 : 2; }

  Kind kind = Kind::Object;
  int step = 1;
  int64_t words[3] = {};
  Objects parts;
  Object recipe;
};

const Type *classifyUnshared(PyObject *iterator, Py_ssize_t references) {
  const IteratorState state(iterator, references);
  if (state.kind == Kind::Object) return nullptr;
  Type whole{.kind = state.kind, .step = state.kind <= Kind::Cursor ? state.step : 0};
  for (PyObject *part : state.parts) {
    const Type *type = nullptr;
    if (state.kind != Kind::Cursor)
      type = classifyUnshared(part, state.referencesOfParts());
    else if (PyList_CheckExact(part) || PyTuple_CheckExact(part) || PyUnicode_CheckExact(part))
      type = objectType(Py_TYPE(part));
    else if (isPlainArray(part))
      type = classify(part);
    else if (state.step > 0)
      type = classifyTensor(part);
    if (!type || (type->is(Kind::Tensor) && type->rank == 0)) return nullptr;
    whole.parts.push_back(type);
  }
  const Type *type = intern(std::move(whole));
  return type->words <= Cell::capacity ? type : nullptr;
}

bool unboxNumber(PyObject *object, const Type &type, int64_t *words) {
  if (type.number == NPY_DOUBLE && isNan(object)) return false;
  const bool isNumPy = Py_IS_TYPE(object, scalarClass(type.number));
  if (type.flavor == Flavor::Either) words[1] = isNumPy;
  if (isNumPy) {
    words[0] = 0;
    std::memcpy(words, scalarData(object), bytesOf(type.number));
    return type.mayBeNumPy();
  }
  if (!type.mayBePython()) return false;
  if (type.number == NPY_INT64) {
    const std::optional<int64_t> value = smallInteger(object);
    words[0] = value.value_or(0);
    return value.has_value();
  }
  if (type.number == NPY_BOOL) return words[0] = object == Py_True, PyBool_Check(object);
  if (!(type.number == NPY_DOUBLE ? PyFloat_CheckExact(object) : PyComplex_CheckExact(object)))
    return false;
  std::memcpy(words, scalarData(object), bytesOf(type.number));
  return true;
}

bool unboxArray(PyObject *object, const Type &type, int64_t *words) {
  PyArrayObject *array = asArray(object);
  if (!isPlainArray(object) || PyArray_TYPE(array) != type.number ||
      PyArray_NDIM(array) != type.rank || (type.isWritable && !PyArray_ISWRITEABLE(array)) ||
      (type.isDense && !hasDenseRows(array)))
    return false;
  words[ArrayObject] = wordOf(object);
  words[ArraySerial] = 0;
  words[ArrayData] = wordOf(PyArray_DATA(array));
  std::copy_n(PyArray_DIMS(array), type.rank, words + ArraySizes);
  std::copy_n(PyArray_STRIDES(array), type.rank, words + ArraySizes + type.rank);
  return true;
}

bool unboxUnshared(PyObject *object, const Type &type, int64_t *words, Py_ssize_t references);

bool unboxParts(Objects parts, const Type &type, int64_t *words, Py_ssize_t references = 0) {
  if (parts.size() != type.parts.size()) return false;
  words += type.ownWords;
  for (auto [part, partType] : llvm::zip(parts, type.parts))
    if (!unboxUnshared(part, *partType, std::exchange(words, words + partType->words), references))
      return false;
  return true;
}

bool unboxUnshared(PyObject *object, const Type &type, int64_t *words, Py_ssize_t references) {
  if (!object) return type.is(Kind::Unbound);
  switch (type.kind) {
  case Kind::Unbound:
  case Kind::Known: return false;
  case Kind::None: return object == Py_None;
  case Kind::Number: return unboxNumber(object, type, words);
  case Kind::Array: return unboxArray(object, type, words);
  case Kind::Tensor: return unboxTensor(object, type, words);
  case Kind::Object: return words[0] = wordOf(object), !type.cls || Py_IS_TYPE(object, type.cls);
  case Kind::Tuple:
    words[0] = wordOf(object);
    return PyTuple_CheckExact(object) && unboxParts(itemsOf(object), type, words);
  case Kind::Slice: return PySlice_Check(object) && unboxParts(partsOf(object), type, words);
  case Kind::Range:
    return PyRange_Check(object) && readRange(object, words) &&
           (!type.step || type.step == words[2]);
  default: break;
  }
  const IteratorState state(object, references);
  if (state.kind != type.kind || (type.step && type.step != state.step)) return false;
  std::copy_n(state.words, type.ownWords, words);
  return unboxParts(state.parts, type, words, state.referencesOfParts());
}

Object boxNumber(const Type &type, const int64_t *words) {
  const auto byte = [&](int word) { return *reinterpret_cast<const char *>(words + word) != 0; };
  const auto real = [&](int word) { return std::bit_cast<double>(words[word]); };
  if (type.flavor == Flavor::Either ? byte(1) : type.flavor == Flavor::NumPy) {
    if (type.number == NPY_BOOL) return share(PyArrayScalar_FromLong(byte(0)));
    PyTypeObject *cls = scalarClass(type.number);
    Object scalar = own(cls->tp_alloc(cls, 0));
    std::memcpy(scalarData(scalar), words, bytesOf(type.number));
    return scalar;
  }
  switch (type.number) {
  case NPY_BOOL: return boolean(byte(0));
  case NPY_INT64: return integer(words[0]);
  case NPY_DOUBLE: return own(PyFloat_FromDouble(real(0)));
  default: return own(PyComplex_FromDoubles(real(0), real(1)));
  }
}

} // namespace

PyObject *descriptorOf(int number) {
  static PyObject *known[NPY_NTYPES_LEGACY] = {};
  return known[number] ? known[number] : known[number] = asObject(PyArray_DescrFromType(number));
}

PyTypeObject *scalarClass(int number) {
  return reinterpret_cast<PyArray_Descr *>(descriptorOf(number))->typeobj;
}

bool isLasting(PyTypeObject *cls) {
  if (!PyType_HasFeature(cls, Py_TPFLAGS_HEAPTYPE) || roleOf(cls) != TypeRole::None) return true;
  // From 3.12 the standard library's extensions make their classes on the heap.
  const llvm::StringRef module = llvm::StringRef(cls->tp_name).split('.').first;
  return (PyType_HasFeature(cls, Py_TPFLAGS_IMMUTABLETYPE) &&
          (module == "collections" || module == "itertools")) ||
         asObject(cls) == SOT_IMPORT("numpy", "errstate") ||
         asObject(cls) == SOT_IMPORT("numpy", "ndindex");
}

PyTypeObject *lastingClass(PyObject *object) {
  return isLasting(Py_TYPE(object)) ? Py_TYPE(object) : nullptr;
}

bool iteratesOverText(PyTypeObject *cls) {
  // CPython does not export the class that it has for ASCII.
  static PyTypeObject *const ofAscii = Py_TYPE(own(PyObject_GetIter(SOT_NAME("a"))).get());
  return cls == &PyUnicodeIter_Type || cls == ofAscii;
}

const Type *classify(PyObject *object) { return classifyAt(object, 0); }

const Type *classifyIterator(PyObject *iterator) {
  const Type *type = iterator ? classifyUnshared(iterator, 1) : nullptr;
  return type ? type : classify(iterator);
}

bool unbox(PyObject *object, const Type &type, int64_t *words) {
  return unboxUnshared(object, type, words, 1);
}

Object Boxer::boxArray(const Type &type, const int64_t *words) {
  PyObject *base = objectAt(words[ArrayObject]);
  const int64_t serial = words[ArraySerial];
  if (serial == 0) return share(base);
  if (const auto found = views.find(serial); found != views.end()) return found->second;
  if (type.is(Kind::Tensor)) return views[serial] = boxTensor(type, words);
  Object view = own(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr *>(Py_NewRef(descriptorOf(type.number))),
      type.rank, words + ArraySizes, words + ArraySizes + type.rank, objectAt(words[ArrayData]),
      PyArray_FLAGS(asArray(base)) & NPY_ARRAY_WRITEABLE, nullptr));
  check(PyArray_SetBaseObject(asArray(view), Py_NewRef(base)));
  if (serial != unsharedView) views[serial] = view;
  return view;
}

Object Boxer::box(const Type &type, const int64_t *words) {
  switch (type.kind) {
  case Kind::Unbound: return {};
  case Kind::None: return none();
  case Kind::Known: return inputs[type.input];
  case Kind::Number: return boxNumber(type, words);
  case Kind::Array:
  case Kind::Tensor: return boxArray(type, words);
  case Kind::Object:
  case Kind::Tuple:
    if (words[0]) return share(objectAt(words[0]));
    break;
  case Kind::Range:
  case Kind::Counter: {
    Object range = callObject(asObject(&PyRange_Type),
                              {{integer(words[0]), integer(words[1]), integer(words[2])}});
    return type.is(Kind::Range) ? range : own(PyObject_GetIter(range));
  }
  default: break;
  }
  OwnedList parts;
  for (const int64_t *next = words + type.ownWords; const Type *part : type.parts)
    parts.add(box(*part, std::exchange(next, next + part->words)));
  switch (type.kind) {
  case Kind::Tuple: return makeTuple(parts);
  case Kind::Slice: return own(PySlice_New(parts[0], parts[1], parts[2]));
  case Kind::Enumerate: return callObject(asObject(&PyEnum_Type), {{parts[0], integer(words[0])}});
  case Kind::Zip: return callObject(asObject(&PyZip_Type), {parts});
  default: break;
  }
  Object cursor = type.parts[0]->is(Kind::Tensor) ? iteratorOverRows(parts[0], words[0])
                  : type.step > 0                 ? own(PyObject_GetIter(parts[0]))
                                                  : callObject(asObject(&PyReversed_Type), {parts});
  // A reversed list that has shrunk below its position is at its end.
  const bool hasEnded = type.step < 0 && words[0] >= PyObject_Length(parts[0]);
  own(PyObject_CallMethodOneArg(cursor, SOT_NAME("__setstate__"),
                                integer(hasEnded ? -1 : words[0])));
  return cursor;
}

} // namespace sot::loops
