// Each operation is written out as a scalar for every pass that a thread works on at once. What is
// equal is computed once. That shares a value among the lanes that it does not depend on, and keeps
// a row in registers from one loop to the next, if each of those takes the row in one round.

#include "graph/cuda/emit_kernel.h"

#include "graph/cuda/accesses.h"
#include "graph/cuda/global_memory.h"
#include "graph/cuda/indexing.h"
#include "graph/cuda/thread.h"
#include "graph/ir/literal.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/IR/Module.h>

namespace sot::graph::cuda {
namespace {

/// A thread that may add more rounds of float32 than this keeps their total in f64.
constexpr int64_t kShortSumRounds = 64;
/// More loads than this are not moved ahead of the arithmetic, where each would hold a register.
constexpr size_t kMaxEarlyLoads = 64;

/// A round has enough loads in flight. More would cost registers, and the driver's time.
void forbidUnrolling(llvm::BasicBlock &latch) {
  llvm::LLVMContext &context = latch.getContext();
  auto *option =
      llvm::MDNode::get(context, llvm::MDString::get(context, "llvm.loop.unroll.disable"));
  auto *loop = llvm::MDNode::getDistinct(context, {nullptr, option});
  loop->replaceOperandWith(0, loop);
  latch.getTerminator()->setMetadata(llvm::LLVMContext::MD_loop, loop);
}

class EntryEmitter {
public:
  EntryEmitter(llvm::Function &entry, const BoundKernel &kernel, const Processor &target,
               bool isFast)
      : entry_(entry), kernel_(*kernel.function), schedule_(kernel.schedule), isFast_(isFast),
        emit_(llvm::BasicBlock::Create(entry.getContext(), "", &entry), target),
        thread_(emit_, schedule_),
        index_(emit_, kernel_, isFast && schedule_.isNarrow, isFast, sizeArguments()),
        stores_(kernel_.operations.size()) {}

  void run() {
    Pass start{std::vector<Pass::Counter>(kernel_.blocks.size()),
               std::vector<Value *>(kernel_.operations.size()), emit_.getTrue()};
    for (auto [number, id] : llvm::enumerate(kernel_.parameters))
      start.values[id] = entry_.getArg(number);
    const Band &grid = schedule_.bands.at(0);
    const unsigned teams = schedule_.threadsOf(grid);
    if (grid.items != 0) {
      Value *first = index_.multiply(index_.asCounter(thread_.block()),
                                     index_.number(uint64_t{teams} * grid.unroll));
      Passes passes =
          index_.spread(grid, {start}, index_.add(first, index_.asCounter(thread_.team())), teams);
      emitBlock(grid, 0, passes);
    }
    emit_.CreateRetVoid();
  }

private:
  using Partial = Thread::Partial;

  Values sizeArguments() const {
    Values sizes;
    for (llvm::Argument &size : llvm::drop_begin(entry_.args(), kernel_.parameters.size()))
      sizes.push_back(&size);
    return sizes;
  }

  /// Whether the threads of a team all run the present code, with the same values.
  bool isRedundant() const { return schedule_.team > 1 && !isInTeamBand_; }
  VarId vectorLoopOf(ValueId id) const { return isFast_ ? schedule_.vectorLoops[id] : kNoVar; }
  unsigned lanesOf(VarId loop) const {
    return loop == kNoVar ? 1 : kernel_.blocks[loop].schedule.lanes;
  }
  static unsigned laneOf(const Pass &pass, VarId loop) {
    return loop == kNoVar ? 0 : pass.counters[loop].lane;
  }

  Value *load(ValueId id, const Pass &pass) {
    const Operation &load = kernel_[id];
    const VarId loop = vectorLoopOf(id);
    Value *pointer = index_.address(load, pass, loop);
    // A load after a store to its buffer is another load.
    Value *key[] = {pointer, emit_.getInt32(lanesOf(loop)), emit_.getInt32(stores_[load.buffer])};
    return index_.once(Indexing::kFirstTag, key, [&] {
      return loadElements(emit_, load.dtype, pointer, lanesOf(loop));
    })[laneOf(pass, loop)];
  }

  Value *compute(ValueId id, const Pass &pass) {
    const Operation &value = kernel_[id];
    if (value.kind == Operation::Load) return load(id, pass);
    if (value.kind == Operation::Constant) return emit_.literal(value.dtype, value.literal);
    if (value.kind == Operation::Index) return index_.evaluate(value.address, pass);
    Values operands;
    for (ValueId operand : value.operands) operands.push_back(pass.values[operand]);
    const DType from = kernel_[value.operands.back()].dtype;
    const uint64_t tag = (static_cast<uint64_t>(value.op) + 1) << 16 |
                         static_cast<uint64_t>(from) << 8 | static_cast<uint64_t>(value.dtype);
    return index_.once(tag, operands, [&] {
      return Values{value.op == Op::Cast ? emit_.cast(operands[0], from, value.dtype)
                                         : emit_.apply(value.op, from, operands)};
    })[0];
  }

