// The numbers in PyTorch's and Paddle's tensors without axes. Where a framework has a way of its
// own with some values, machine code leaves.
#include "opcode/loops/runtime/entry_points.h"
#include "opcode/loops/tensors.h"
#include "opcode/loops/translate/translator.h"

#include <llvm/Support/SaveAndRestore.h>

namespace sot::loops {

namespace {

bool isPythonReal(const Value &value) {
  return value.is(Kind::Number) && value.type->mayBePython() && !isComplex(value.type->number);
}

Value asNumPys(int number, Id value) { return {numberType(number, Flavor::NumPy), {value}}; }

} // namespace

void Translator::noteTensorCall() {
  // Far less than it saves, since running out of fuel now and then means leaving.
  constexpr int64_t fuelOfTensorCall = 60;
  path.fuelDue += fuelOfTensorCall;
  ++code->operations;
}

Id Translator::contentsOf(const Value &element) {
  const Id isResult = out.apply(graph::Op::Equal, {element.fields[ArrayObject], out.integer(0)});
  if (out.literalOf(isResult) == 1) return element.fields[ElementValue];
  return out.select(
      isResult, element.fields[ElementValue],
      out.load(dtypeOf(element.type->number), element.fields[ArrayData], out.integer(0)));
}

Value Translator::itemOf(const Value &element, std::optional<int> number) {
  const int own = element.type->number;
  const int wide = number.value_or(own == NPY_BOOL          ? NPY_BOOL
                                   : PyTypeNum_ISFLOAT(own) ? NPY_DOUBLE
                                                            : NPY_INT64);
  noteTensorCall();
  return {numberType(wide, Flavor::Python), {out.cast(contentsOf(element), dtypeOf(wide))}};
}

Id Translator::truthOfElement(const Value &element) {
  const Id value = contentsOf(element);
  if (element.type->number != NPY_BOOL && rulesOf(element.type->cls).testsLoosely)
    require(out.apply(graph::Op::GreaterEqual, {value, out.number(out.dtypeOf(value), 0)}));
  noteTensorCall();
  return out.cast(value, DType::Bool);
}

/// An element or a Python number in another dtype, if it fits.
Value Translator::convertForTensor(const TensorRules &rules, const Value &operand, int number) {
  const Id value = operand.isElement() ? contentsOf(operand) : operand.fields[0];
  if (!operand.isElement() && rules.readsIntsAsFloats) requireExactAsDouble(value);
  const llvm::SaveAndRestore checked(traps, unsigned{graph::TrapOverflow});
  return asNumPys(number, convertReal(value, dtypeOf(number)));
}

/// The rules for operands that are elements of one framework, or Python's real numbers.
const TensorRules &Translator::rulesFor(llvm::ArrayRef<Value> operands) {
  PyTypeObject *cls =
      llvm::find_if(operands, [](auto &one) { return one.is(Kind::Tensor); })->type->cls;
  for (const Value &operand : operands) {
    if (operand.isElement() ? operand.type->cls != cls : !isPythonReal(operand))
      throw Decline{"a tensor has axes, or meets something other than a Python number"};
    if (operand.type->flavor == Flavor::Either) splitFlavor(operand);
  }
  return rulesOf(cls);
}

Value Translator::tensorOperator(Operator op, llvm::ArrayRef<Value> given) {
  Values operands;
  for (const Value &operand : given) operands.push_back(asNumber(operand));
  const TensorRules &rules = rulesFor(operands);
  const Type *type = resultOf(infoOf(op).function, operands);
  const Type *common = isComparison(op) ? resultOf(infoOf(Operator::Add).function, operands) : type;
  const std::optional<Value> number =
      type && type->is(Kind::Tensor) && type->rank == 0 && common && common->is(Kind::Tensor)
          ? computeOnElements(rules, op, common->number, operands)
          : std::nullopt;
  if (!number || number->type->number != type->number)
    throw Decline{"the operator has no native version for such tensors"};
  noteTensorCall();
  // Loads and stores through its address go to no purpose, and need no branch.
  const Id nowhere = out.apply(graph::Op::Add, {cellsParameter, offsetOf(scratchCell(), 0)});
  return {type, {out.integer(0), newSerial(), nowhere, out.integer(0), number->fields[0]}};
}

std::optional<Value> Translator::computeOnElements(const TensorRules &rules, Operator op,
                                                   int number, llvm::ArrayRef<Value> operands) {
  using enum graph::Op;
  const DType dtype = dtypeOf(number);
  Values sides;
  for (const Value &operand : operands) sides.push_back(convertForTensor(rules, operand, number));
  const bool hasNumber = !operands.front().isElement() || !operands.back().isElement();
  // Nothing warns, and integers wrap around.
  const llvm::SaveAndRestore silence(traps, 0U);
  switch (op) {
  case Operator::Plus:
  case Operator::MatMul:
  case Operator::LeftShift:
  case Operator::RightShift: return std::nullopt;
  case Operator::FloorDivide:
  case Operator::Modulo:
    if (isFloat(dtype)) return std::nullopt;
    break;
  case Operator::Power:
    if (!rules.squaresByProduct || operands[1].type != numberType(NPY_INT64, Flavor::Python) ||
        out.literalOf(operands[1].fields[0]) != 2)
      return std::nullopt;
    return translateOperator(Operator::Multiply, {sides[0], sides[0]});
  case Operator::Divide:
    if (!isFloat(dtype)) return std::nullopt;
    if (operands[0].isElement() || !rules.dividesByReciprocal) break;
    sides[1].fields[0] = out.apply(Div, {out.number(dtype, 1), sides[1].fields[0]});
    return translateOperator(Operator::Multiply, sides);
  case Operator::Equal:
  case Operator::NotEqual:
    if (rules.testsLoosely && isFloat(dtype)) {
      constexpr double farApart = 2e-8;
      const Ids both{sides[0].fields[0], sides[1].fields[0]};
      require(out.either(
          out.apply(Equal, both),
          out.apply(Greater, {out.apply(Abs, out.apply(Sub, both)), out.number(dtype, farApart)})));
    }
    break;
  default: break;
  }
  std::optional<Value> result = translateOperator(op, sides);
  if (result && rules.scalesWithBias && isFloat(dtype) &&
      (op == Operator::Negate || (op == Operator::Multiply && hasNumber)))
    result->fields[0] = out.apply(Add, {result->fields[0], out.number(dtype, 0)});
  return result;
}

void Translator::storeElement(const Value &element, Id value) {
  if (!element.type->isWritable) throw Decline{"a tensor cannot be written in this mode"};
  if (out.literalOf(element.fields[ArrayObject]) == 0) return;
  beginEffect();
  callHelper(DType::I64, noteWrite, {runParameter, element.fields[ArrayObject]});
  out.store(element.fields[ArrayData], out.integer(0), value);
}

void Translator::assignElement(const Value &element, const Value &given) {
  const Value value = asNumber(given);
  const TensorRules &rules = rulesFor({element, value});
  const Id stored = convertForTensor(rules, value, element.type->number).fields[0];
  if (rules.readsIntsAsFloats && value.type->isInteger() && element.type->number == NPY_INT32)
    require(out.apply(graph::Op::Equal,
                      {out.cast(out.cast(stored, DType::F32), DType::I64), value.fields[0]}));
  storeElement(element, stored);
}

/// For an operator that changes the element on its left. Every value that is the same result gets
/// the new number, and a new serial in case an object has been made of the old one.
bool Translator::updateElement(Operator written) {
  using enum graph::Op;
  const Value target = peekLazily(2);
  if (!isInPlace(written) || !target.is(Kind::Tensor) ||
      !_PyType_Lookup(target.type->cls, infoOf(written).method))
    return false;
  const Values operands{target, asNumber(peekLazily(1))};
  const Value result = tensorOperator(plainForm(written), operands);
  if (!resultOf(infoOf(written).function, operands)) throw Decline{"the update is refused"};
  const Id value =
      convertForTensor(rulesOf(target.type->cls), result, target.type->number).fields[0];
  storeElement(target, value);
  const Id isResult = out.apply(Equal, {target.fields[ArrayObject], out.integer(0)});
  for (Value &other : path.slots)
    if (other.type)
      forEachTensor(*other.type, [&](const Type &type, int first, int) {
        if (type.rank > 0 || type.number != target.type->number) return;
        Id &number = other.fields[first + ArraySerial], &own = other.fields[first + ElementValue];
        const Id isSame =
            out.both(isResult, out.apply(Equal, {number, target.fields[ArraySerial]}));
        number = out.select(isSame, result.fields[ArraySerial], number);
        own = out.select(isSame, value, own);
      });
  drop(1), advance();
  return true;
}

} // namespace sot::loops
