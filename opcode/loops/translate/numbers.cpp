// The types of results, and conversions between numbers.
//
// No rule of promotion is written here. An operation is tried on samples, so its type is whatever
// this Python and this NumPy give.
#include "opcode/loops/translate/translator.h"

#include "opcode/cpython/fault.h"
#include "opcode/loops/tensors.h"
#include "opcode/segment/warnings.h"

#include <cmath>

namespace sot::loops {

namespace {

Object sampleOf(const Type &type, Flavor flavor) {
  constexpr int64_t sizes[mostAxes] = {2, 2, 2, 2, 2, 2};
  const bool isWhole = PyTypeNum_ISINTEGER(type.number) || type.number == NPY_BOOL;
  const Object seed = isWhole ? integer(1) : own(PyFloat_FromDouble(0.5));
  if (type.is(Kind::Array)) {
    Object array = own(PyArray_SimpleNew(type.rank, sizes, type.number));
    check(PyArray_FillWithScalar(asArray(array), seed));
    return array;
  }
  const Object scalar = callObject(asObject(scalarClass(type.number)), {{seed}});
  if (type.is(Kind::Tensor)) {
    if (!settingsOf(rulesOf(type.cls))) throw Decline{"the framework is in a special mode"};
    return makeElement(type, scalarData(scalar));
  }
  return flavor == Flavor::NumPy ? scalar
                                 : own(PyObject_CallMethodNoArgs(scalar, SOT_NAME("item")));
}

/// `flavors` has a bit for each operand that is `Either`. Null if the call raises.
const Type *trySamples(PyObject *callable, llvm::ArrayRef<const Type *> operands,
                       unsigned flavors) {
  OwnedList arguments;
  for (const Type *type : operands) {
    Flavor flavor = type->flavor;
    if (flavor == Flavor::Either)
      flavor = std::exchange(flavors, flavors >> 1) & 1 ? Flavor::NumPy : Flavor::Python;
    arguments.add(sampleOf(*type, flavor));
  }
  const Object result = Object::steal(tryCall(callable, {arguments}));
  if (!result) {
    if (!isStoppedWarning() && isInterruption()) throw PythonError{};
    PyErr_Clear();
    return nullptr;
  }
  const Type *type = classify(result);
  if (type->is(Kind::Array)) return arrayType(type->number, type->rank, true, true);
  return type->is(Kind::Number) || type->is(Kind::Tensor) ? type : nullptr;
}

std::pair<double, double> boundsOf(DType dtype) {
  const double count = std::ldexp(1, 8 * itemSize(dtype));
  return isSignedInteger(dtype) ? std::pair(-count / 2, count / 2) : std::pair(0.0, count);
}

} // namespace

const Type *Translator::resultOf(PyObject *callable, llvm::ArrayRef<Value> operands) {
  llvm::SmallVector<const Type *, 3> types;
  unsigned combinations = 1;
  for (const Value &operand : operands) {
    if (!operand.is(Kind::Number) && !operand.is(Kind::Array) && !operand.isElement())
      return nullptr;
    types.push_back(operand.type);
    combinations <<= operand.type->flavor == Flavor::Either;
  }
  auto typeFor = [&](unsigned flavors) {
    const auto [found, isNew] = sampledTypes.try_emplace({callable, flavors, types});
    return isNew ? found->second = trySamples(callable, types, flavors) : found->second;
  };
  const Type *ofPython = typeFor(0), *ofNumPy = typeFor(combinations - 1);
  for (unsigned flavors = 1; flavors < combinations; ++flavors)
    if (typeFor(flavors) != ofNumPy) splitFlavor(operands);
  if (ofPython == ofNumPy)
    return ofPython && ofPython->is(Kind::Array) ? madeArray(ofPython->number, ofPython->rank)
                                                 : ofPython;
  // So the result is NumPy's if any operand is.
  const Type *both = join(ofPython, ofNumPy);
  if (!both || ofPython->mayBeNumPy() ||
      llvm::any_of(types, [](auto *type) { return !type->mayBePython(); }))
    splitFlavor(operands);
  return both;
}

void Translator::splitFlavor(llvm::ArrayRef<Value> operands) {
  const Value &split = *llvm::find_if(operands, [](const Value &operand) {
    return operand.is(Kind::Number) && operand.type->flavor == Flavor::Either;
  });
  const Id flag = split.fields.back();
  auto settle = [&](Flavor flavor) {
    bool isFound = false;
    for (Value &value : path.slots)
      if (value.is(Kind::Number) && value.type->flavor == Flavor::Either &&
          value.fields.back() == flag) {
        value = {numberType(value.type->number, flavor), {value.fields[0]}};
        isFound = true;
      }
    if (!isFound) throw Decline{"a number may be Python's or NumPy's"};
  };
  path.wantsMerge = true;
  fork(flag, [&] { settle(Flavor::NumPy); });
  settle(Flavor::Python);
  throw Again{};
}

Value Translator::numberOf(const Type *type, Ids fields, llvm::ArrayRef<Value> operands) {
  if (type->flavor == Flavor::Either) {
    Id flag = out.truth(false);
    for (const Value &operand : operands) flag = out.either(flag, isNumPys(operand));
    fields.push_back(flag);
  }
  ++code->operations;
  return {type, std::move(fields)};
}

Value Translator::asNumber(const Value &value) {
  PyTypeObject *cls = value.type ? value.type->cls : nullptr;
  if (cls != &PyFloat_Type && cls != scalarClass(NPY_DOUBLE)) return value;
  return {numberType(NPY_DOUBLE, cls == &PyFloat_Type ? Flavor::Python : Flavor::NumPy),
          {out.load(DType::F64, addressOf(value), out.integer(offsetof(PyFloatObject, ob_fval)))}};
}

void Translator::requireExactAsDouble(Id value) {
  using enum graph::Op;
  constexpr int64_t largest = int64_t{1} << 53;
  const DType dtype = out.dtypeOf(value);
  if (!isInteger(dtype) || itemSize(dtype) < 8) return;
  const bool isSigned = dtype == DType::I64;
  const Id shifted = isSigned ? out.apply(Add, {value, out.integer(largest)}) : value;
  require(out.apply(LessEqual, {out.cast(shifted, DType::U64),
                                out.constant(DType::U64, isSigned ? 2 * largest : largest)}));
}

Id Translator::convertReal(Id value, DType to) {
  using enum graph::Op;
  const DType from = out.dtypeOf(value);
  if (from == to || from == DType::Bool || to == DType::Bool || to == DType::F64)
    return out.cast(value, to);
  if (to == DType::F32) {
    // Some conversions go through a double, and some do not.
    requireExactAsDouble(value);
    const Id result = out.cast(value, to);
    if (isFloat(from) && traps)
      require(out.either(out.apply(IsFinite, result), out.negation(out.apply(IsFinite, value))));
    return result;
  }
  const auto [least, end] = boundsOf(to);
  if (isFloat(from)) {
    const Id wide = out.cast(value, DType::F64);
    require(out.both(out.apply(GreaterEqual, {wide, out.number(DType::F64, least)}),
                     out.apply(Less, {wide, out.number(DType::F64, end)})));
    return out.cast(wide, to);
  }
  const auto [fromLeast, fromEnd] = boundsOf(from);
  if (fromLeast < least) require(out.apply(GreaterEqual, {value, out.number(from, least)}));
  if (fromEnd > end) {
    const int bits = 8 * itemSize(to) - isSignedInteger(to);
    require(out.apply(
        LessEqual, {value, out.constant(from, static_cast<int64_t>((uint64_t{1} << bits) - 1))}));
  }
  return out.cast(value, to);
}

Ids Translator::convert(const Value &value, int number) {
  const DType to = dtypeOf(number);
  const Id real = value.fields[0];
  if (!isComplex(value.type->number))
    return isComplex(number) ? Ids{convertReal(real, to), out.number(to, 0)}
                             : Ids{convertReal(real, to)};
  if (number == NPY_BOOL) return {out.either(out.cast(real, to), out.cast(value.fields[1], to))};
  if (!isComplex(number)) throw Decline{"a complex number is made real"};
  return {convertReal(real, to), convertReal(value.fields[1], to)};
}

} // namespace sot::loops
