#include "opcode/loops/tensors.h"

#include "opcode/cpython/hook.h"
#include "opcode/cpython/objects.h"
#include "opcode/cpython/operators.h"
#include "opcode/loops/boxing.h"
#include "opcode/tensors/access.h"
#include "opcode/tensors/numpy/api.h"

#include <dlpack/dlpack.h>
#include <llvm/ADT/STLExtras.h>

#include <cstring>
#include <deque>
#include <map>

namespace sot::loops {

namespace {

struct TensorSettings {
  std::vector<Object> modes;
  unsigned classVersion = 0;
  int number = 0;
};

struct KnownFramework {
  TensorRules rules;
  std::deque<TensorSettings> latestSettings;
  std::map<int, TensorMaker> makers; ///< By type number.
};

KnownFramework &knownFramework(const Framework &framework) {
  static auto *const all = new std::map<const Framework *, KnownFramework>;
  if (const auto found = all->find(&framework); found != all->end()) return found->second;
  const Unobserved unobserved;
  // It lives for good, and keeps its fields alive.
  PyObject *facts = callObject(SOT_IMPORT("sot._frameworks.elements", "describe"),
                               {{own(PyUnicode_FromString(framework.name.c_str()))}})
                        .release();
  auto field = [&](const char *name) { return own(PyObject_GetAttrString(facts, name)).get(); };
  auto flag = [&](const char *name) { return field(name) == Py_True; };
  const TensorRules rules{.framework = &framework,
                          .cls = asType(field("tensor_type")),
                          .subscript = field("subscript"),
                          .bumpVersion = field("bump_version"),
                          .bumpsTuples = flag("bumps_tuples"),
                          .dividesByReciprocal = flag("divides_by_reciprocal"),
                          .squaresByProduct = flag("squares_by_product"),
                          .scalesWithBias = flag("scales_with_bias"),
                          .readsIntsAsFloats = flag("reads_ints_as_floats"),
                          .testsLoosely = flag("tests_loosely")};
  return all->try_emplace(&framework, KnownFramework{rules}).first->second;
}

llvm::SmallDenseMap<PyTypeObject *, KnownFramework *> &frameworksByClass() {
  static auto *const all = new llvm::SmallDenseMap<PyTypeObject *, KnownFramework *>;
  return *all;
}

/// Whether the user has replaced none of the methods that machine code stands in for.
bool hasOwnMethods(const TensorRules &rules) {
  ObjectList names{SOT_NAME("__bool__"),  SOT_NAME("__float__"),       SOT_NAME("__index__"),
                   SOT_NAME("__int__"),   SOT_NAME("__iter__"),        SOT_NAME("__len__"),
                   SOT_NAME("__floor__"), SOT_NAME("__ceil__"),        SOT_NAME("dim"),
                   SOT_NAME("item"),      SOT_NAME("__nonzero__"),     SOT_NAME("ndim"),
                   SOT_NAME("shape"),     SOT_NAME("__getattribute__")};
  for (int op = 0; op < operatorCount; ++op) {
    const OperatorInfo &info = infoOf(static_cast<Operator>(op));
    names.append({info.method, info.reflected});
  }
  return llvm::all_of(names, [&](PyObject *name) {
    PyObject *method = name ? _PyType_Lookup(rules.cls, name) : nullptr;
    if (method && Py_IS_TYPE(method, &PyProperty_Type))
      method = attribute(method, SOT_NAME("fget")).get();
    return !method ||
           (PyFunction_Check(method) ? frameworkDefining(method) == rules.framework
                                     : llvm::is_contained({&PyMethodDescr_Type, &PyGetSetDescr_Type,
                                                           &PyWrapperDescr_Type},
                                                          Py_TYPE(method)));
  });
}

Signature signatureOfElement(int number) {
  const uint8_t code = number == NPY_BOOL           ? kDLBool
                       : PyTypeNum_ISFLOAT(number)  ? kDLFloat
                       : PyTypeNum_ISSIGNED(number) ? kDLInt
                                                    : kDLUInt;
  return {.code = code, .bits = static_cast<uint8_t>(8 * bytesOf(number)), .deviceType = kDLCPU};
}

/// An attribute of its own could hide a method.
bool readPlainTensor(const TensorRules &rules, PyObject *object, TensorView &view) {
  if (!Py_IS_TYPE(object, rules.cls)) return false;
  PyObject *attributes = existingInstanceDict(object);
  return (!attributes || PyDict_GET_SIZE(attributes) == 0) &&
         readTensor(*rules.framework, object, view) && view.sizes.size() <= mostAxes;
}

void forEachTensorFrom(const Type &type, int field, int word,
                       llvm::function_ref<void(const Type &, int, int)> visit) {
  if (type.is(Kind::Tensor)) return visit(type, field, word);
  field += type.ownFields, word += type.ownWords;
  for (const Type *part : type.parts) {
    forEachTensorFrom(*part, field, word, visit);
    field += static_cast<int>(part->fields.size()), word += part->words;
  }
}

} // namespace

const TensorRules &rulesOf(PyTypeObject *cls) { return frameworksByClass().lookup(cls)->rules; }

int settingsOf(const TensorRules &rules) {
  constexpr size_t mostKept = 8;
  static int latestNumber = 0;
  // A look-up gives the class a version, unless it has run out of them.
  _PyType_Lookup(rules.cls, SOT_NAME("item"));
  TensorSettings present{.classVersion = rules.cls->tp_version_tag};
  if (!present.classVersion) return 0;
  for (PyObject *mode : rules.framework->modes)
    present.modes.push_back(callObject(itemsOf(mode).front(), {itemsOf(mode).drop_front()}));
  std::deque<TensorSettings> &latest = frameworksByClass().lookup(rules.cls)->latestSettings;
  for (const TensorSettings &known : latest)
    if (known.classVersion == present.classVersion &&
        std::ranges::equal(known.modes, present.modes, {}, &Object::get, &Object::get))
      return known.number;
  const Unobserved unobserved;
  if (hasOwnMethods(rules) && text(callObject(rules.framework->permission)) == "native")
    present.number = ++latestNumber;
  if (latest.size() == mostKept) latest.pop_front();
  return latest.emplace_back(std::move(present)).number;
}

const Type *classifyTensor(PyObject *object) {
  const Framework *framework = frameworkOf(object);
  if (!framework || !framework->exchangeTable) return nullptr;
  KnownFramework &known = knownFramework(*framework);
  const TensorRules &rules = known.rules;
  frameworksByClass()[rules.cls] = &known;
  // Under some modes, even reading a tensor's flags runs the user's code.
  TensorView view;
  if (!settingsOf(rules) || !readPlainTensor(rules, object, view)) return nullptr;
  for (int number :
       {NPY_FLOAT, NPY_DOUBLE, NPY_INT64, NPY_INT32, NPY_INT16, NPY_INT8, NPY_UINT8, NPY_BOOL})
    if (view.signature == signatureOfElement(number))
      return intern({.kind = Kind::Tensor,
                     .number = number,
                     .rank = static_cast<int>(view.sizes.size()),
                     .isWritable = isWritable(*rules.framework, object),
                     .cls = rules.cls});
  return nullptr;
}

bool unboxTensor(PyObject *object, const Type &type, int64_t *words) {
  const TensorRules &rules = rulesOf(type.cls);
  TensorView view;
  if (!readPlainTensor(rules, object, view) || std::ssize(view.sizes) != type.rank ||
      view.signature != signatureOfElement(type.number) ||
      (type.isWritable && !isWritable(*rules.framework, object)))
    return false;
  std::fill_n(words, type.words, 0);
  words[ArrayObject] = wordOf(object);
  words[ArrayData] = wordOf(view.data);
  for (int axis = 0; axis < type.rank; ++axis) {
    words[ArraySizes + axis] = view.sizes[axis];
    words[ArraySizes + type.rank + axis] = view.strides[axis] * bytesOf(type.number);
  }
  return true;
}

Object boxTensor(const Type &type, const int64_t *words) {
  PyObject *base = objectAt(words[ArrayObject]);
  if (!base) return makeElement(type, words + ElementValue);
  const TensorRules &rules = rulesOf(type.cls);
  TensorView view;
  readStorage(*rules.framework, base, view);
  Sizes indices(std::max<int64_t>(std::ssize(view.sizes) - type.rank, 0));
  int64_t position = words[positionField(type)];
  for (size_t axis = indices.size(); axis-- > 0;) {
    const int64_t size = std::max<int64_t>(view.sizes[axis], 1);
    indices[axis] = position % size;
    position /= size;
  }
  return callObject(rules.subscript, {{base, tupleOf(indices, integer)}});
}

Object makeElement(const Type &type, const void *value) {
  KnownFramework &known = *frameworksByClass().lookup(type.cls);
  TensorMaker &maker = known.makers
                           .try_emplace(type.number, *known.rules.framework, type.cls,
                                        signatureOfElement(type.number))
                           .first->second;
  void *data = nullptr;
  Object tensor = maker.make({}, {}, data);
  if (!tensor) throw std::runtime_error("a tensor without axes cannot be made");
  std::memcpy(data, value, bytesOf(type.number));
  return tensor;
}

Object iteratorOverRows(PyObject *tensor, int64_t first) {
  if (PySequence_Check(tensor)) return own(PySeqIter_New(tensor));
  const TensorRules &rules = rulesOf(Py_TYPE(tensor));
  TensorView view;
  readStorage(*rules.framework, tensor, view);
  OwnedList rows;
  for (int64_t index = 0; !view.sizes.empty() && index < view.sizes[0]; ++index)
    rows.add(index < first ? none()
                           : callObject(rules.subscript, {{tensor, makeTuple({integer(index)})}}));
  return own(PyObject_GetIter(makeTuple(rows)));
}

char *dataOf(PyObject *tensor) {
  TensorView view;
  readStorage(*frameworkOf(tensor), tensor, view);
  return view.data;
}

void bumpVersion(PyObject *tensor) {
  const TensorRules &rules = rulesOf(Py_TYPE(tensor));
  callObject(rules.bumpVersion, {{rules.bumpsTuples ? makeTuple(tensor) : share(tensor)}});
}

void forEachTensor(const Type &type, llvm::function_ref<void(const Type &, int, int)> visit) {
  if (type.hasTensors) forEachTensorFrom(type, 0, 0, visit);
}

} // namespace sot::loops
