#include "opcode/cpython/internals.h"

#include "opcode/cpython/loop_nest.h"
#include "opcode/cpython/watch.h"

#include <memory>

namespace sot {

namespace {

using Edges = std::vector<llvm::SmallVector<int, 2>>;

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

struct FlowGraph {
  /// Of the instructions from `first` on.
  FlowGraph(const DecodedCode &code, int first, bool hasHandlers)
      : forward(code.instructions.size()), backward(forward.size()) {
    for (int index = first; index < std::ssize(forward); ++index) {
      const Instruction &instruction = code.instructions[index];
      // Only CPython can suspend a frame that it has begun.
      if (instruction.op == Op::Yield) continue;
      llvm::SmallVector<int, 2> targets = successorsOf(code, index);
      if (hasHandlers && instruction.op != Op::Return)
        targets.push_back(instruction.handler.target);
      for (const int next : targets)
        if (next >= first) {
          forward[index].push_back(next);
          backward[next].push_back(index);
        }
    }
  }

  llvm::BitVector cyclesThrough(int index) const {
    return reachedFrom(index, forward) &= reachedFrom(index, backward);
  }

  Edges forward, backward;
};

LoopNest findLoops(const DecodedCode &code) {
  const auto count = static_cast<int>(code.instructions.size());
  LoopNest nest{std::vector(count, -1), std::vector(count, false), std::vector(count, 0)};
  const FlowGraph flow(code, 0, true);
  for (int index = 0; index < count; ++index)
    if (const Instruction &jump = code.instructions[index]; jump.closesLoop(index))
      nest.isHead[jump.target] = true;
  for (int head = 0; head < count; ++head) {
    if (!nest.isHead[head] || nest.outermost[head] >= 0) continue;
    const llvm::BitVector body = flow.cyclesThrough(head);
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

llvm::SmallVector<int, 2> successorsOf(const DecodedCode &code, int index) {
  const Instruction &instruction = code.instructions[index];
  llvm::SmallVector<int, 2> next;
  if (instruction.target >= 0) next.push_back(instruction.target);
  if (!llvm::is_contained({Op::Jump, Op::Return, Op::Raise, Op::Reraise}, instruction.op) &&
      index + 1 < std::ssize(code.instructions))
    next.push_back(index + 1);
  return next;
}

llvm::BitVector loopBody(const DecodedCode &code, int head) {
  return FlowGraph(code, head, false).cyclesThrough(head);
}

const LoopNest &loopNestOf(PyCodeObject *code) {
  static const CodeSlot slot([](void *stored) { delete static_cast<LoopNest *>(stored); });
  const DecodedCode &decoded = decode(code);
  if (void *stored = slot.get(code)) return *static_cast<LoopNest *>(stored);
  auto nest = std::make_unique<LoopNest>(findLoops(decoded));
  slot.set(code, nest.get());
  return *nest.release();
}

} // namespace sot
