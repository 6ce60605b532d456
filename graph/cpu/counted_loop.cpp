#include "graph/cpu/counted_loop.h"

#include <llvm/Analysis/LoopIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PatternMatch.h>

namespace sot::graph {
namespace {

/// Both are so small that their product, and the differences of steps, cannot wrap.
constexpr int64_t kMostCountedIterations = int64_t{1} << 30, kLongestStep = int64_t{1} << 30;

} // namespace

CountedLoop::CountedLoop(llvm::Loop &loop, llvm::LoopInfo &loops, llvm::ScalarEvolution &evolution)
    : loop(loop), evolution(evolution), preheader(loop.getLoopPreheader()->getTerminator()),
      expander(evolution, loop.getHeader()->getDataLayout(), ""), startsWell(preheader.getTrue()),
      lastIteration(preheader.getInt64(kMostCountedIterations)) {
  llvm::LoopBlocksRPO order(&loop);
  order.perform(&loops);
  blocks.assign(order.begin(), order.end());
  for (llvm::BasicBlock *block : blocks)
    if (auto *branch = llvm::dyn_cast<llvm::BranchInst>(block->getTerminator());
        branch && loop.isLoopExiting(block))
      decide(branch->getCondition(), loop.contains(branch->getSuccessor(0)));
  count = preheader.CreateSelect(
      startsWell, preheader.CreateAdd(lastIteration, preheader.getInt64(1)), preheader.getInt64(0));
}

std::optional<CountedLoop::Linear> CountedLoop::linear(llvm::Value *value) const {
  if (!value->getType()->isPointerTy() && !value->getType()->isIntegerTy(64)) return std::nullopt;
  Linear found{evolution.getSCEV(value)};
  if (const auto *recurrence = llvm::dyn_cast<llvm::SCEVAddRecExpr>(found.start);
      recurrence && recurrence->getLoop() == &loop) {
    const auto *step = llvm::dyn_cast<llvm::SCEVConstant>(recurrence->getStepRecurrence(evolution));
    if (!step || step->getAPInt().abs().ugt(kLongestStep)) return std::nullopt;
    found = {recurrence->getStart(), step->getAPInt().getSExtValue()};
  }
  if (!evolution.isLoopInvariant(found.start, &loop) ||
      !expander.isSafeToExpandAt(found.start, &*preheader.GetInsertPoint()))
    return std::nullopt;
  return found;
}

llvm::Value *CountedLoop::expand(const llvm::SCEV *invariant) {
  return expander.expandCodeFor(invariant, nullptr, preheader.GetInsertPoint());
}

llvm::Value *CountedLoop::valueAt(llvm::IRBuilderBase &where, llvm::Value *value,
                                  llvm::Value *iteration) {
  const std::optional<Linear> line = linear(value);
  if (!line) return nullptr;
  llvm::Value *start = expand(line->start),
              *way = where.CreateMul(iteration, where.getInt64(line->step));
  return value->getType()->isPointerTy() ? where.CreatePtrAdd(start, way)
                                         : where.CreateAdd(start, way);
}

llvm::BasicBlock *CountedLoop::newBlock() const {
  llvm::BasicBlock *header = loop.getHeader();
  return llvm::BasicBlock::Create(header->getContext(), "", header->getParent(), header);
}

void CountedLoop::enterCopyIf(llvm::Value *condition, llvm::BasicBlock *copy) {
  llvm::Instruction *old = &*preheader.GetInsertPoint();
  preheader.SetInsertPoint(preheader.CreateCondBr(condition, copy, loop.getHeader()));
  old->eraseFromParent();
}

void CountedLoop::resumeFrom(llvm::BasicBlock *block,
                             llvm::function_ref<llvm::Value *(llvm::PHINode &)> state) {
  for (llvm::PHINode &phi : loop.getHeader()->phis()) phi.addIncoming(state(phi), block);
  llvm::BranchInst::Create(loop.getHeader(), block);
}

/// The loop goes on if the condition has the value `stays`.
void CountedLoop::decide(llvm::Value *condition, bool stays) {
  using namespace llvm::PatternMatch;
  llvm::Value *first = nullptr, *second = nullptr;
  llvm::WithOverflowInst *arithmetic = nullptr;
  if (decided.contains(condition) || llvm::isa<llvm::Constant>(condition)) return;
  if (loop.isLoopInvariant(condition)) {
    requireAtStart(stays ? condition : preheader.CreateNot(condition));
  } else if (match(condition, m_Not(m_Value(first)))) {
    return decide(first, !stays);
  } else if (stays ? match(condition, m_LogicalAnd(m_Value(first), m_Value(second)))
                   : match(condition, m_LogicalOr(m_Value(first), m_Value(second)))) {
    return decide(first, stays), decide(second, stays);
  } else if (match(condition, m_ExtractValue<1>(m_WithOverflowInst(arithmetic)))) {
    if (stays || !decideOverflow(*arithmetic)) return;
  } else if (auto *comparison = llvm::dyn_cast<llvm::ICmpInst>(condition);
             !comparison || !decideComparison(*comparison, stays)) {
    return;
  }
  decided[condition] = preheader.getInt1(stays);
}

bool CountedLoop::decideComparison(llvm::ICmpInst &comparison, bool stays) {
  using Comparison = llvm::ICmpInst;
  std::optional<Linear> low = linear(comparison.getOperand(0)),
                        high = linear(comparison.getOperand(1));
  if (!low || !high || comparison.isEquality() || !low->start->getType()->isIntegerTy())
    return false;
  auto relation = stays ? comparison.getPredicate() : comparison.getInversePredicate();
  if (Comparison::isGT(relation) || Comparison::isGE(relation)) {
    std::swap(low, high);
    relation = Comparison::getSwappedPredicate(relation);
  }
  llvm::Value *below = expand(low->start), *above = expand(high->start);
  requireAtStart(preheader.CreateICmp(relation, below, above));
  if (low->step > high->step)
    stopWithin(preheader.CreateSub(preheader.CreateSub(above, below),
                                   preheader.getInt64(Comparison::isLT(relation) ? 1 : 0)),
               low->step - high->step);
  // Each side would meet the other before it wrapped around on that side.
  if (low->step < 0) stopBeforeWrap(*low, comparison.isSigned());
  if (high->step > 0) stopBeforeWrap(*high, comparison.isSigned());
  return true;
}

bool CountedLoop::decideOverflow(llvm::WithOverflowInst &operation) {
  const std::optional<Linear> left = linear(operation.getLHS()), right = linear(operation.getRHS());
  const auto op = operation.getBinaryOp();
  if (!left || !right || op == llvm::Instruction::Mul) return false;
  const bool adds = op == llvm::Instruction::Add;
  const Linear result{adds ? evolution.getAddExpr(left->start, right->start)
                           : evolution.getMinusSCEV(left->start, right->start),
                      adds ? left->step + right->step : left->step - right->step};
  llvm::Value *first = expand(left->start), *second = expand(right->start);
  llvm::Value *wraps = preheader.CreateExtractValue(
      preheader.CreateBinaryIntrinsic(operation.getIntrinsicID(), first, second), 1);
  requireAtStart(preheader.CreateNot(wraps));
  for (const Linear &value : {*left, *right, result}) stopBeforeWrap(value, operation.isSigned());
  return true;
}

/// What only some paths through the loop reach may be poison before it, and so is frozen.
void CountedLoop::requireAtStart(llvm::Value *condition) {
  startsWell = preheader.CreateAnd(preheader.CreateFreeze(condition), startsWell);
}

void CountedLoop::stopBeforeWrap(const Linear &value, bool isSigned) {
  if (value.step == 0) return;
  const uint64_t least = isSigned ? INT64_MIN : 0;
  llvm::Value *start = expand(value.start);
  stopWithin(value.step > 0 ? preheader.CreateSub(preheader.getInt64(least - 1), start)
                            : preheader.CreateSub(start, preheader.getInt64(least)),
             std::abs(value.step));
}

void CountedLoop::stopWithin(llvm::Value *room, int64_t step) {
  llvm::Value *last = preheader.CreateUDiv(preheader.CreateFreeze(room), preheader.getInt64(step));
  lastIteration = preheader.CreateBinaryIntrinsic(llvm::Intrinsic::umin, lastIteration, last);
}

} // namespace sot::graph
