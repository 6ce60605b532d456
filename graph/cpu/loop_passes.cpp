#include "graph/cpu/loop_passes.h"

#include "graph/cpu/counted_loop.h"

#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/ProfDataUtils.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/LoopSimplify.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

namespace sot::graph {
namespace {

void runPasses(llvm::Function &function, llvm::TargetMachine &machine,
               llvm::ArrayRef<llvm::Pass *> list) {
  llvm::legacy::FunctionPassManager passes(function.getParent());
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  for (llvm::Pass *pass : list) passes.add(pass);
  passes.doInitialization();
  passes.run(function);
  passes.doFinalization();
}

/// Of a branch that is hardly ever taken.
llvm::BasicBlock *usualSuccessor(const llvm::BasicBlock &block) {
  uint64_t taken = 0, passed = 0;
  if (!llvm::extractBranchWeights(*block.getTerminator(), taken, passed)) return nullptr;
  return block.getTerminator()->getSuccessor(taken < passed ? 1 : 0);
}

/// The blocks of an arm that only computes and checks a little, and has a check. Otherwise none.
llvm::SmallVector<llvm::BasicBlock *> checkedArm(llvm::BasicBlock *block) {
  constexpr size_t kMostInstructions = 12;
  llvm::SmallVector<llvm::BasicBlock *> arm;
  size_t size = 0;
  for (; block->getSinglePredecessor(); block = usualSuccessor(*block)) {
    if ((size += block->size()) > kMostInstructions ||
        !llvm::all_of(llvm::drop_end(*block), [](const llvm::Instruction &each) {
          return llvm::isSafeToSpeculativelyExecute(&each) && !each.mayReadFromMemory();
        }))
      return {};
    if (block->getSingleSuccessor()) return arm;
    if (!usualSuccessor(*block)) return {};
    arm.push_back(block);
  }
  return arm;
}

/// Moves the work and the checks of a short arm before its branch, which can then become a select.
void speculateChecks(llvm::BranchInst &branch, unsigned way) {
  for (llvm::BasicBlock *block : checkedArm(branch.getSuccessor(way))) {
    auto *check = llvm::cast<llvm::BranchInst>(block->getTerminator());
    llvm::BasicBlock *usual = usualSuccessor(*block), *before = branch.getParent();
    if (check->getSuccessor(0) == usual) {
      check->setCondition(llvm::IRBuilder<>(check).CreateNot(check->getCondition()));
      check->swapSuccessors();
    }
    llvm::BasicBlock *after = llvm::SplitBlock(before, &branch);
    before->getTerminator()->eraseFromParent();
    before->splice(before->end(), block);
    llvm::IRBuilder<> build(check);
    llvm::Value *isTaken =
        way == 0 ? branch.getCondition() : build.CreateNot(branch.getCondition());
    // As a select, this would be split into two branches again.
    check->setCondition(build.CreateAnd(isTaken, build.CreateFreeze(check->getCondition())));
    check->setSuccessor(1, after);
    check->getSuccessor(0)->replacePhiUsesWith(block, before);
    llvm::BranchInst::Create(usual, block);
  }
}

/// A call would outweigh the checks, unless it is seldom made. A long body takes long to compile.
bool gainsFromCopy(const llvm::Loop &loop, const llvm::DominatorTree &dominators) {
  constexpr size_t kMostInstructions = 400;
  size_t size = 0;
  for (const llvm::BasicBlock *block : loop.blocks())
    for (const llvm::Instruction &each : *block)
      if (++size > kMostInstructions ||
          (llvm::isa<llvm::CallInst>(each) && each.mayWriteToMemory() &&
           dominators.dominates(block, loop.getLoopLatch())))
        return false;
  return true;
}

void copyCountedLoops(llvm::Function &function, llvm::TargetMachine &machine,
                      unsigned vectorBytes) {
  // With fewer than these, counting costs a short loop more than it saves a long one. The first
  // two are the loop's own test and that of its fuel.
  constexpr size_t kLeastForVectors = 2, kLeastChecks = 3;
  constexpr int64_t kLeastIterations = 8;
  const llvm::TargetTransformInfo costs = machine.getTargetTransformInfo(function);
  const llvm::TargetLibraryInfoImpl knownFunctions(machine.getTargetTriple());
  llvm::TargetLibraryInfo library(knownFunctions);
  llvm::DominatorTree dominators(function);
  llvm::LoopInfo loops(dominators);
  llvm::SmallVector<llvm::BasicBlock *> heads;
  for (const llvm::Loop *loop : loops.getLoopsInPreorder())
    if (loop->isInnermost()) heads.push_back(loop->getHeader());
  for (llvm::BasicBlock *head : heads) {
    llvm::Loop &loop = *loops.getLoopFor(head);
    llvm::simplifyLoop(&loop, &dominators, &loops, nullptr, nullptr, nullptr, false);
    if (!loop.isInnermost() || !loop.isLoopSimplifyForm() || !gainsFromCopy(loop, dominators))
      continue;
    llvm::formLCSSA(loop, dominators, &loops, nullptr);
    {
      llvm::AssumptionCache assumptions(function);
      llvm::ScalarEvolution evolution(function, library, assumptions, dominators, loops);
      if (const auto *most =
              llvm::dyn_cast<llvm::SCEVConstant>(evolution.getConstantMaxBackedgeTakenCount(&loop));
          most && most->getAPInt().ult(kLeastIterations))
        continue;
      CountedLoop counted(loop, loops, evolution);
      if (counted.decided.size() < kLeastForVectors) continue;
      if (!addVectorCopy(counted, costs, vectorBytes) && counted.decided.size() >= kLeastChecks)
        addScalarCopy(counted);
    }
    dominators.recalculate(function);
    loops = llvm::LoopInfo(dominators);
  }
}

} // namespace

void optimizeLoops(llvm::Function &function, llvm::TargetMachine &machine, unsigned vectorBytes) {
  runPasses(function, machine,
            {llvm::createCFGSimplificationPass(), llvm::createPromoteMemoryToRegisterPass(),
             llvm::createEarlyCSEPass(), llvm::createInstSimplifyLegacyPass(),
             llvm::createLICMPass(), llvm::createCFGSimplificationPass()});
  llvm::SmallVector<llvm::BranchInst *> branches;
  for (llvm::BasicBlock &block : function)
    if (auto *branch = llvm::dyn_cast<llvm::BranchInst>(block.getTerminator());
        branch && branch->isConditional() && !usualSuccessor(block))
      branches.push_back(branch);
  for (llvm::BranchInst *branch : branches)
    for (const unsigned way : {0, 1}) speculateChecks(*branch, way);
  // With their common code taken out, short branches become selects.
  runPasses(function, machine,
            {llvm::createCFGSimplificationPass(
                 llvm::SimplifyCFGOptions().hoistCommonInsts(true).sinkCommonInsts(true)),
             llvm::createEarlyCSEPass()});
  copyCountedLoops(function, machine, vectorBytes);
  runPasses(function, machine,
            {llvm::createEarlyCSEPass(), llvm::createInstSimplifyLegacyPass(),
             llvm::createCFGSimplificationPass()});
  // The code generator would turn those on a critical path into branches, which data mispredicts.
  llvm::MDNode *unpredictable = llvm::MDBuilder(function.getContext()).createUnpredictable();
  for (llvm::Instruction &each : llvm::instructions(function))
    if (llvm::isa<llvm::SelectInst>(each))
      each.setMetadata(llvm::LLVMContext::MD_unpredictable, unpredictable);
}

} // namespace sot::graph
