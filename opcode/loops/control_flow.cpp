#include "opcode/loops/control_flow.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::loops {

ControlFlow::ControlFlow(const DecodedCode &code, llvm::BitVector instructions)
    : code(code), body(std::move(instructions)), mergePoints(body.size()), heads(body.size()),
      assigned(code.localCount) {
  llvm::BitVector entered(body.size());
  const auto indices = llvm::to_vector_of<int>(body.set_bits());
  entered.set(indices.front());
  for (int index : indices) {
    const Instruction &instruction = code.instructions[index];
    for (int next : successorsOf(code, index))
      (entered[next] || next <= index ? mergePoints : entered).set(next);
    if (instruction.closesLoop(index)) heads.set(instruction.target);
    if (llvm::is_contained({Op::StoreLocal, Op::TakeLocal, Op::DeleteLocal}, instruction.op))
      assigned.set(instruction.arg);
    if (instruction.op == Op::LoadName || instruction.op == Op::StoreName)
      names.try_emplace(instruction.object, code.localCount + names.size());
  }
  live.assign(body.size(), llvm::BitVector(code.localCount + names.size()));
  for (bool changed = true; std::exchange(changed, false);)
    for (int index : llvm::reverse(indices)) {
      llvm::BitVector now(live[index].size());
      for (int next : successorsOf(code, index)) now |= live[next];
      switch (const Instruction &instruction = code.instructions[index]; instruction.op) {
      case Op::StoreLocal: now.reset(instruction.arg); break;
      case Op::StoreName: now.reset(names.lookup(instruction.object)); break;
      case Op::LoadName: now.set(names.lookup(instruction.object)); break;
      case Op::LoadLocal:
      case Op::TakeLocal:
      case Op::DeleteLocal:
      case Op::LoadCell:
      case Op::StoreCell: now.set(instruction.arg); break;
      default: break;
      }
      changed |= std::exchange(live[index], now) != now;
    }
}

bool ControlFlow::isLive(int index, PyObject *name) const {
  const auto found = names.find(name);
  return found == names.end() || isLive(index, found->second);
}

} // namespace sot::loops
