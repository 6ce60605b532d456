#include "opcode/cpython/internals.h"

#include "opcode/cpython/loop_nest.h"
#include "opcode/cpython/watch.h"

#include <llvm/ADT/BitVector.h>

#include <memory>

namespace sot {

namespace {

using Edges = std::vector<llvm::SmallVector<int, 2>>;

bool fallsThrough(Op op) {
  return op != Op::Jump && op != Op::Return && op != Op::Raise && op != Op::Reraise;
}

/// What lies at least one edge away from `start`.
llvm::BitVector reachedFrom(int start, const Edges &edges) {
  llvm::BitVector reached(edges.size());
  for (llvm::SmallVector<int> work{start}; !work.empty();)
    for (const int next : edges[work.pop_back_val()])
      if (!reached[next]) {
        reached.set(next);
        work.push_back(next);
      }
  return reached;
}

LoopNest findLoops(const DecodedCode &code) {
  const auto count = static_cast<int>(code.instructions.size());
  LoopNest nest{std::vector(count, -1), std::vector(count, false), std::vector(count, 0)};
  Edges forward(count), backward(count);
  for (int index = 0; index < count; ++index) {
    const Instruction &instruction = code.instructions[index];
    if (instruction.op == Op::Return) continue;
    if (instruction.closesLoop(index)) nest.isHead[instruction.target] = true;
    for (const int next : {fallsThrough(instruction.op) ? index + 1 : -1, instruction.target,
                           instruction.handler.target})
      if (next >= 0 && next < count) {
        forward[index].push_back(next);
        backward[next].push_back(index);
      }
  }
  for (int head = 0; head < count; ++head) {
    if (!nest.isHead[head] || nest.outermost[head] >= 0) continue;
    llvm::BitVector body = reachedFrom(head, forward);
    body &= reachedFrom(head, backward);
    for (const unsigned index : body.set_bits()) nest.outermost[index] = head;
    // From 3.12 a handler lies at the end of the code, and jumps back to what follows its `try`.
    nest.isHead[head] = body.any();
  }
  // Going backwards, the latest back edge that spans an instruction is that of its innermost loop.
  llvm::SmallVector<int> open;
  for (int index = count; index-- > 0;) {
    const Instruction &instruction = code.instructions[index];
    if (instruction.closesLoop(index)) open.push_back(instruction.target);
    if (!open.empty() && nest.outermost[index] >= 0) ++nest.length[open.back()];
    llvm::erase(open, index);
  }
  return nest;
}

} // namespace

const LoopNest &loopNestOf(PyCodeObject *code) {
  static const CodeSlot slot([](void *stored) { delete static_cast<LoopNest *>(stored); });
  const DecodedCode &decoded = decode(code);
  if (void *stored = slot.get(code)) return *static_cast<LoopNest *>(stored);
  auto nest = std::make_unique<LoopNest>(findLoops(decoded));
  slot.set(code, nest.get());
  return *nest.release();
}

} // namespace sot