  /// The loads come first, so that all are in flight together. Then one pass is finished before the
  /// next, so that few values are live.
  void computeAll(llvm::ArrayRef<ValueId> ids, Passes &passes) {
    auto isEarly = [&](ValueId id) {
      return kernel_[id].kind == Operation::Load && kernel_[id].operands.empty();
    };
    if (llvm::count_if(ids, isEarly) * passes.size() <= kMaxEarlyLoads)
      for (const Pass &pass : passes)
        for (ValueId id : llvm::make_filter_range(ids, isEarly)) load(id, pass);
    for (Pass &pass : passes)
      for (ValueId id : ids) pass.values[id] = compute(id, pass);
  }

  /// Whether an effect outside the loops `inner` of its band falls to this pass; null if never.
  Value *performs(const Pass &pass, llvm::ArrayRef<BlockId> inner) {
    if (llvm::any_of(inner, [&](BlockId loop) { return laneOf(pass, loop) != 0; })) return nullptr;
    Value *condition = pass.isActive;
    auto needZero = [&](Value *value) {
      condition = index_.both(condition, index_.isBelow(value, index_.number(1)));
    };
    for (BlockId loop : inner) needZero(pass.counters[loop].value);
    if (isRedundant()) needZero(index_.asCounter(thread_.rank()));
    return condition;
  }

  void store(ValueId id, const Passes &passes, llvm::ArrayRef<BlockId> inner) {
    const Operation &store = kernel_[id];
    const VarId loop = vectorLoopOf(id);
    // The team's other threads must have read what is overwritten.
    if (isRedundant() && isUpdate(kernel_, store)) thread_.synchronize();
    llvm::MapVector<std::pair<Value *, Value *>, Values> vectors;
    for (const Pass &pass : passes) {
      Value *condition = performs(pass, inner);
      if (!condition) continue;
      Values &elements = vectors[{condition, index_.address(store, pass, loop)}];
      elements.resize(lanesOf(loop));
      elements[laneOf(pass, loop)] = pass.values[store.operands[0]];
    }
    for (const auto &vector : vectors)
      thread_.onlyIf(vector.first.first, [&] {
        storeElements(emit_, store.dtype, vector.first.second, vector.second);
      });
    ++stores_[store.buffer];
  }

  void check(ValueId condition, const Passes &passes, llvm::ArrayRef<BlockId> inner) {
    Value *fails = emit_.getFalse();
    for (const Pass &pass : passes)
      if (Value *counts = performs(pass, inner))
        fails =
            emit_.CreateOr(emit_.CreateAnd(emit_.CreateNot(pass.values[condition]), counts), fails);
    thread_.onlyIf(fails, [&] { thread_.failAssertion(); });
  }

  void emitBlock(const Band &band, size_t depth, Passes &passes) {
    const auto inner = llvm::ArrayRef(band.loops).drop_front(depth + 1);
    for (llvm::ArrayRef<ValueId> rest = kernel_.blocks[band.loops[depth]].operations;
         !rest.empty();) {
      const auto values = rest.take_while([&](ValueId id) { return kernel_[id].hasValue(); });
      const Operation &operation = kernel_[rest[0]];
      if (!values.empty())
        computeAll(values, passes);
      else if (operation.kind == Operation::Store)
        store(rest[0], passes, inner);
      else if (operation.kind == Operation::Check)
        check(operation.operands[0], passes, inner);
      else if (!inner.empty())
        emitBlock(band, depth + 1, passes);
      else
        emitBand(schedule_.bands.at(operation.block), passes);
      rest = rest.drop_front(std::max<size_t>(values.size(), 1));
    }
  }

  /// PTX has no predicates in memory or in shuffles.
  DType sumType(ValueId result) const {
    return kernel_[result].dtype == DType::Bool ? DType::I32 : kernel_[result].dtype;
  }

  Value *identity(ValueId result) {
    return emit_.literal(sumType(result),
                         identityLiteral(kernel_[result].op, kernel_[result].dtype));
  }

  /// One round of a band, from `first` on. Gives the thread's results for each parent in turn.
  Values emitRound(const Band &band, const Passes &parents, Value *first) {
    if (band.kind == Band::Team) first = index_.add(first, index_.asCounter(thread_.rank()));
    Passes passes = index_.spread(band, parents, first, schedule_.threadsOf(band));
    emitBlock(band, 0, passes);
    Values sums;
    for (size_t parent = 0; parent < parents.size(); ++parent)
      for (ValueId result : kernel_.blocks[band.loops[0]].results) {
        ValueId operand = result;
        for (size_t depth = 0; depth < band.loops.size(); ++depth)
          operand = kernel_[operand].operands[0];
        Values terms;
        for (const Pass &pass : passes) {
          if (pass.parent != parent) continue;
          Value *term = emit_.cast(pass.values[operand], kernel_[result].dtype, sumType(result));
          // Nothing comes of an idle parent's results.
          terms.push_back(pass.isActive == parents[parent].isActive
                              ? term
                              : emit_.CreateSelect(pass.isActive, term, identity(result)));
        }
        sums.push_back(emit_.combinePairwise(combiner(kernel_[result].op), sumType(result), terms));
      }
    return sums;
  }

