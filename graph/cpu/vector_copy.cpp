// A copy of a counted loop that does a vector of iterations at a time. Their stores come last, so
// if any of them would leave the loop, the loop itself does them all over. LLVM's vectoriser takes
// no loop with such exits.
#include "graph/cpu/counted_loop.h"
#include "graph/cpu/integer_sum.h"

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

namespace sot::graph {
namespace {

using llvm::BasicBlock;
using llvm::Value;

/// Each is tested whenever the loop is entered.
constexpr size_t kMostPairsOfAccesses = 32;
/// Each lane adds its own terms of a sum. While the start and the lanes' sums keep within so many
/// bits, no order of the terms wraps around.
constexpr int kBitsOfStart = 61, kBitsOfLane = 55;

Value *exceeds(llvm::IRBuilderBase &where, Value *integer, int bits) {
  auto power = [&](int exponent) {
    return llvm::ConstantInt::get(integer->getType(), uint64_t{1} << exponent);
  };
  return where.CreateICmpUGE(where.CreateAdd(integer, power(bits)), power(bits + 1));
}

class VectorCopy {
public:
  explicit VectorCopy(CountedLoop &counted)
      : counted_(counted), loop_(counted.loop), before_(counted.preheader),
        build_(before_.getContext()) {}

  bool add(const llvm::TargetTransformInfo &costs, unsigned vectorBytes) {
    if (!findAccesses(vectorBytes)) return false;
    Value *isSafe = accessesAreApart();
    if (isSafe == before_.getFalse()) return false;
    BasicBlock *done = counted_.newBlock();
    try {
      writeBody(done);
      if (costOf(blocks_, costs) >= costOf(counted_.blocks, costs) * (lanes_ / 2)) throw Unfit{};
    } catch (const Unfit &) {
      blocks_.push_back(done);
      for (BasicBlock *block : blocks_) block->dropAllReferences();
      for (BasicBlock *block : blocks_) block->eraseFromParent();
      return false;
    }
    build_.SetInsertPoint(done);
    counted_.resumeFrom(done, [&](llvm::PHINode &phi) -> Value * {
      if (Value *value = counted_.valueAt(build_, &phi, iteration_)) return value;
      if (!partialSums_.contains(&phi)) return carried_.lookup(&phi);
      Value *start = phi.getIncomingValueForBlock(before_.GetInsertBlock());
      isSafe = before_.CreateAnd(before_.CreateNot(exceeds(before_, start, kBitsOfStart)), isSafe);
      return build_.CreateAdd(start, build_.CreateAddReduce(carried_.lookup(&phi)));
    });
    counted_.enterCopyIf(isSafe, blocks_.front());
    return true;
  }

private:
  struct Unfit {};
  struct Access {
    llvm::Instruction *instruction;
    CountedLoop::Linear address;
    int64_t bytes;

    bool isStore() const { return llvm::isa<llvm::StoreInst>(instruction); }
  };

  /// False unless all go through memory in one direction, or are loads of one place.
  bool findAccesses(unsigned vectorBytes) {
    int64_t widest = 0;
    for (BasicBlock *block : counted_.blocks)
      for (llvm::Instruction &each : *block) {
        if (!each.mayReadOrWriteMemory()) continue;
        Value *pointer = llvm::getLoadStorePointerOperand(&each);
        const auto address = pointer ? counted_.linear(pointer) : std::nullopt;
        if (!address) return false;
        const Access &access = accesses_.emplace_back(
            Access{&each, *address, llvm::getLoadStoreType(&each)->getScalarSizeInBits() / 8});
        if (address->step == 0 && !access.isStore()) continue;
        if (direction_ == 0) direction_ = address->step < 0 ? -1 : 1;
        if (address->step != direction_ * access.bytes || access.bytes == 0 ||
            llvm::getLoadStoreType(&each)->isVectorTy())
          return false;
        widest = std::max(widest, access.bytes);
      }
    lanes_ = widest == 0 ? 0 : vectorBytes / widest;
    return lanes_ >= 2 &&
           llvm::count_if(accesses_, std::mem_fn(&Access::isStore)) * (accesses_.size() - 1) <=
               kMostPairsOfAccesses;
  }

  /// Whether loading first and storing last changes nothing.
  Value *accessesAreApart() {
    Value *all = before_.getTrue();
    for (const Access &store : accesses_)
      for (const Access &other : accesses_) {
        if (!store.isStore() || (other.isStore() && &other <= &store)) continue;
        Value *isApart = areApart(store, other);
        if (isApart == before_.getFalse()) return isApart;
        all = before_.CreateAnd(before_.CreateFreeze(isApart), all);
      }
    return all;
  }

