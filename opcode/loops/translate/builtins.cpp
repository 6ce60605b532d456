// Builtins, `math` and NumPy's functions on single numbers, which need no site.
#include "opcode/loops/translate/translator.h"

#include "opcode/loops/runtime/entry_points.h"
#include "opcode/loops/runtime/run.h"
#include "opcode/loops/translate/ufuncs.h"

#include <llvm/ADT/StringExtras.h>

#include <cmath>
#include <dlfcn.h>

namespace sot::loops {

namespace {

struct NumericFunction {
  enum Form : uint8_t {
    Conversion, ///< To the type of the result.
    Operation,  ///< `op` on floats, whose result is then converted.
    Libm,       ///< Python calls the C library's function of that name.
    Absolute,
    Complex,
    Conjugate,
  };
  Form form;
  graph::Op op = graph::Op::Constant;
  const void *address = nullptr;
};

void forEachNamed(const char *module, llvm::StringRef names,
                  llvm::function_ref<void(PyObject *, llvm::StringRef)> visit) {
  llvm::SmallVector<llvm::StringRef, 16> each;
  llvm::SplitString(names, each);
  for (llvm::StringRef name : each) visit(importObject(module, name).release(), name);
}

const llvm::DenseMap<PyObject *, NumericFunction> &numericFunctions() {
  static const auto *const table = [] {
    using enum graph::Op;
    using enum NumericFunction::Form;
    auto *rows = new llvm::DenseMap<PyObject *, NumericFunction>;
    auto add = [&](const char *module, llvm::StringRef names, NumericFunction row) {
      forEachNamed(module, names, [&](PyObject *callable, auto) { (*rows)[callable] = row; });
    };
    add("builtins", "int float bool", {Conversion});
    add("math", "trunc", {Conversion});
    add("numpy", "generic.item float64.item", {Conversion});
    for (int number = 0; number < NPY_NTYPES_LEGACY; ++number)
      if (isSupported(number)) (*rows)[asObject(scalarClass(number))] = {Conversion};
    add("builtins", "abs", {Absolute});
    add("builtins", "complex", {Complex});
    add("builtins", "complex.conjugate", {Conjugate});
    add("numpy", "generic.conjugate conjugate", {Conjugate});
    add("builtins", "round", {Operation, Rint});
    add("numpy", "rint", {Operation, Rint});
    add("numpy", "absolute", {Operation, Abs});
    for (auto [name, op] : {std::pair{"sqrt", Sqrt},
                            {"fabs", Abs},
                            {"floor", Floor},
                            {"ceil", Ceil},
                            {"isnan", IsNan},
                            {"isinf", IsInf},
                            {"isfinite", IsFinite},
                            {"copysign", CopySign}})
      for (const char *module : {"math", "numpy"}) add(module, name, {Operation, op});
    forEachNamed(
        "math",
        "acos acosh asin asinh atan atan2 atanh cos cosh erf erfc exp expm1 fmod log log10 "
        "log1p log2 pow sin sinh tan tanh",
        [&](PyObject *callable, llvm::StringRef name) {
          const bool takesTwo = llvm::is_contained({"atan2", "fmod", "pow"}, name);
          (*rows)[callable] = {Libm, takesTwo ? Pow : Exp, dlsym(RTLD_DEFAULT, name.str().c_str())};
        });
    return rows;
  }();
  return *table;
}

/// Python's own callables that run none of the user's code when given plain values, and look at no
/// frame. True for those that take an object out of a container.
const llvm::DenseMap<PyObject *, bool> &plainCallables() {
  static const auto *const table = [] {
    auto *rows = new llvm::DenseMap<PyObject *, bool>;
    auto add = [&](const char *module, llvm::StringRef names, bool mayDrop = false) {
      forEachNamed(module, names, [&](PyObject *callable, auto) { (*rows)[callable] = mayDrop; });
    };
    add("builtins",
        "abs all any bin bool chr complex dict divmod float frozenset hash int isinstance len "
        "list max min ord pow range round set slice sorted str sum tuple dict.get dict.items "
        "dict.keys dict.setdefault dict.values list.append list.copy list.count list.extend "
        "list.index list.insert list.reverse list.sort set.add set.discard set.remove");
    add("builtins", "enumerate reversed zip");
    add("itertools", "combinations combinations_with_replacement pairwise permutations product");
    add("numpy", "allclose array_equal array_equiv errstate ndindex");
    add("builtins", "dict.pop list.pop set.pop", true);
    add("collections", "deque deque.append deque.appendleft");
    add("collections", "deque.pop deque.popleft", true);
    add("heapq", "heappush");
    add("heapq", "heappop heappushpop heapreplace", true);
    add("bisect", "bisect_left bisect_right insort_left insort_right");
    add("_random", "Random.random Random.getrandbits");
    add("numpy", "ndarray.item ndarray.tolist generic.item float64.item");
    return rows;
  }();
  return *table;
}

} // namespace

bool Translator::isLibraryCallable(PyObject *callable, bool &mayDrop) {
  if (const auto found = plainCallables().find(callable); found != plainCallables().end())
    return mayDrop = found->second, true;
  if (const OpSpec *spec = findSpec(callable))
    return spec->framework == numPy() && spec->kind != CallKind::State &&
           spec->kind != CallKind::Break;
  if (Py_IS_TYPE(callable, &PyMethodDescr_Type))
    return llvm::is_contained(
        {&PyLong_Type, &PyFloat_Type, &PyComplex_Type, &PyUnicode_Type, &PyBytes_Type},
        PyDescr_TYPE(callable));
  PyObject *module = PyCFunction_Check(callable) ? PyCFunction_GET_SELF(callable) : nullptr;
  return isNativeUfunc(callable) ||
         (module && PyModule_Check(module) &&
          llvm::is_contained({"math", "cmath", "_math_integer", "math.integer"},
                             llvm::StringRef(PyModule_GetName(module))));
}

bool Translator::translateBuiltin(const Call &call) {
  PyObject *callable = call.callable;
  if (callable == asObject(&PyRange_Type)) return translateRange(call);
  if (llvm::is_contained({&PyEnum_Type, &PyZip_Type, &PyReversed_Type}, asType(callable)))
    return translateIterator(call);
  if (callable == SOT_IMPORT("numpy", "array")) return translateVector(call);
  if (callable == SOT_IMPORT("builtins", "len")) return translateLength(call);
  if (callable == SOT_IMPORT("builtins", "min")) return translateExtremum(call, Operator::Less);
  if (callable == SOT_IMPORT("builtins", "max")) return translateExtremum(call, Operator::Greater);
  if (!call.has(1, 2) ||
      !llvm::all_of(call.arguments, [](auto &one) { return one.is(Kind::Number); }))
    return false;
  if (translateRounding(call)) return true;
  std::optional<Value> result;
  if (callable == SOT_IMPORT("builtins", "divmod") && call.has(2, 2)) {
    const auto quotient = translateOperator(Operator::FloorDivide, call.arguments),
               remainder = translateOperator(Operator::Modulo, call.arguments);
    if (quotient && remainder)
      result = compose(Kind::Tuple, {out.integer(0)}, {*quotient, *remainder});
  } else if (numericFunctions().contains(callable) || isNumPysOwn(callable)) {
    const Type *type = resultOf(callable, call.arguments);
    if (auto fields = type && type->is(Kind::Number) ? scalarFunction(call, *type) : std::nullopt)
      result = numberOf(type, std::move(*fields), call.arguments);
  }
  if (result) finish(call.inputs, std::move(*result));
  return result.has_value();
}

/// To decimal places. NumPy scales the number, whereas Python goes through its digits.
bool Translator::translateRounding(const Call &call) {
  using enum graph::Op;
  constexpr int64_t mostExactPlaces = 22;
  const bool isBuiltin = call.callable == SOT_IMPORT("builtins", "round") && call.has(2, 2);
  if (!isBuiltin && call.callable != SOT_IMPORT("numpy", "round") &&
      call.callable != SOT_IMPORT("numpy", "around"))
    return false;
  const Value &number = call.arguments.front(), &given = call.arguments.back();
  const int64_t places = call.has(1, 1)            ? 0
                         : given.type->isInteger() ? out.literalOf(given.fields[0]).value_or(-1)
                                                   : -1;
  if (number.type->number != NPY_DOUBLE || places < 0 || places > mostExactPlaces ||
      observed().isUnusual || (isBuiltin && !number.type->mayBeNumPy()))
    return false;
  if (isBuiltin && number.type->mayBePython()) splitFlavor(number);
  const Id scale = out.number(DType::F64, std::pow(10.0, places));
  const Id result =
      out.apply(Div, {out.apply(Rint, out.apply(Mul, {number.fields[0], scale})), scale});
  mustBeFinite(result);
  finish(call.inputs, numberOf(numberType(NPY_DOUBLE, Flavor::NumPy), {result}, {}));
  return true;
}

std::optional<Ids> Translator::scalarFunction(const Call &call, const Type &type) {
  const Value &first = call.arguments[0];
  auto all = [&](auto test) {
    return llvm::all_of(call.arguments, [&](const Value &one) { return test(one.type->number); });
  };
  auto convertAll = [&](int number) {
    Ids operands;
    for (const Value &argument : call.arguments) operands.push_back(convert(argument, number)[0]);
    return operands;
  };
  const auto found = numericFunctions().find(call.callable);
  const bool areReal = all([](int number) { return !isComplex(number); });
  if (found == numericFunctions().end()) {
    const auto loop = findLoop(call.callable, call.arguments);
    if (!loop || observed().isUnusual ||
        llvm::count(loop->numbers, NPY_DOUBLE) != std::ssize(loop->numbers))
      return std::nullopt;
    Ids operands = convertAll(NPY_DOUBLE);
    operands.insert(operands.begin(), {addressOf(loop->function), addressOf(loop->data)});
    const Id result = call.has(1, 1) ? callOnAnyThread(DType::F64, applyToDouble, operands)
                                     : callOnAnyThread(DType::F64, applyToDoubles, operands);
    if (traps) mustBeFinite(result);
    return Ids{result};
  }

  const NumericFunction &row = found->second;
  const size_t arity = row.form == NumericFunction::Complex ? 2
                       : row.op == graph::Op::Constant      ? 1
                                                            : info(row.op).arity;
  if (!call.has(arity, arity)) return std::nullopt;
  switch (row.form) {
  case NumericFunction::Conversion:
    return areReal || isComplex(type.number) ? std::optional(convert(first, type.number))
                                             : std::nullopt;
  case NumericFunction::Absolute: return unaryNumber(Operator::Absolute, type, first);
  case NumericFunction::Complex:
    return areReal ? std::optional(convertAll(NPY_DOUBLE)) : std::nullopt;
  case NumericFunction::Conjugate:
    if (areReal) return std::nullopt;
    return Ids{first.fields[0], out.apply(graph::Op::Neg, first.fields[1])};
  default: break;
  }
  const bool isExact = row.form == NumericFunction::Operation && row.op != graph::Op::Sqrt;
  // An integer that is rounded does not go through a float.
  if (!areReal || (!isExact && observed().isUnusual) ||
      (!PyTypeNum_ISFLOAT(type.number) &&
       !all([](int number) { return PyTypeNum_ISFLOAT(number); })))
    return std::nullopt;
  const Ids operands =
      convertAll(PyTypeNum_ISFLOAT(type.number) ? type.number : first.type->number);
  const Id result = row.form == NumericFunction::Libm
                        ? out.invoke(DType::F64, addressOf(row.address), operands)
                        : out.apply(row.op, operands);
  if (!isExact) mustBeFinite(result, row.op == graph::Op::Sqrt ? operands : Ids());
  return Ids{convertReal(result, dtypeOf(type.number))};
}

bool Translator::onlyFeedsCall() {
  constexpr int mostItems = 8;
  const Instruction &build = instruction(), &next = (&build)[1];
  if (next.op != Op::Call || next.arg != 1 || next.object || build.arg < 1 || build.arg > mostItems)
    return false;
  for (int depth = 1; depth <= build.arg; ++depth)
    if (!peekLazily(depth).is(Kind::Number)) return false;
  const Value lower = peekLazily(build.arg + 2), upper = peekLazily(build.arg + 1);
  PyObject *callee = lower.is(Kind::Unbound)   ? knownAs(upper)
                     : upper.is(Kind::Unbound) ? knownAs(lower)
                                               : nullptr;
  return llvm::is_contained(
      {SOT_IMPORT("builtins", "min"), SOT_IMPORT("builtins", "max"), SOT_IMPORT("numpy", "array")},
      callee);
}

bool Translator::translateLength(const Call &call) {
  if (!call.has(1, 1)) return false;
  const Value &whole = call.arguments[0];
  Id length = 0;
  if (whole.is(Kind::Tuple)) {
    length = out.integer(std::ssize(whole.type->parts));
  } else if (whole.is(Kind::Array) || isSequence(whole)) {
    length = lengthOfSource(whole);
  } else if (isPlainContainerClass(whole.type->cls) && whole.type->cls != &PyRange_Type) {
    length = callHelper(DType::I64, lengthOf, {addressOf(whole)});
  } else {
    return false;
  }
  finish(call.inputs, pythonInteger(length));
  return true;
}

/// A later argument replaces the answer so far if it stands in that relation to it.
bool Translator::translateExtremum(const Call &call, Operator replaces) {
  const Values candidates = call.has(1, 1) ? call.arguments[0].items() : call.arguments;
  if (call.names || candidates.size() < 2) return false;
  Value best = candidates[0];
  for (const Value &next : llvm::drop_begin(candidates)) {
    const std::optional<Value> isBetter = translateOperator(replaces, {next, best});
    const Id isTaken = isBetter ? truthOfValue(*isBetter) : 0;
    const Type *common = isBetter ? join(best.type, next.type) : nullptr;
    if (isBetter && !common && &next == &candidates.back()) {
      path.wantsMerge = true;
      fork(isTaken, [&] { finish(call.inputs, next); });
      break;
    }
    if (!common) return false;
    best = coerce(best, common);
    const Value other = coerce(next, common);
    for (auto [field, instead] : llvm::zip(best.fields, other.fields))
      field = out.select(isTaken, instead, field);
  }
  finish(call.inputs, std::move(best));
  return true;
}

} // namespace sot::loops
