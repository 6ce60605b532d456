// Picks the shortcut for an operation on arrays, or for a draw.
#include "opcode/loops/runtime/shortcuts.h"

#include "graph/ir/literal.h"
#include "opcode/loops/runtime/entry_points.h"
#include "opcode/loops/translate/ufuncs.h"

#include <llvm/ADT/StringSwitch.h>

#include <dlfcn.h>

namespace sot::loops {

namespace {

PyObject *numPyAttribute(llvm::StringRef name) {
  return PyDict_GetItemString(SOT_IMPORT("numpy", "__dict__"), name.str().c_str());
}

/// The name by which NumPy has a function, or an array a method; otherwise empty.
std::string nameInNumPy(PyObject *callable) {
  const Object name = Object::steal(PyObject_GetAttr(callable, SOT_NAME("__name__")));
  if (!name) return PyErr_Clear(), "";
  const bool isOwn = dictItem(SOT_IMPORT("numpy", "__dict__"), name) == callable ||
                     _PyType_Lookup(&PyArray_Type, name) == callable ||
                     callable == SOT_IMPORT("numpy.linalg", "norm");
  return isOwn ? text(name) : "";
}

/// NumPy exports its distributions, for those who call them from C.
void *distribution(const char *name) {
  static void *const library = dlopen(
      text(SOT_IMPORT("numpy.random._generator", "__file__")).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return library ? dlsym(library, name) : nullptr;
}

Site siteOf(const UfuncLoop &loop) { return {.loop = loop.function, .data = loop.data}; }

} // namespace

const Type *Translator::madeArray(int number, int rank) {
  const auto seen = observed().results;
  const bool isDense =
      rank == 1 || (!seen.empty() && llvm::all_of(seen, std::mem_fn(&Type::isDense)));
  return arrayType(number, rank, true, isDense);
}

bool Translator::translateArrayOperator(Operator written, llvm::ArrayRef<Value> given, int count) {
  Values operands;
  for (const Value &operand : given) operands.push_back(asNumber(operand));
  if (llvm::none_of(operands, [](auto &one) { return one.is(Kind::Array); })) return false;
  const Operator op = plainForm(written);
  const bool updates = isInPlace(written) && operands[0].is(Kind::Array);
  const Type *result = resultOf(infoOf(op).function, operands);
  const char *name = infoOf(op).ufunc;
  if (op == Operator::Power && operands[1].is(Kind::Number)) {
    // NumPy has other ufuncs for a few exponents, and which depends on its release.
    const Value &power = operands[1];
    const auto literal =
        isComplex(power.type->number) ? std::nullopt : out.literalOf(power.fields[0]);
    const double exponent = !literal                  ? 0
                            : power.type->isInteger() ? static_cast<double>(*literal)
                                                      : graph::literalAsFloat(*literal);
    if (exponent == 2 && power.type->isInteger() && !updates)
      name = "square", operands.pop_back();
    else if (llvm::is_contained({-1.0, 0.0, 0.5, 1.0, 2.0}, exponent))
      name = nullptr;
  }
  if (result && op == Operator::MatMul && !updates) {
    materializeAll(operands);
    return translateProduct(shortcuts::matmul, operands, count, result);
  }
  // A power of integers can raise halfway.
  if (result && name && !(updates && (op == Operator::Power || !operands[0].type->isWritable)) &&
      translateUfunc(numPyAttribute(name), operands, count, result, updates))
    return true;
  if (updates) addSite({}, count, {});
  return updates;
}

bool Translator::translateUfunc(PyObject *ufunc, Values operands, int count, const Type *result,
                                bool updates) {
  constexpr size_t mostInputs = 3;
  const auto loop = operands.size() <= mostInputs ? findLoop(ufunc, operands) : std::nullopt;
  if (!loop || loop->numbers.back() != result->number) return false;
  const int own = operands[0].type->number;
  if (updates && (loop->numbers.front() != own || loop->numbers.back() != own)) return false;
  Site site = siteOf(*loop);
  site.name = reinterpret_cast<PyUFuncObject *>(ufunc)->name;
  for (auto [operand, number] : llvm::zip(operands, loop->numbers)) {
    if (operand.is(Kind::Array) ? !PyArray_CanCastSafely(operand.type->number, number)
                                : isComplex(operand.type->number) && !isComplex(number))
      return false;
    if (operand.is(Kind::Number) && operand.type->number != number)
      operand = {numberType(number, Flavor::NumPy), convert(operand, number)};
    site.operands.push_back({.number = number});
  }
  if (updates) path.slots[path.slots.size() - count].temporaryOf = operands[0].temporaryOf = -1;
  // An update must not change the shape, nor go to an expression.
  const bool mayFuse =
      isNumPysOwn(ufunc) &&
      (!updates || (!operands[0].expression && result->rank == operands[0].type->rank));
  if (std::optional<Value> fused = mayFuse ? fuse(site.name, *loop, operands) : std::nullopt) {
    if (!updates) return finish(count, std::move(*fused)), true;
    drop(1);
    assignExpression(operands[0], std::move(*fused));
    return advance(), true;
  }
  materializeAll(operands);
  if (updates) path.slots[path.slots.size() - count].temporaryOf = -1;
  addShortcut(std::move(site),
              updates              ? shortcuts::updateInPlace
              : isNumPysOwn(ufunc) ? shortcuts::applyUfunc
                                   : shortcuts::applyForeignUfunc,
              count, updates ? nullptr : result, operands);
  return true;
}

bool Translator::translateProduct(Shortcut shortcut, llvm::ArrayRef<Value> operands, int count,
                                  const Type *result) {
  const int number = result->number;
  const auto loop = loopFor(numPyAttribute("matmul"), {number, number, number});
  if (!loop || !llvm::all_of(operands, [&](const Value &one) {
        return one.is(Kind::Array) && one.type->rank <= 2 && one.type->number == number;
      }))
    return false;
  if (operands.size() == 2 && result->is(Kind::Number) && number == NPY_DOUBLE &&
      !observed().isUnusual && !observed().isIrregular) {
    const Value &left = operands[0], &right = operands[1];
    for (const Value &operand : operands)
      if (operand.temporaryOf >= 0) code->sites[operand.temporaryOf].isTemporary = true;
    require(out.apply(graph::Op::Equal, {left.size(0), right.size(0)}));
    const Id product =
        callHelper(DType::F64, shortcut == shortcuts::dot ? dotOfDoubles : matmulOfDoubles,
                   {runParameter, left.fields[ArrayData], left.stride(0), right.fields[ArrayData],
                    right.stride(0), left.size(0)});
    mustBeFinite(product);
    burnFuel(left.size(0));
    return finish(count, numberOf(result, {product}, {})), true;
  }
  Site site = siteOf(*loop);
  site.operands.assign(operands.size(), {.number = number});
  addShortcut(std::move(site), shortcut, count, result, operands);
  return true;
}

bool Translator::translateArrayCall(const Call &call) {
  Values arguments = call.arguments;
  if (call.callable == SOT_IMPORT("builtins", "list.append") && call.has(2, 2) &&
      arguments[0].type->cls == &PyList_Type && arguments[1].is(Kind::Number)) {
    arguments[0] = asSequence(arguments[0]).value_or(arguments[0]);
    return addShortcut({}, shortcuts::append, call.inputs, intern({Kind::None}), arguments), true;
  }
  if (arguments.empty()) return false;
  if (call.callable == SOT_IMPORT("builtins", "abs"))
    return call.has(1, 1) && translateArrayOperator(Operator::Absolute, arguments, call.inputs);
  if (!isNativeUfunc(call.callable) && !findSpec(call.callable)) return false;
  const std::string name = nameInNumPy(call.callable);
  if (translateConstructor(call, name) || translateStatistic(call, name)) return true;
  if (call.names) return false;
  if (name == "clip") return translateClip(call);
  if (isNativeUfunc(call.callable) && name != "matmul") {
    if (reinterpret_cast<PyUFuncObject *>(call.callable)->nin != std::ssize(arguments))
      return false;
    // A sample may lie outside the function's domain.
    const auto loop =
        llvm::all_of(arguments,
                     [](auto &one) { return one.is(Kind::Number) || one.is(Kind::Array); })
            ? findLoop(call.callable, arguments)
            : std::nullopt;
    int rank = 0;
    for (const Value &argument : arguments) rank = std::max(rank, argument.type->rank);
    return loop && translateUfunc(call.callable, arguments, call.inputs,
                                  rank ? madeArray(loop->numbers.back(), rank)
                                       : numberType(loop->numbers.back(), Flavor::NumPy),
                                  false);
  }
  materializeAll(arguments);
  if (!arguments[0].is(Kind::Array)) return false;
  if (call.has(2, 2) && (name == "dot" || name == "matmul")) {
    const Type *result = resultOf(call.callable, arguments);
    return result && translateProduct(name == "dot" ? shortcuts::dot : shortcuts::matmul, arguments,
                                      call.inputs, result);
  }
  if (!call.has(1, 1)) return false;
  if (name == "flip") {
    const Value none = constant(Py_None), back = pythonInteger(out.integer(-1));
    const Values slices(arguments[0].type->rank, compose(Kind::Slice, {}, {none, none, back}));
    const Value key = compose(Kind::Tuple, {out.integer(0)}, slices);
    if (const std::optional<Value> view = subscript(arguments[0], key).view)
      return finish(call.inputs, *view), true;
  }
  if (const Type &type = *arguments[0].type; name == "copy")
    return addShortcut({}, shortcuts::copy, call.inputs, madeArray(type.number, type.rank),
                       arguments),
           true;
  return translateReduction(call, name);
}

/// Arrays as bounds may take another way through NumPy's loop, which shows in the sign of a zero.
bool Translator::translateClip(const Call &call) {
  if (!call.has(3, 3) || !call.arguments[1].is(Kind::Number) || !call.arguments[2].is(Kind::Number))
    return false;
  const Type *result = resultOf(call.callable, call.arguments);
  return result && translateUfunc(SOT_IMPORT("numpy._core.umath", "clip"), call.arguments,
                                  call.inputs, result, false);
}

bool Translator::translateStatistic(const Call &call, llvm::StringRef name) {
  const Shortcut shortcut = llvm::StringSwitch<Shortcut>(name)
                                .Case("var", shortcuts::variance)
                                .Case("std", shortcuts::deviation)
                                .Case("median", shortcuts::median)
                                .Default(nullptr);
  const Value &array = call.arguments.front();
  const bool hasDdof = call.arguments.size() == 2 && call.names &&
                       itemsOf(call.names) == Objects(SOT_NAME("ddof")) &&
                       shortcut != shortcuts::median && call.arguments[1].type->isInteger();
  if (!shortcut || !(hasDdof || call.has(1, 1)) || !array.is(Kind::Array) ||
      isComplex(array.type->number))
    return false;
  const int number = array.type->number == NPY_FLOAT ? NPY_FLOAT : NPY_DOUBLE;
  const auto loop = loopFor(numPyAttribute("add"), {number, number, number});
  if (!loop) return false;
  Site site = siteOf(*loop);
  site.operands = {{.number = number}};
  const Value ddof = pythonInteger(hasDdof ? asIndex(call.arguments[1]) : out.integer(0));
  addShortcut(std::move(site), shortcut, call.inputs, numberType(number, Flavor::NumPy),
              {array, ddof});
  return true;
}

bool Translator::translateReduction(const Call &call, llvm::StringRef name) {
  using Row = std::pair<Shortcut, const char *>;
  const auto [shortcut, ufunc] = llvm::StringSwitch<Row>(name)
                                     .Case("sum", {shortcuts::sum, "add"})
                                     .Case("mean", {shortcuts::mean, "add"})
                                     .Cases("max", "amax", {shortcuts::reduce, "maximum"})
                                     .Cases("min", "amin", {shortcuts::reduce, "minimum"})
                                     .Case("any", {shortcuts::reduce, "logical_or"})
                                     .Case("all", {shortcuts::reduce, "logical_and"})
                                     .Cases("argmax", "argmin", {shortcuts::search, nullptr})
                                     .Case("norm", {shortcuts::norm, nullptr})
                                     .Default({});
  const Type *result = shortcut ? resultOf(call.callable, call.arguments) : nullptr;
  if (!result) return false;
  const Type &array = *call.arguments[0].type;
  const bool isReal = PyTypeNum_ISFLOAT(array.number);
  if (shortcut == shortcuts::norm)
    return isReal && translateProduct(shortcut, call.arguments, call.inputs, result);
  Site site;
  const int number = ufunc ? result->number : array.number;
  if (!ufunc) {
    const PyArray_ArrFuncs &functions =
        *PyDataType_GetArrFuncs(reinterpret_cast<PyArray_Descr *>(descriptorOf(number)));
    site.loop = reinterpret_cast<void *>(name == "argmax" ? functions.argmax : functions.argmin);
  } else if (const auto loop = loopFor(numPyAttribute(ufunc), {number, number, number})) {
    site = siteOf(*loop);
  }
  if (!site.loop || !PyArray_CanCastSafely(array.number, number) ||
      (shortcut == shortcuts::mean && !isReal))
    return false;
  site.operands = {{.number = number}};
  addShortcut(std::move(site), shortcut, call.inputs, result, call.arguments);
  return true;
}

bool Translator::translateConstructor(const Call &call, llvm::StringRef name) {
  const bool isLike = name.consume_back("_like");
  if (name != "zeros" && name != "empty") return false;
  const Value &shape = call.arguments[0];
  int number = isLike ? shape.type->number : NPY_DOUBLE;
  if (!call.has(1, 1)) {
    PyObject *dtype = call.arguments.size() == 2 ? knownAs(call.arguments[1]) : nullptr;
    PyArray_Descr *element = nullptr;
    if (!dtype || dtype == Py_None || !(PyType_Check(dtype) || PyArray_DescrCheck(dtype)) ||
        (call.names && (Py_SIZE(call.names) != 1 || itemsOf(call.names)[0] != SOT_NAME("dtype"))))
      return false;
    if (!PyArray_DescrConverter(dtype, &element)) return PyErr_Clear(), false;
    const Object keep = Object::steal(asObject(element));
    number = element->type_num;
    if (!isSupported(number) || keep != descriptorOf(number)) return false;
  }
  Values sizes{shape};
  if (isLike != shape.is(Kind::Array)) return false;
  if (!isLike) {
    if (shape.is(Kind::Tuple)) sizes = shape.items();
    if (sizes.empty() || sizes.size() > mostAxes ||
        !llvm::all_of(sizes, [](auto &one) { return one.type->isInteger(); }))
      return false;
    for (Value &size : sizes) size = pythonInteger(asIndex(size));
  }
  const int rank = isLike ? shape.type->rank : static_cast<int>(sizes.size());
  addShortcut({}, name == "zeros" ? shortcuts::makeZeros : shortcuts::makeEmpty, call.inputs,
              madeArray(number, rank), sizes);
  return true;
}

bool Translator::translateDraw(const Call &call) {
  const OpSpec *spec = findSpec(call.callable);
  if (!spec || spec->kind != CallKind::Random || !call.has(1, 3)) return false;
  PyTypeObject *cls = call.arguments[0].type->cls;
  const bool isLegacy = asObject(cls) == SOT_IMPORT("numpy.random", "RandomState");
  if (!isLegacy && asObject(cls) != SOT_IMPORT("numpy.random", "Generator")) return false;
  auto is = [&](const char *name) {
    return _PyType_Lookup(cls, own(PyUnicode_InternFromString(name))) == call.callable;
  };
  const auto parameters = llvm::ArrayRef(call.arguments).drop_front();
  const bool isInteger = is(isLegacy ? "randint" : "integers");
  Site site{.data = isLegacy ? cls : nullptr};
  Shortcut shortcut = shortcuts::drawUniform;
  if (isInteger && !parameters.empty()) {
    shortcut = shortcuts::drawInteger;
    site.loop = distribution("random_bounded_uint64_fill");
  } else if (!isLegacy && (is("standard_normal") ? parameters.empty()
                                                 : is("normal") && parameters.size() != 1)) {
    shortcut = shortcuts::drawNormal;
    site.loop = distribution(parameters.empty() ? "random_standard_normal" : "random_normal");
  } else if (is("uniform")
                 ? parameters.size() != 1
                 : parameters.empty() && (is("random") || is("random_sample") || is("rand"))) {
    site.loop = distribution(parameters.empty() ? "random_standard_uniform" : "random_uniform");
  }
  if (!site.loop) return false;

  Values operands{{objectType(cls), {addressOf(call.arguments[0])}}};
  if (isInteger && parameters.size() == 1) operands.push_back(pythonInteger(out.integer(0)));
  const int number = isInteger ? NPY_INT64 : NPY_DOUBLE;
  for (const Value &parameter : parameters) {
    if (isInteger ? !parameter.type->isInteger()
                  : !parameter.is(Kind::Number) || isComplex(parameter.type->number))
      return false;
    operands.push_back({numberType(number, Flavor::Python), convert(parameter, number)});
  }
  addShortcut(std::move(site), shortcut, call.inputs,
              numberType(number, isInteger && !isLegacy ? Flavor::NumPy : Flavor::Python),
              operands);
  return true;
}

} // namespace sot::loops