  Value *areApart(const Access &store, const Access &other) {
    llvm::ScalarEvolution &evolution = counted_.evolution;
    auto startOf = [&](const Access &access) {
      return evolution.getPtrToIntExpr(access.address.start, before_.getInt64Ty());
    };
    // By how many bytes the other is ahead of the store, as they go.
    Value *lead =
        counted_.expand(direction_ > 0 ? evolution.getMinusSCEV(startOf(other), startOf(store))
                                       : evolution.getMinusSCEV(startOf(store), startOf(other)));
    auto isOutside = [&](Value *low, Value *high) {
      return before_.CreateOr(before_.CreateICmpSLE(lead, low), before_.CreateICmpSGE(lead, high));
    };
    if (store.address.step != other.address.step) {
      auto reach = [&](const Access &access) {
        return before_.CreateAdd(
            before_.CreateMul(counted_.count, before_.getInt64(std::abs(access.address.step))),
            before_.getInt64(store.bytes + other.bytes));
      };
      return isOutside(before_.CreateNeg(reach(other)), reach(store));
    }
    const int64_t span = lanes_ * store.bytes;
    // Stores keep their order, which only that of two iterations can contradict.
    if (other.isStore()) return isOutside(before_.getInt64(0), before_.getInt64(span));
    return isOutside(before_.getInt64(-span), before_.getInt64(&store < &other ? store.bytes : 0));
  }

  void writeBody(BasicBlock *done) {
    BasicBlock *preheader = before_.GetInsertBlock();
    build_.SetInsertPoint(blocks_.emplace_back(counted_.newBlock()));
    iteration_ = build_.CreatePHI(build_.getInt64Ty(), 2);
    iteration_->addIncoming(build_.getInt64(0), preheader);
    for (llvm::PHINode &phi : loop_.getHeader()->phis())
      if (!counted_.linear(&phi)) carry(phi, preheader);
    Value *next = build_.CreateNUWAdd(iteration_, build_.getInt64(lanes_));
    leaveIf(build_.CreateICmpUGT(next, counted_.count), done);

    Value *leaving = nullptr;
    auto leaveWhere = [&](Value *lanes) {
      leaving = leaving ? build_.CreateLogicalOr(leaving, lanes) : lanes;
    };
    auto settle = [&] {
      if (leaving) leaveIf(build_.CreateOrReduce(std::exchange(leaving, nullptr)), done);
    };
    auto access = accesses_.begin();
    for (BasicBlock *block : counted_.blocks) {
      masks_[block] = maskOf(block);
      for (; access != accesses_.end() && access->instruction->getParent() == block; ++access)
        if (!access->isStore()) {
          // It may rely on any check before it.
          settle();
          values_[access->instruction] = load(*access);
        }
      for (BasicBlock *target : llvm::successors(block)) {
        Value *takes = loop_.contains(target) ? nullptr : takesEdge(block, target);
        if (takes && takes != splat(build_.getFalse())) leaveWhere(takes);
      }
      for (llvm::Instruction &each : *block)
        if (mayOutgrowLane(each)) {
          Value *outgrows = exceeds(build_, widen(&each), kBitsOfLane), *mask = masks_[block];
          leaveWhere(mask ? build_.CreateLogicalAnd(mask, outgrows) : outgrows);
        }
    }
    settle();
    for (const Access &each : accesses_)
      if (each.isStore()) store(each);
    for (auto [phi, copy] : carried_) {
      Value *latest = widen(phi->getIncomingValueForBlock(loop_.getLoopLatch()));
      if (!partialSums_.contains(phi))
        latest = build_.CreateExtractElement(latest, direction_ > 0 ? lanes_ - 1 : 0);
      copy->addIncoming(latest, blocks_.back());
    }
    iteration_->addIncoming(next, blocks_.back());
    build_.CreateBr(blocks_.front());
  }

  void carry(llvm::PHINode &phi, BasicBlock *preheader) {
    const PartialSums sums = findPartialSums(loop_, phi);
    partialSums_.insert(sums.begin(), sums.end());
    Value *first =
        sums.empty() ? phi.getIncomingValueForBlock(preheader) : splat(build_.getInt64(0));
    carried_[&phi] = build_.CreatePHI(first->getType(), 2);
    carried_[&phi]->addIncoming(first, preheader);
    if (!sums.empty()) values_[&phi] = carried_[&phi];
  }

  /// The iterations of one run of the copy are too few for small steps to do that.
  bool mayOutgrowLane(const llvm::Instruction &each) const {
    constexpr unsigned kBitsOfSmallStep = 16;
    if (!partialSums_.contains(&each) ||
        !llvm::isa<llvm::BinaryOperator, llvm::ExtractValueInst>(each))
      return false;
    const auto *part = llvm::dyn_cast<llvm::ExtractValueInst>(&each);
    const llvm::User *addition = part ? llvm::cast<llvm::User>(part->getAggregateOperand()) : &each;
    const Value *term = addition->getOperand(partialSums_.contains(addition->getOperand(0)));
    return llvm::ComputeMaxSignificantBits(term, each.getDataLayout()) > kBitsOfSmallStep;
  }

