#include "opcode/loops/translate/writer.h"

#include "graph/ir/literal.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/CheckedArithmetic.h>
#include <llvm/Support/SaveAndRestore.h>

namespace sot::loops {

using graph::Operation;

namespace {

/// Tell apart the entries of a Numbering, besides their ops.
enum Numbered : uint16_t { Applied = 0, Exactly = 1 << 8, Converted = 2 << 8, Required = 3 << 8 };

std::optional<int64_t> foldIntegers(graph::Op op, int64_t a, int64_t b) {
  using enum graph::Op;
  switch (op) {
  case Add: return llvm::checkedAdd(a, b);
  case Sub: return llvm::checkedSub(a, b);
  case Mul: return llvm::checkedMul(a, b);
  case Equal: return a == b;
  case NotEqual: return a != b;
  case Less: return a < b;
  case LessEqual: return a <= b;
  case Greater: return a > b;
  case GreaterEqual: return a >= b;
  default: return std::nullopt;
  }
}

} // namespace

Id Writer::add(Operation operation, Section where) {
  if (block != 0 && where != Prologue) return function.append(block, std::move(operation));
  return sections[where].emplace_back(function.add(std::move(operation)));
}

Id Writer::parameter() {
  return function.parameters.emplace_back(function.add({Operation::ScalarParameter, DType::I64}));
}

Id Writer::constant(DType dtype, int64_t literal) {
  const auto [found, isNew] = constants.try_emplace({dtype, literal});
  if (isNew)
    found->second =
        add({.kind = Operation::Constant, .dtype = dtype, .literal = literal}, Prologue);
  return found->second;
}

Id Writer::number(DType dtype, double value) {
  return constant(dtype, isFloat(dtype)
                             ? graph::floatLiteral(dtype, value)
                             : graph::integerLiteral(dtype, static_cast<int64_t>(value)));
}

std::optional<int64_t> Writer::literalOf(Id id) const {
  return function[id].kind == Operation::Constant ? std::optional(function[id].literal)
                                                  : std::nullopt;
}

/// LLVM would do all this too. But the translator asks which values are constant, or the same.
std::optional<Id> Writer::simplify(graph::Op op, llvm::ArrayRef<Id> operands) {
  using enum graph::Op;
  const Id first = operands.front(), last = operands.back();
  const auto a = literalOf(first), b = literalOf(last);
  if (op == Select && (a || operands[1] == last)) return a == 1 ? operands[1] : last;
  if (dtypeOf(last) == DType::Bool) {
    if (op == Not && a) return truth(!*a);
    if ((op == And || op == Or) && (a || b))
      return (a ? *a : *b) == (op == And) ? (a ? last : first) : (a ? first : last);
  }
  if (dtypeOf(last) != DType::I64 || operands.size() != 2) return std::nullopt;
  if (const auto folded = a && b ? foldIntegers(op, *a, *b) : std::nullopt)
    return constant(info(op).is(graph::OpInfo::Tests) ? DType::Bool : DType::I64, *folded);
  if (((op == Add || op == Sub) && b == 0) || (op == Mul && (b == 1 || a == 0))) return first;
  if ((op == Add && a == 0) || (op == Mul && (a == 1 || b == 0))) return last;
  return std::nullopt;
}

Id Writer::apply(graph::Op op, llvm::ArrayRef<Id> operands) {
  if (const std::optional<Id> simple = simplify(op, operands)) return *simple;
  const auto [found, isNew] =
      numbering.try_emplace({Applied + static_cast<int>(op), operands.front(),
                             operands[operands.size() / 2], operands.back()});
  const DType dtype = info(op).is(graph::OpInfo::Tests) ? DType::Bool : dtypeOf(operands.back());
  if (isNew) found->second = add({Operation::Apply, dtype, op, llvm::SmallVector<Id, 3>(operands)});
  return found->second;
}

Id Writer::cast(Id value, DType to) {
  const DType from = dtypeOf(value);
  if (from == to) return value;
  if (const auto literal = literalOf(value); literal && !isFloat(from))
    return constant(to, graph::convertInteger(to, *literal, isSignedInteger(from)));
  const auto [found, isNew] =
      numbering.try_emplace({Converted + static_cast<int>(to), value, 0, 0});
  if (isNew) found->second = add({Operation::Apply, to, graph::Op::Cast, {value}});
  return found->second;
}

Id Writer::exact(graph::Op op, Id first, Id second, llvm::function_ref<Label()> overflow) {
  if (const std::optional<Id> simple = simplify(op, {first, second})) return *simple;
  const std::tuple key{Exactly + static_cast<int>(op), first, second, Id{}};
  if (const auto found = numbering.find(key); found != numbering.end()) return found->second;
  const Id result = add({Operation::Exact, dtypeOf(first), op, {first, second}, overflow()});
  return numbering[key] = result;
}

Id Writer::invoke(DType result, Id address, llvm::ArrayRef<Id> arguments) {
  Operation call{.kind = Operation::Invoke, .dtype = result, .operands = {address}};
  llvm::append_range(call.operands, arguments);
  return add(std::move(call));
}

Operation Writer::access(Operation::Kind kind, DType dtype, Id base, Id offset) {
  Operation operation{kind, dtype};
  const std::optional<int64_t> bytes = literalOf(offset);
  if (!bytes || function[base].kind != Operation::ScalarParameter) {
    operation.buffer =
        add({.kind = Operation::Address, .dtype = dtype, .operands = {base, offset}});
    return operation;
  }
  // Most accesses are to cells, which thus need one address for each dtype.
  const auto [found, isNew] = parameterBuffers.try_emplace({dtype, base});
  if (isNew)
    found->second =
        add({.kind = Operation::Address, .dtype = dtype, .operands = {base, integer(0)}}, Prologue);
  operation.buffer = found->second;
  operation.address.offset = *bytes / itemSize(dtype);
  return operation;
}

Id Writer::load(DType dtype, Id base, Id offset) {
  return add(access(Operation::Load, dtype, base, offset));
}

void Writer::store(Id base, Id offset, Id value) {
  Operation operation = access(Operation::Store, dtypeOf(value), base, offset);
  operation.operands = {value};
  add(std::move(operation));
}

Id Writer::variable(DType dtype) {
  return add({.kind = Operation::Variable, .dtype = dtype, .size = 1}, Prologue);
}

Id Writer::read(Id variable) {
  return add({.kind = Operation::Load, .dtype = dtypeOf(variable), .buffer = variable});
}

void Writer::write(Id variable, Id value) {
  // Variables are read at a label and written before a jump, so it still has what was read.
  if (function[value].kind == Operation::Load && function[value].buffer == variable) return;
  add({.kind = Operation::Store,
       .dtype = dtypeOf(variable),
       .operands = {value},
       .buffer = variable});
}

void Writer::place(Label label) { add({.kind = Operation::Label, .literal = label}); }
void Writer::jump(Label label) { add({.kind = Operation::Jump, .literal = label}); }

void Writer::jumpIf(Id condition, Label label, bool isRare) {
  add({.kind = Operation::Jump, .operands = {condition}, .literal = label, .isRare = isRare});
}

void Writer::require(Id condition, llvm::function_ref<Label()> otherwise) {
  if (literalOf(condition) == 1 || !numbering.try_emplace({Required, condition, 0, 0}).second)
    return;
  const Label label = otherwise();
  jumpIf(negation(condition), label, true);
}

void Writer::exit(llvm::ArrayRef<Id> values) {
  add({.kind = Operation::Exit, .operands = llvm::SmallVector<Id, 3>(values)});
}

void Writer::within(Section other, llvm::function_ref<void()> write) {
  const llvm::SaveAndRestore restore(section, other);
  Numbering outside = std::exchange(numbering, Numbering());
  write();
  numbering = std::move(outside);
}

graph::Function Writer::finish() && {
  for (const std::vector<Id> &operations : sections)
    llvm::append_range(function.blocks[0].operations, operations);
  return std::move(function);
}

} // namespace sot::loops
