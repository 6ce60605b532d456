// A copy of a counted loop that does one iteration at a time, and keeps the exits that depend on
// data.
#include "graph/cpu/counted_loop.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

namespace sot::graph {
namespace {

/// The last store of every iteration.
llvm::StoreInst *lastStore(const CountedLoop &counted) {
  for (llvm::BasicBlock *block = counted.loop.getLoopLatch(); block && counted.loop.contains(block);
       block = block->getSinglePredecessor())
    for (llvm::Instruction &each : llvm::reverse(*block))
      if (each.mayWriteToMemory()) return llvm::dyn_cast<llvm::StoreInst>(&each);
  return nullptr;
}

/// A load, before any store, of what `store` wrote in the iteration before.
llvm::LoadInst *findRecurrence(const CountedLoop &counted, llvm::StoreInst &store) {
  const auto target = counted.linear(store.getPointerOperand());
  for (llvm::BasicBlock *block : counted.blocks)
    for (llvm::Instruction &each : *block) {
      if (!target || each.mayWriteToMemory()) return nullptr;
      auto *load = llvm::dyn_cast<llvm::LoadInst>(&each);
      const auto source = load ? counted.linear(load->getPointerOperand()) : std::nullopt;
      if (source && source->step == target->step &&
          load->getType() == store.getValueOperand()->getType() &&
          counted.evolution.getMinusSCEV(source->start, target->start) ==
              counted.evolution.getConstant(llvm::APInt(64, -target->step)))
        return load;
    }
  return nullptr;
}

/// Has the load take `stored` instead, but for the first iteration.
void forward(llvm::LoadInst &load, llvm::Value *stored, llvm::Value *iteration) {
  llvm::BasicBlock *before = load.getParent();
  llvm::Instruction *rare = llvm::SplitBlockAndInsertIfThen(
      llvm::IRBuilder<>(&load).CreateIsNull(iteration), &load, false,
      llvm::MDBuilder(load.getContext()).createUnlikelyBranchWeights());
  llvm::PHINode *either = llvm::PHINode::Create(load.getType(), 2, "", load.getIterator());
  load.replaceAllUsesWith(either);
  load.moveBefore(rare);
  either->addIncoming(&load, rare->getParent());
  either->addIncoming(stored, before);
}

} // namespace

void addScalarCopy(CountedLoop &counted) {
  const llvm::Loop &loop = counted.loop;
  llvm::BasicBlock *before = loop.getLoopPreheader(), *latch = loop.getLoopLatch();
  llvm::BasicBlock *entry = counted.newBlock(), *head = counted.newBlock();
  llvm::ValueToValueMapTy copies;
  auto copyOf = [&](llvm::Value *value) -> llvm::Value * {
    llvm::Value *copy = copies.lookup(value);
    return copy ? copy : value;
  };
  llvm::SmallVector<llvm::BasicBlock *> blocks;
  for (llvm::BasicBlock *block : counted.blocks) {
    copies[block] = blocks.emplace_back(llvm::CloneBasicBlock(block, copies));
    blocks.back()->insertInto(head->getParent(), loop.getHeader());
  }
  auto replace = [&](llvm::Value *original, llvm::Value *value) {
    llvm::Value *copy = std::exchange(copies[original], value);
    if (copy) llvm::cast<llvm::Instruction>(copy)->eraseFromParent();
  };
  llvm::BasicBlock *tail = counted.newBlock(), *done = counted.newBlock();
  llvm::IRBuilder<> build(entry);
  llvm::Value *zero = build.getInt64(0);

  // What the iterations hand on: the number of the next, and pairs of a phi and its next value.
  llvm::PHINode *iteration = llvm::PHINode::Create(zero->getType(), 2, "", head);
  llvm::SmallVector<std::pair<llvm::PHINode *, llvm::Value *>> carried;
  auto carry = [&](llvm::Value *first, llvm::Value *next) {
    llvm::PHINode *phi = llvm::PHINode::Create(first->getType(), 2, "", head->begin());
    phi->addIncoming(first, entry);
    return carried.emplace_back(phi, next).first;
  };
  // A round trip through memory would lie on the loop's critical path.
  llvm::StoreInst *store = lastStore(counted);
  llvm::LoadInst *load = store ? findRecurrence(counted, *store) : nullptr;
  llvm::Value *stored =
      load ? carry(llvm::Constant::getNullValue(load->getType()), store->getValueOperand())
           : nullptr;
  build.CreateBr(head);
  build.SetInsertPoint(head);
  // Counters that only the exits need then take no registers.
  for (llvm::PHINode &phi : loop.getHeader()->phis())
    replace(&phi, counted.linear(&phi) ? counted.valueAt(build, &phi, iteration)
                                       : carry(phi.getIncomingValueForBlock(before),
                                               phi.getIncomingValueForBlock(latch)));
  build.CreateBr(blocks.front());
  for (auto [condition, outcome] : counted.decided) replace(condition, outcome);
  llvm::remapInstructionsInBlocks(blocks, copies);

  llvm::cast<llvm::BasicBlock>(copies[latch])
      ->getTerminator()
      ->replaceSuccessorWith(blocks.front(), tail);
  build.SetInsertPoint(tail);
  llvm::Value *next = build.CreateNUWAdd(iteration, build.getInt64(1));
  build.CreateCondBr(build.CreateICmpNE(next, counted.count), head, done);
  iteration->addIncoming(zero, entry);
  iteration->addIncoming(next, tail);
  for (auto [phi, value] : carried) phi->addIncoming(copyOf(value), tail);

  llvm::SmallVector<llvm::Loop::Edge> exits;
  loop.getExitEdges(exits);
  for (auto [from, to] : exits)
    for (llvm::PHINode &phi : to->phis())
      phi.addIncoming(copyOf(phi.getIncomingValueForBlock(from)),
                      llvm::cast<llvm::BasicBlock>(copies[from]));
  build.SetInsertPoint(done);
  counted.resumeFrom(done, [&](llvm::PHINode &phi) {
    llvm::Value *value = counted.valueAt(build, &phi, counted.count);
    return value ? value : copyOf(phi.getIncomingValueForBlock(latch));
  });
  counted.enterCopyIf(counted.preheader.CreateIsNotNull(counted.count), entry);
  if (load) forward(*llvm::cast<llvm::LoadInst>(copies[load]), stored, iteration);
}

} // namespace sot::graph