  void leaveIf(Value *condition, BasicBlock *done) {
    build_.CreateCondBr(condition, done, blocks_.emplace_back(counted_.newBlock()));
    build_.SetInsertPoint(blocks_.back());
  }

  /// The lanes that come to the block, or null for all. Those that leave the loop do not count.
  Value *maskOf(BasicBlock *block) {
    if (isOnEveryPath(block)) return nullptr;
    Value *mask = nullptr;
    for (BasicBlock *from : llvm::predecessors(block))
      mask = mask ? build_.CreateLogicalOr(mask, takesEdge(from, block)) : takesEdge(from, block);
    return mask;
  }

  /// So it is if no edge passes over it.
  bool isOnEveryPath(BasicBlock *block) const {
    const auto place = llvm::find(counted_.blocks, block);
    return std::none_of(counted_.blocks.begin(), place, [&](BasicBlock *earlier) {
      return llvm::any_of(llvm::successors(earlier), [&](BasicBlock *target) {
        return std::find(place + 1, counted_.blocks.end(), target) != counted_.blocks.end();
      });
    });
  }

  Value *takesEdge(BasicBlock *from, BasicBlock *to) {
    auto *branch = llvm::dyn_cast<llvm::BranchInst>(from->getTerminator());
    if (!branch) throw Unfit{};
    Value *mask = masks_.lookup(from);
    if (from->getUniqueSuccessor()) return mask ? mask : splat(build_.getTrue());
    Value *condition = widen(branch->getCondition());
    if (branch->getSuccessor(0) != to) condition = build_.CreateNot(condition);
    return mask && condition != splat(build_.getFalse()) ? build_.CreateLogicalAnd(mask, condition)
                                                         : condition;
  }

  /// Lanes go by address, so a loop that goes down has its first iteration in the last.
  Value *firstLane(const Access &access) {
    Value *iteration =
        build_.CreateAdd(iteration_, build_.getInt64(direction_ > 0 ? 0 : lanes_ - 1));
    return counted_.valueAt(build_, llvm::getLoadStorePointerOperand(access.instruction),
                            iteration);
  }

  Value *load(const Access &access) {
    llvm::Type *type = access.instruction->getType();
    const llvm::Align align = llvm::getLoadStoreAlignment(access.instruction);
    Value *mask = masks_.lookup(access.instruction->getParent()), *address = firstLane(access);
    if (access.address.step == 0)
      return mask ? build_.CreateMaskedGather(vectorOf(type), splat(address), align, mask)
                  : splat(build_.CreateAlignedLoad(type, address, align));
    if (mask) return build_.CreateMaskedLoad(vectorOf(type), address, align, mask);
    return build_.CreateAlignedLoad(vectorOf(type), address, align);
  }

  void store(const Access &access) {
    const llvm::Align align = llvm::getLoadStoreAlignment(access.instruction);
    Value *value = widen(access.instruction->getOperand(0)), *address = firstLane(access);
    if (Value *mask = masks_.lookup(access.instruction->getParent()))
      build_.CreateMaskedStore(value, address, align, mask);
    else
      build_.CreateAlignedStore(value, address, align);
  }

  llvm::Type *vectorOf(llvm::Type *type) const {
    if (!type->isIntegerTy() && !type->isFloatingPointTy()) throw Unfit{};
    return llvm::FixedVectorType::get(type, lanes_);
  }
  Value *splat(Value *scalar) { return build_.CreateVectorSplat(lanes_, scalar); }

  Value *widen(Value *value) {
    if (llvm::Constant *outcome = counted_.decided.lookup(value)) return splat(outcome);
    if (Value *known = values_.lookup(value)) return known;
    Value *wide = loop_.isLoopInvariant(value)
                      ? (vectorOf(value->getType()), before_.CreateVectorSplat(lanes_, value))
                      : compute(*llvm::cast<llvm::Instruction>(value));
    return values_[value] = wide;
  }

