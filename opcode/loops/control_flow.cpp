#include "opcode/loops/control_flow.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::loops {

namespace {

llvm::SmallVector<int, 2> successorsOf(const DecodedCode &code, int index) {
  const Instruction &instruction = code.instructions[index];
  llvm::SmallVector<int, 2> next;
  if (instruction.target >= 0) next.push_back(instruction.target);
  if (!llvm::is_contained({Op::Jump, Op::Return, Op::Raise, Op::Reraise}, instruction.op) &&
      index + 1 < std::ssize(code.instructions))
    next.push_back(index + 1);
  return next;
}

} // namespace

std::vector<int> loopHeads(const DecodedCode &code) {
  std::vector<int> heads;
  for (auto [index, jump] : llvm::enumerate(code.instructions))
    if (jump.closesLoop(static_cast<int>(index))) heads.push_back(jump.target);
  llvm::sort(heads);
  heads.erase(llvm::unique(heads), heads.end());
  return heads;
}

llvm::BitVector loopBody(const DecodedCode &code, int head) {
  const auto count = static_cast<int>(code.instructions.size());
  llvm::BitVector reached(count), returns(count);
  std::vector<llvm::SmallVector<int, 2>> predecessors(count);
  auto spread = [&](llvm::BitVector &seen, auto neighbours) {
    for (std::vector<int> work{head}; !work.empty();) {
      const int index = work.back();
      work.pop_back();
      for (int next : neighbours(index))
        if (next >= head && !seen[next]) {
          seen.set(next);
          if (next != head) work.push_back(next);
        }
    }
  };
  spread(reached, [&](int index) {
    const auto next = successorsOf(code, index);
    for (int successor : next) predecessors[successor].push_back(index);
    return next;
  });
  spread(returns, [&](int index) { return predecessors[index]; });
  return returns;
}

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
