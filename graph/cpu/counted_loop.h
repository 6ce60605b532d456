// An innermost loop with side exits, and how many of its iterations are sure to pass its checks of
// counters. A copy without those checks can run these, and the loop itself runs what is left.
#pragma once

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/ScalarEvolutionExpander.h>

namespace llvm {
class TargetTransformInfo;
}

namespace sot::graph {

class CountedLoop {
public:
  /// A value that is `start + step * k` in iteration `k`.
  struct Linear {
    const llvm::SCEV *start = nullptr;
    int64_t step = 0;
  };

  /// The loop has a preheader and one latch, and its values leave it through phis.
  CountedLoop(llvm::Loop &loop, llvm::LoopInfo &loops, llvm::ScalarEvolution &evolution);

  std::optional<Linear> linear(llvm::Value *value) const;
  /// Computed in the preheader.
  llvm::Value *expand(const llvm::SCEV *invariant);
  /// What a linear value is in an iteration, or null for any other.
  llvm::Value *valueAt(llvm::IRBuilderBase &where, llvm::Value *value, llvm::Value *iteration);
  llvm::BasicBlock *newBlock() const;

  /// Goes to `copy` instead of the loop if the condition holds.
  void enterCopyIf(llvm::Value *condition, llvm::BasicBlock *copy);
  /// Ends a block of the copy. The loop goes on with the values that `state` gives for its phis.
  void resumeFrom(llvm::BasicBlock *block,
                  llvm::function_ref<llvm::Value *(llvm::PHINode &)> state);

  llvm::Loop &loop;
  llvm::ScalarEvolution &evolution;
  /// Each comes after those that lead to it.
  std::vector<llvm::BasicBlock *> blocks;
  llvm::IRBuilder<> preheader;
  /// The conditions that keep one value for `count` iterations.
  llvm::SmallDenseMap<llvm::Value *, llvm::Constant *> decided;
  llvm::Value *count = nullptr;

private:
  void decide(llvm::Value *condition, bool stays);
  bool decideComparison(llvm::ICmpInst &comparison, bool stays);
  bool decideOverflow(llvm::WithOverflowInst &operation);
  void requireAtStart(llvm::Value *condition);
  void stopBeforeWrap(const Linear &value, bool isSigned);
  void stopWithin(llvm::Value *room, int64_t step);

  llvm::SCEVExpander expander;
  llvm::Value *startsWell, *lastIteration;
};

/// False, with nothing of effect written, if the loop is not of the kind or would not gain.
bool addVectorCopy(CountedLoop &counted, const llvm::TargetTransformInfo &costs,
                   unsigned vectorBytes);
void addScalarCopy(CountedLoop &counted);

} // namespace sot::graph
