#include "opcode/segment/operand.h"

#include <fmt/format.h>

#include <stdexcept>

namespace sot {

bool Operand::operator==(const Operand &other) const {
  return kind == other.kind && index == other.index && object == other.object &&
         (!size || *size == *other.size) && (!items || *items == *other.items);
}

void Operand::walk(llvm::function_ref<void(const Operand &)> visit) const {
  visit(*this);
  if (items)
    for (const Operand &item : *items) item.walk(visit);
}

Object assemble(const Operand &operand, llvm::function_ref<Object(const Operand &)> part) {
  OwnedList items;
  for (const Operand &item : *operand.items) items.add(part(item));
  if (operand.kind == Operand::Slice) return own(PySlice_New(items[0], items[1], items[2]));
  return operand.kind == Operand::Tuple ? makeTuple(items) : makeList(items);
}

Object evaluate(const Operand &operand, const Registers &registers) {
  switch (operand.kind) {
  case Operand::Null: return {};
  case Operand::Constant:
  case Operand::Register: return share(peek(operand, registers));
  case Operand::Size: return integer(operand.size->evaluate(registers.symbols).value());
  case Operand::Tuple:
  case Operand::List:
  case Operand::Slice: {
    Object built =
        assemble(operand, [&](const Operand &item) { return evaluate(item, registers); });
    return operand.object ? callObject(operand.object, {{built.get()}}) : built;
  }
  default: throw std::logic_error("an operand of an exit was used outside it");
  }
}

Object tryCallWith(PyObject *callable, llvm::ArrayRef<Operand> arguments, PyObject *names,
                   const Registers &registers) {
  OwnedList values;
  for (const Operand &argument : arguments) values.add(evaluate(argument, registers));
  return Object::steal(tryCall(callable, {values, names}));
}

std::string describe(const Operand &operand) {
  if (operand.kind == Operand::Constant) return describeObject(operand.object);
  if (operand.kind == Operand::Size) return operand.size->str();
  if (!operand.items) return fmt::format("%{}", operand.index);
  const std::string items = describe(*operand.items);
  if (operand.kind == Operand::List) return fmt::format("[{}]", items);
  if (operand.kind == Operand::Slice) return fmt::format("slice({})", items);
  return fmt::format("({}{})", items, operand.items->size() == 1 ? "," : "");
}

std::string describe(const Operands &operands) {
  std::string items;
  for (const Operand &item : operands) items += (items.empty() ? "" : ", ") + describe(item);
  return items;
}

} // namespace sot