  /// `results` has those of the band, for each parent in turn.
  Values emitRounds(const Band &band, const Passes &parents, llvm::ArrayRef<ValueId> results) {
    const int64_t round = int64_t{schedule_.threadsOf(band)} * band.unroll;
    auto takesAtMost = [&](int64_t rounds) {
      return band.items.isConstant() && band.items.constant() <= rounds * round;
    };
    if (takesAtMost(1) && band.items != 0) return emitRound(band, parents, index_.number(0));

    auto totalType = [&](ValueId id) {
      const bool isFloatSum = kernel_[id].op == Op::ReduceSum && isFloat(kernel_[id].dtype);
      return isFloatSum && !takesAtMost(kShortSumRounds) ? DType::F64 : sumType(id);
    };
    Values totals;
    for (ValueId id : results)
      totals.push_back(emit_.cast(identity(id), sumType(id), totalType(id)));
    llvm::BasicBlock *latch = nullptr;
    auto pass = [&](Value *first, const Values &before) {
      Values sums = emitRound(band, parents, index_.asCounter(first));
      for (auto [id, sum, total] : llvm::zip(results, sums, before))
        sum = emit_.apply(combiner(kernel_[id].op), totalType(id),
                          {total, emit_.cast(sum, sumType(id), totalType(id))});
      latch = emit_.GetInsertBlock();
      return sums;
    };
    totals = index_.scoped([&] {
      return emit_.countedLoop(emit_.getInt64(0), index_.wide(band.items), round, totals, pass);
    });
    if (latch) forbidUnrolling(*latch);
    for (auto [id, total] : llvm::zip(results, totals))
      total = emit_.cast(total, totalType(id), sumType(id));
    return totals;
  }

  bool updates(BlockId block) const {
    return llvm::any_of(kernel_.blocks[block].operations,
                        [&](ValueId id) { return isUpdate(kernel_, kernel_[id]); }) ||
           llvm::any_of(kernel_.children(block), [&](BlockId loop) { return updates(loop); });
  }

  void emitBand(const Band &band, Passes &parents) {
    const auto &own = kernel_.blocks[band.loops[0]].results;
    llvm::SmallVector<ValueId> results;
    for (size_t parent = 0; parent < parents.size(); ++parent) results.append(own);
    const bool isShared = band.kind == Band::Team;
    // An earlier loop may have given the same elements to other threads.
    if (isShared && isRedundant() && updates(band.loops[0])) thread_.synchronize();
    isInTeamBand_ |= isShared;
    const Values sums = emitRounds(band, parents, results);
    isInTeamBand_ &= !isShared;

    llvm::SmallVector<Partial> partials;
    for (auto [id, sum] : llvm::zip(results, sums))
      partials.push_back({sum, combiner(kernel_[id].op), sumType(id)});
    if (isShared) thread_.combine(partials);
    for (auto [number, id, partial] : llvm::enumerate(results, partials))
      parents[number / own.size()].values[id] =
          emit_.cast(partial.value, partial.dtype, kernel_[id].dtype);
  }

  llvm::Function &entry_;
  const Function &kernel_;
  const KernelSchedule &schedule_;
  bool isFast_;
  Emitter emit_;
  Thread thread_;
  Indexing index_;
  /// By buffer, how many have been written out so far.
  std::vector<unsigned> stores_;
  bool isInTeamBand_ = false;
};

} // namespace

void emitKernel(llvm::Module &module, const std::string &name, const BoundKernel &kernel,
                const Processor &target, bool isFast) {
  llvm::LLVMContext &context = module.getContext();
  llvm::IRBuilder<> types(context);
  std::vector<llvm::Type *> parameters;
  for (ValueId id : kernel.function->parameters)
    parameters.push_back((*kernel.function)[id].isBuffer() ? types.getPtrTy(kGlobalSpace)
                                                           : types.getDoubleTy());
  parameters.resize(parameters.size() + kernel.sizes, types.getInt64Ty());
  auto *entry =
      llvm::Function::Create(llvm::FunctionType::get(types.getVoidTy(), parameters, false),
                             llvm::Function::ExternalLinkage, name, module);
  entry->setDoesNotThrow();
  entry->setConvergent();
  auto annotate = [&](const char *key, unsigned value) {
    module.getOrInsertNamedMetadata("nvvm.annotations")
        ->addOperand(llvm::MDNode::get(
            context, {llvm::ValueAsMetadata::get(entry), llvm::MDString::get(context, key),
                      llvm::ValueAsMetadata::get(types.getInt32(value))}));
  };
  annotate("kernel", 1);
  annotate("maxntidx", kernel.schedule.threads);
  // Otherwise the driver spills a few registers now and then, to fit another block.
  annotate("minctasm", 1);
  EntryEmitter(*entry, kernel, target, isFast).run();
}

} // namespace sot::graph::cuda
