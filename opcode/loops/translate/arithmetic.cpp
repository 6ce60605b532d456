// Operators on numbers. Wherever Python would raise or go beyond 64 bits, or NumPy would warn,
// machine code leaves, and the driver does it again for real.
#include "opcode/loops/translate/translator.h"

#include "graph/compile.h"
#include "graph/ir/literal.h"
#include "opcode/loops/runtime/entry_points.h"

#include <cmath>

namespace sot::loops {

namespace {

std::optional<graph::Op> graphOpOf(Operator op) {
  switch (op) {
  case Operator::Add: return graph::Op::Add;
  case Operator::Subtract: return graph::Op::Sub;
  case Operator::Multiply: return graph::Op::Mul;
  case Operator::Divide: return graph::Op::Div;
  case Operator::FloorDivide: return graph::Op::FloorDiv;
  case Operator::Modulo: return graph::Op::FloorMod;
  case Operator::And: return graph::Op::And;
  case Operator::Or: return graph::Op::Or;
  case Operator::Xor: return graph::Op::Xor;
  case Operator::LeftShift: return graph::Op::ShiftLeft;
  case Operator::RightShift: return graph::Op::ShiftRight;
  case Operator::Less: return graph::Op::Less;
  case Operator::LessEqual: return graph::Op::LessEqual;
  case Operator::Equal: return graph::Op::Equal;
  case Operator::NotEqual: return graph::Op::NotEqual;
  case Operator::Greater: return graph::Op::Greater;
  case Operator::GreaterEqual: return graph::Op::GreaterEqual;
  default: return std::nullopt;
  }
}

/// From 3.14, Python no longer makes a real operand complex first. That shows in the sign of a
/// zero.
bool keepsRealOperandsReal() {
  static const bool keeps = std::signbit(PyComplex_ImagAsDouble(
      own(PyNumber_Add(own(PyComplex_FromDoubles(0, -0.0)), own(PyFloat_FromDouble(0))))));
  return keeps;
}

/// Each part of a complex product adds two real ones. On aarch64, the compilers of Python and NumPy
/// fuse one of those with the sum.
enum class Fused : uint8_t { Neither, First, Second };
using FusedParts = std::array<Fused, 2>;

/// Finds out from parts that are p² - q², in which either square loses a bit if it is rounded.
FusedParts fusedPartsOf(Operator op, PyTypeObject *cls, DType dtype) {
  const double step = dtype == DType::F32 ? 0x1p-14 : 0x1p-29, p = 1 + step, q = 1 + 2 * step;
  auto number = [&](double real, double imaginary) {
    return own(PyObject_CallOneArg(asObject(cls), own(PyComplex_FromDoubles(real, imaginary))));
  };
  auto partsOf = [](PyObject *result) { return PyComplex_AsCComplex(own(result)); };
  auto fusedIn = [&](double part) {
    if (part == -2 * step) return Fused::Neither;
    return part > -2 * step ? Fused::First : Fused::Second;
  };
  const Object z = number(p, q);
  // The imaginary part of a square is the same in all three ways.
  if (op == Operator::Power)
    return {fusedIn(partsOf(PyNumber_Power(z, own(PyLong_FromLong(2)), Py_None)).real)};
  return {fusedIn(partsOf(PyNumber_Multiply(z, z)).real),
          fusedIn(partsOf(PyNumber_Multiply(z, number(-q, p))).imag)};
}

/// Nothing if it depends on whose number the result is.
std::optional<FusedParts> fusedPartsOf(Operator op, const Type &type) {
  const DType dtype = dtypeOf(type.number);
  PyTypeObject *numPys = scalarClass(type.number);
  const FusedParts parts = fusedPartsOf(op, type.mayBePython() ? &PyComplex_Type : numPys, dtype);
  if (type.flavor == Flavor::Either && parts != fusedPartsOf(op, numPys, dtype))
    return std::nullopt;
  return parts;
}

std::optional<Ids> asFields(std::optional<Id> id) {
  return id ? std::optional(Ids{*id}) : std::nullopt;
}

} // namespace

std::optional<Value> Translator::translateOperator(Operator written, llvm::ArrayRef<Value> given) {
  const Operator op = plainForm(written);
  if (given.front().is(Kind::Tensor) || given.back().is(Kind::Tensor))
    return tensorOperator(op, given);
  if ((op == Operator::Equal || op == Operator::NotEqual) &&
      llvm::all_of(given, [](const Value &one) { return one.type->cls == &PyUnicode_Type; })) {
    const Id answer =
        callHelper(DType::I64, areEqualTexts, {addressOf(given[0]), addressOf(given[1])});
    return pythonBool(out.apply(graph::Op::Equal, {answer, out.integer(op == Operator::Equal)}));
  }
  Values operands;
  for (const Value &operand : given)
    if (!operands.emplace_back(asNumber(operand)).is(Kind::Number)) return std::nullopt;
  const Type *type = resultOf(infoOf(op).function, operands);
  if (!type) return std::nullopt;
  // An int has outgrown 64 bits here.
  if (type->isInteger() && type->mayBePython() && observed().isUnusual) return std::nullopt;

  std::optional<Ids> result;
  if (isUnary(op)) {
    result = unaryNumber(op, *type, operands[0]);
  } else if (isComparison(op)) {
    result = compareNumbers(op, operands);
  } else if (op == Operator::Power) {
    result = powerOf(*type, operands);
  } else if (isComplex(type->number)) {
    result = complexArithmetic(op, *type, operands);
  } else if (PyTypeNum_ISFLOAT(type->number)) {
    // Integers are brought to one dtype before they are divided.
    const Type *common = resultOf(infoOf(Operator::Add).function, operands);
    Ids sides;
    for (const Value &operand : operands) {
      const Id side = convert(operand, common->number)[0];
      if (common->isInteger() && type->mayBePython()) requireExactAsDouble(side);
      sides.push_back(out.cast(side, dtypeOf(type->number)));
    }
    result = asFields(floatArithmetic(op, *type, sides[0], sides[1]));
  } else {
    const Id left = convert(operands[0], type->number)[0],
             right = convert(operands[1], type->number)[0];
    result = asFields(integerArithmetic(op, *type, left, right));
  }
  if (!result) return std::nullopt;
  return numberOf(type, std::move(*result), operands);
}

std::optional<Ids> Translator::unaryNumber(Operator op, const Type &type, const Value &operand) {
  using enum graph::Op;
  if (isComplex(operand.type->number) && op == Operator::Absolute) {
    if (observed().isUnusual) return std::nullopt;
    const DType dtype = dtypeOf(type.number);
    const Ids halves(llvm::ArrayRef(operand.fields).take_front(2));
    const Id size = dtype == DType::F32
                        ? callOnAnyThread(dtype, ::hypotf, halves)
                        : callOnAnyThread<double(double, double)>(dtype, ::hypot, halves);
    mustBeFinite(size);
    return Ids{size};
  }
  Ids fields = convert(operand, type.number);
  const Id value = fields[0];
  const DType dtype = out.dtypeOf(value);
  if (op == Operator::Plus) return fields;
  if (op == Operator::Invert) return Ids{out.apply(Not, value)};
  if (isFloat(dtype)) {
    for (Id &half : fields) half = out.apply(op == Operator::Negate ? Neg : Abs, half);
    return fields;
  }
  if (!isSignedInteger(dtype))
    return op == Operator::Absolute ? std::optional(fields) : std::nullopt;
  const Id negated = exact(Sub, out.number(dtype, 0), value);
  return Ids{op == Operator::Negate ? negated : out.apply(Maximum, {value, negated})};
}

std::optional<Ids> Translator::compareNumbers(Operator op, llvm::ArrayRef<Value> operands) {
  const Type *common = resultOf(infoOf(Operator::Add).function, operands);
  if (!common || isComplex(common->number)) return std::nullopt;
  const bool areIntegers =
      llvm::none_of(operands, [](auto &one) { return PyTypeNum_ISFLOAT(one.type->number); });
  Ids sides;
  for (const Value &operand : operands) {
    // Python, and NumPy among integers, compare exactly.
    if (PyTypeNum_ISFLOAT(common->number)) requireExactAsDouble(operand.fields[0]);
    const bool widens = areIntegers && bytesOf(common->number) < 8 &&
                        operands[0].type->number != operands[1].type->number;
    sides.push_back(convert(operand, widens ? NPY_INT64 : common->number)[0]);
  }
  return Ids{out.apply(graphOpOf(op).value_or(graph::Op::Equal), sides)};
}

std::optional<Ids> Translator::powerOf(const Type &type, llvm::ArrayRef<Value> operands) {
  const Value &power = operands[1];
  std::optional<double> exponent;
  if (const auto literal = out.literalOf(power.fields[0]);
      literal && !isComplex(power.type->number))
    exponent = PyTypeNum_ISFLOAT(power.type->number) ? graph::literalAsFloat(*literal)
                                                     : static_cast<double>(*literal);
  const DType dtype = dtypeOf(type.number);
  if (type.isInteger()) {
    constexpr double mostFactors = 8;
    if (!exponent || *exponent < 0 || *exponent > mostFactors) return std::nullopt;
    const Id base = convert(operands[0], type.number)[0];
    Id product = out.number(dtype, 1);
    for (int done = 0; done < *exponent; ++done) product = exact(graph::Op::Mul, product, base);
    return Ids{product};
  }
  if (!isFloat(dtype) || observed().isUnusual) return std::nullopt;
  const Ids base = convert(operands[0], type.number);
  if (isComplex(type.number)) {
    if (exponent != 2) return std::nullopt;
    // Python's product starts from one, and NumPy's answer for zero has no signs.
    const Id zero = out.number(dtype, 0);
    std::optional<Ids> square = complexProduct(Operator::Power, type, base, base);
    if (!square) return std::nullopt;
    if (type.mayBePython())
      return complexProduct(Operator::Multiply, type, {out.number(dtype, 1), zero}, *square);
    const Id isNonZero = convert(operands[0], NPY_BOOL)[0];
    for (Id &half : *square) half = out.select(isNonZero, half, zero);
    return square;
  }
  const Ids sides{base[0], convert(power, type.number)[0]};
  auto callLibrary = [&] {
    return dtype == DType::F32 ? callOnAnyThread(dtype, ::powf, sides)
                               : callOnAnyThread<double(double, double)>(dtype, ::pow, sides);
  };
  const bool squares = exponent == 2 && dtype == DType::F64 && graph::hostProcessor().hasFma;
  const Id result = squares ? square(base[0], callLibrary) : callLibrary();
  mustBeFinite(result);
  return Ids{result};
}

/// `pow` can differ from the product only where that was nearly a tie. It errs by up to 0.54 ulp,
/// and by 0.512 between 1e-30 and 1e30.
Id Translator::square(Id x, llvm::function_ref<Id()> callPow) {
  using enum graph::Op;
  auto number = [&](double value) { return out.number(DType::F64, value); };
  const Id product = out.apply(Mul, {x, x}),
           error = out.apply(MulAdd, {x, x, out.apply(Neg, product)});
  auto isSure = [&](double errorOfPow, double least) {
    const Id nudged = out.apply(MulAdd, {error, number(0.5 / (1 - errorOfPow)), product});
    return out.both(out.apply(Equal, {nudged, product}),
                    out.apply(Greater, {product, number(least)}));
  };
  const Id result = out.variable(DType::F64);
  const Label doubt = out.newLabel(), done = out.newLabel();
  out.write(result, product);
  out.jumpIf(out.negation(out.both(isSure(0.512, 1e-30), out.apply(Less, {product, number(1e30)}))),
             doubt, true);
  out.within(Writer::Exits, [&] {
    constexpr double farFromUnderflow = 1e-280;
    out.place(doubt);
    out.jumpIf(out.either(isSure(0.54, farFromUnderflow), out.apply(Equal, {x, number(0)})), done);
    out.write(result, callPow());
    out.jump(done);
  });
  out.place(done);
  return out.read(result);
}

std::optional<Id> Translator::integerArithmetic(Operator written, const Type &type, Id left,
                                                Id right) {
  using enum graph::Op;
  const std::optional<graph::Op> op = graphOpOf(written);
  const DType dtype = out.dtypeOf(left);
  if (op == And || op == Or || op == Xor) return out.apply(*op, {left, right});
  if (!op || dtype == DType::Bool) return std::nullopt;
  const Id zero = out.number(dtype, 0);
  if (op == ShiftLeft || op == ShiftRight) {
    const Id result = out.apply(*op, {left, right});
    if (!type.mayBePython()) return result;
    require(out.apply(GreaterEqual, {right, zero}));
    if (op == ShiftLeft) require(out.apply(Equal, {out.apply(ShiftRight, {result, right}), left}));
    return result;
  }
  if (op != FloorDiv && op != FloorMod)
    return type.mayBePython() || (traps & graph::TrapOverflow) ? exactSum(*op, left, right)
                                                               : out.apply(*op, {left, right});
  const int64_t divisor = out.literalOf(right).value_or(0);
  if (divisor > 0 && std::has_single_bit(static_cast<uint64_t>(divisor)))
    return op == FloorMod
               ? out.apply(And, {left, out.constant(dtype, divisor - 1)})
               : out.apply(
                     ShiftRight,
                     {left, out.constant(dtype, std::countr_zero(static_cast<uint64_t>(divisor)))});
  if (divisor <= 0) require(out.apply(NotEqual, {right, zero}));
  // The least integer over -1 overflows.
  if (divisor <= 0 && isSignedInteger(dtype))
    require(
        out.apply(NotEqual, {left, out.number(dtype, -std::ldexp(1, 8 * itemSize(dtype) - 1))}));
  return out.apply(*op, {left, right});
}

int Translator::magnitudeOf(Id value) const {
  constexpr int all = 63;
  if (const std::optional<int64_t> literal = out.literalOf(value))
    return static_cast<int>(
        std::bit_width(static_cast<uint64_t>(*literal < 0 ? ~*literal : *literal)));
  const auto found = path.magnitudes.find(value);
  return found == path.magnitudes.end() ? all : found->second;
}

/// Also for a product. Most sums are of indices, and need no check of their own.
Id Translator::exactSum(graph::Op op, Id left, Id right) {
  using enum graph::Op;
  constexpr int widest = 63, smallStep = 32;
  if (out.dtypeOf(left) != DType::I64) return exact(op, left, right);
  const int bits = op == Mul ? magnitudeOf(left) + magnitudeOf(right) + 1
                             : std::max(magnitudeOf(left), magnitudeOf(right)) + 1;
  const std::optional<int64_t> step = out.literalOf(right);
  if (bits > widest && (op == Mul || !step || magnitudeOf(right) > smallStep))
    return exact(op, left, right);
  const Id result = out.apply(op, {left, right});
  if (bits <= widest) return path.magnitudes[result] = bits, result;
  const bool rises = (op == Add) == (*step >= 0);
  path.unproven.emplace_back(result, out.apply(rises ? GreaterEqual : LessEqual, {result, left}));
  return result;
}

/// NumPy reports a NaN that comes of numbers, and an infinity that comes of finite ones.
void Translator::checkAsNumPy(const Type &type, Id result, llvm::ArrayRef<Id> operands,
                              llvm::ArrayRef<Id> passedOn) {
  using enum graph::Op;
  if (!type.mayBeNumPy() || !traps) return;
  if (!observed().isUnusual) return mustBeFinite(result, passedOn);
  Id hasNan = out.truth(false), areFinite = out.truth(true);
  for (Id operand : operands) {
    hasNan = out.either(hasNan, out.apply(IsNan, operand));
    areFinite = out.both(areFinite, out.apply(IsFinite, operand));
  }
  const Id present =
      setsTraps ? callHelper(DType::I64, trapsOfRun, {runParameter}) : out.integer(traps);
  auto where = [&](unsigned wanted, Id condition) {
    return out.both(out.cast(out.apply(And, {present, out.integer(wanted)}), DType::Bool),
                    condition);
  };
  const Id isReported = out.either(
      where(graph::TrapInvalid, out.both(out.apply(IsNan, result), out.negation(hasNan))),
      where(graph::TrapOverflow | graph::TrapDivide,
            out.both(out.apply(IsInf, result), areFinite)));
  require(out.negation(isReported));
}

std::optional<Id> Translator::floatArithmetic(Operator written, const Type &type, Id left,
                                              Id right) {
  using enum graph::Op;
  const std::optional<graph::Op> op = graphOpOf(written);
  const bool floors = op == FloorDiv || op == FloorMod;
  if (!op || (floors && observed().isUnusual)) return std::nullopt;
  if (floors || (op == Div && type.mayBePython()))
    require(out.apply(NotEqual, {right, out.number(out.dtypeOf(right), 0)}));
  const Id result = out.apply(*op, {left, right});
  if (floors)
    mustBeFinite(result), mustBeFinite(right);
  else
    checkAsNumPy(type, result, {left, right}, op == Div ? Ids{left} : Ids{left, right});
  return result;
}

std::optional<Ids> Translator::complexProduct(Operator op, const Type &type, const Ids &left,
                                              const Ids &right) {
  using enum graph::Op;
  const std::optional<FusedParts> fused = fusedPartsOf(op, type);
  if (!fused) return std::nullopt;
  // a b + c d, or a b - c d.
  auto part = [&](Fused which, graph::Op sum, Id a, Id b, Id c, Id d) {
    if (which == Fused::Neither)
      return out.apply(sum, {out.apply(Mul, {a, b}), out.apply(Mul, {c, d})});
    if (sum == Sub) c = out.apply(Neg, c);
    return which == Fused::First ? out.apply(MulAdd, {a, b, out.apply(Mul, {c, d})})
                                 : out.apply(MulAdd, {c, d, out.apply(Mul, {a, b})});
  };
  Ids product{part((*fused)[0], Sub, left[0], right[0], left[1], right[1]),
              part((*fused)[1], Add, left[0], right[1], left[1], right[0])};
  for (Id half : product) mustBeFinite(half, {left[0], left[1], right[0], right[1]});
  return product;
}

std::optional<Ids> Translator::complexArithmetic(Operator op, const Type &type,
                                                 llvm::ArrayRef<Value> operands) {
  const bool multiplies = op == Operator::Multiply;
  if ((!multiplies && op != Operator::Add && op != Operator::Subtract) || observed().isUnusual)
    return std::nullopt;
  const Ids left = convert(operands[0], type.number), right = convert(operands[1], type.number);
  const bool keepsReal = type.mayBePython() && keepsRealOperandsReal();
  const bool isLeftReal = keepsReal && !isComplex(operands[0].type->number),
             isRightReal = keepsReal && !isComplex(operands[1].type->number);
  if (multiplies && !isLeftReal && !isRightReal) return complexProduct(op, type, left, right);

  const graph::Op each = graphOpOf(op).value_or(graph::Op::Add);
  Ids result{out.apply(each, {left[0], right[0]})};
  if (multiplies || (!isLeftReal && !isRightReal))
    result.push_back(out.apply(each, {left[!isLeftReal], right[!isRightReal]}));
  else
    result.push_back(isRightReal           ? left[1]
                     : op == Operator::Add ? right[1]
                                           : out.apply(graph::Op::Neg, right[1]));
  for (int half : {0, 1}) mustBeFinite(result[half], {left[half], right[half]});
  return result;
}

} // namespace sot::loops