  Value *compute(llvm::Instruction &scalar) {
    if (auto *phi = llvm::dyn_cast<llvm::PHINode>(&scalar))
      return phi->getParent() == loop_.getHeader() ? counter(*phi) : blend(*phi);
    // Idle lanes must not divide by zero.
    if (!llvm::isSafeToSpeculativelyExecute(&scalar)) throw Unfit{};
    if (auto *part = llvm::dyn_cast<llvm::ExtractValueInst>(&scalar))
      return build_.CreateExtractValue(widen(part->getAggregateOperand()), part->getIndices());
    auto *call = llvm::dyn_cast<llvm::IntrinsicInst>(&scalar);
    llvm::SmallVector<Value *, 3> operands;
    for (const llvm::Use &operand : call ? call->args() : scalar.operands())
      operands.push_back(call && llvm::isVectorIntrinsicWithScalarOpAtArg(call->getIntrinsicID(),
                                                                          operand.getOperandNo())
                             ? operand.get()
                             : widen(operand));
    if (call && call->getIntrinsicID() == llvm::Intrinsic::smul_with_overflow &&
        operands[0]->getType()->isIntOrIntVectorTy(64))
      return productOfSmall(operands[0], operands[1]);
    if (call && llvm::isa<llvm::WithOverflowInst>(call))
      return build_.CreateBinaryIntrinsic(call->getIntrinsicID(), operands[0], operands[1]);
    llvm::Type *type = vectorOf(scalar.getType());
    if (call && llvm::isTriviallyVectorizable(call->getIntrinsicID()))
      return build_.CreateIntrinsic(type, call->getIntrinsicID(), operands);
    if (!llvm::isa<llvm::BinaryOperator, llvm::UnaryOperator, llvm::CastInst, llvm::CmpInst,
                   llvm::SelectInst, llvm::FreezeInst>(scalar))
      throw Unfit{};
    llvm::Instruction *wide = scalar.clone();
    wide->mutateType(type);
    for (auto [use, operand] : llvm::zip(wide->operands(), operands)) use.set(operand);
    return build_.Insert(wide);
  }

  /// No processor finds the overflows of such products in vectors. A false alarm only leaves the
  /// iterations to the loop itself.
  Value *productOfSmall(Value *left, Value *right) {
    constexpr int kBitsOfFactor = 31;
    Value *isLarge = build_.CreateOr(exceeds(build_, left, kBitsOfFactor),
                                     exceeds(build_, right, kBitsOfFactor));
    Value *pair =
        llvm::PoisonValue::get(llvm::StructType::get(left->getType(), isLarge->getType()));
    return build_.CreateInsertValue(
        build_.CreateInsertValue(pair, build_.CreateMul(left, right), 0), isLarge, 1);
  }

  Value *counter(llvm::PHINode &phi) {
    const auto line = counted_.linear(&phi);
    // Anything else needs the iteration before.
    if (!line || !phi.getType()->isIntegerTy()) throw Unfit{};
    llvm::SmallVector<llvm::Constant *, 16> offsets;
    for (int64_t lane = 0; lane < lanes_; ++lane)
      offsets.push_back(build_.getInt64(line->step * (direction_ > 0 ? lane : lanes_ - 1 - lane)));
    return build_.CreateAdd(splat(counted_.valueAt(build_, &phi, iteration_)),
                            llvm::ConstantVector::get(offsets));
  }

  Value *blend(llvm::PHINode &phi) {
    Value *result = widen(phi.getIncomingValue(0));
    for (unsigned way = 1; way < phi.getNumIncomingValues(); ++way) {
      Value *takes = takesEdge(phi.getIncomingBlock(way), phi.getParent());
      result = build_.CreateSelect(takes, widen(phi.getIncomingValue(way)), result);
    }
    return result;
  }

  static llvm::InstructionCost costOf(llvm::ArrayRef<BasicBlock *> blocks,
                                      const llvm::TargetTransformInfo &costs) {
    llvm::InstructionCost sum = 0;
    for (const BasicBlock *block : blocks) {
      // LLVM takes branches to be free, but here they are much of the work.
      sum += block->getSingleSuccessor() ? 0 : 1;
      for (const llvm::Instruction &each : *block)
        sum += costs.getInstructionCost(&each, llvm::TargetTransformInfo::TCK_RecipThroughput);
    }
    return sum;
  }

  CountedLoop &counted_;
  const llvm::Loop &loop_;
  llvm::IRBuilder<> &before_, build_;
  /// In the order of an iteration.
  llvm::SmallVector<Access> accesses_;
  int64_t direction_ = 0;
  unsigned lanes_ = 0;
  std::vector<BasicBlock *> blocks_;
  llvm::PHINode *iteration_ = nullptr;
  /// The loop's phis that are not linear. Only what follows the loop may use them, but for sums.
  llvm::MapVector<llvm::PHINode *, llvm::PHINode *> carried_;
  PartialSums partialSums_;
  llvm::DenseMap<const Value *, Value *> values_, masks_;
};

} // namespace

bool addVectorCopy(CountedLoop &counted, const llvm::TargetTransformInfo &costs,
                   unsigned vectorBytes) {
  return VectorCopy(counted).add(costs, vectorBytes);
}

} // namespace sot::graph
