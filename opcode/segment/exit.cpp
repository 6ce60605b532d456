#include "opcode/segment/exit.h"

#include "opcode/cpython/instruction.h"

namespace sot {

void Store::forEachOperand(llvm::function_ref<void(const Operand &)> visit) const {
  for (const Action &action : actions)
    for (const Operand &operand : action.operands) operand.walk(visit);
}

void perform(const Store &store, Registers &registers) {
  for (const Action &action : store.actions) {
    OwnedList operands;
    for (const Operand &operand : action.operands) operands.add(evaluate(operand, registers));
    Object made = action.function(operands);
    if (action.target >= 0) registers.values[action.target] = std::move(made);
  }
}

void Exit::forEachOperand(llvm::function_ref<void(const Operand &)> visit) const {
  forEachStateOperand(visit);
  for (const Store &store : stores) store.forEachOperand(visit);
}

void Exit::forEachStateOperand(llvm::function_ref<void(const Operand &)> visit) const {
  result.walk(visit);
  for (const Action &action : actions)
    for (const Operand &operand : action.operands) operand.walk(visit);
  for (const FrameState &frame : frames) {
    frame.function.walk(visit);
    frame.extra.walk(visit);
    for (const Operand &slot : frame.slots) slot.walk(visit);
  }
}

void takeExit(const Exit &exit, const Registers &registers, DeoptState &deopt) {
  OwnedList made;
  auto value = [&](const Operand &operand) -> Object {
    if (operand.kind == Operand::Kept) return {};
    return operand.kind == Operand::Made ? share(made[operand.index])
                                         : evaluate(operand, registers);
  };
  for (const Action &action : exit.actions) {
    OwnedList operands;
    for (const Operand &operand : action.operands) operands.add(value(operand));
    made.add(action.function(operands));
  }
  if (exit.kind == Exit::Return) deopt.value = value(exit.result);
  deopt.frames.reserve(exit.frames.size());
  for (const FrameState &state : exit.frames) {
    FrameValues &frame =
        deopt.frames.emplace_back(FrameValues{&state, value(state.function), value(state.extra)});
    for (const Operand &slot : state.slots) frame.slots.push_back(value(slot));
  }
}

PyObject *callWithPlaceholders(PyObject *function) {
  PyCodeObject *code = codeOfFunction(function);
  ObjectList keywords;
  for (int index = 0; index < code->co_kwonlyargcount; ++index)
    keywords.push_back(slotName(code, code->co_argcount + index));
  Object names = keywords.empty() ? Object() : makeTuple(keywords);
  // From 3.15 a generator expression begins to iterate over its argument at once.
  const Object empty = makeTuple({});
  const ObjectList values(code->co_argcount + keywords.size(), empty);
  return tryCall(function, {values, names});
}

} // namespace sot
