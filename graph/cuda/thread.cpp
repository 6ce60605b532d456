#include "graph/cuda/thread.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>

namespace sot::graph::cuda {
namespace {

/// Little enough that eight blocks fit on a multiprocessor.
constexpr unsigned kMaxSharedBytes = 8 << 10;

} // namespace

Thread::Thread(Emitter &emit, const KernelSchedule &schedule)
    : emit_(emit), schedule_(schedule),
      spacing_(schedule.teamsAreContiguous ? 1 : schedule.threads / schedule.team),
      number_(emit.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x, {}, {})),
      block_(emit.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x, {}, {})) {
  const unsigned fast = schedule.teamsAreContiguous ? schedule.team : spacing_;
  rank_ = emit.CreateAnd(number_, fast - 1);
  team_ = emit.CreateLShr(number_, llvm::Log2_32(fast));
  if (!schedule.teamsAreContiguous) std::swap(rank_, team_);
  if (schedule.team == 1) rank_ = emit.getInt32(0);
  if (schedule.team == schedule.threads) team_ = emit.getInt32(0);
}

void Thread::synchronize() { emit_.CreateIntrinsic(llvm::Intrinsic::nvvm_barrier0, {}, {}); }

void Thread::onlyIf(Value *condition, llvm::function_ref<void()> body) {
  if (condition == emit_.getTrue()) return body();
  emit_.branch(condition, [&](bool holds) {
    if (holds) body();
    return Values();
  });
}

void Thread::failAssertion() {
  llvm::Module &module = *emit_.GetInsertBlock()->getModule();
  auto text = [&](const char *name, const char *content) {
    Value *global = module.getNamedGlobal(name);
    if (!global) global = emit_.CreateGlobalString(content, name, kGlobalSpace);
    return emit_.CreateAddrSpaceCast(global, emit_.getPtrTy());
  };
  llvm::Type *pointer = emit_.getPtrTy();
  // The driver supplies this function, as it does for Triton and NVRTC.
  const llvm::FunctionCallee function =
      module.getOrInsertFunction("__assertfail", emit_.getVoidTy(), pointer, pointer,
                                 emit_.getInt32Ty(), pointer, emit_.getInt64Ty());
  emit_.CreateCall(function, {text("assertion", "index out of range"), text("origin", "sot"),
                              emit_.getInt32(0), text("place", "fused kernel"), emit_.getInt64(1)});
}

/// The value of the lane whose number differs by `mask`.
Value *Thread::shuffle(Value *value, unsigned mask) {
  auto exchange = [&](Value *bits) {
    Value *word = emit_.CreateIntrinsic(llvm::Intrinsic::nvvm_shfl_sync_bfly_i32, {},
                                        {emit_.getInt32(~0U),
                                         emit_.CreateZExtOrTrunc(bits, emit_.getInt32Ty()),
                                         emit_.getInt32(mask), emit_.getInt32(kWarpSize - 1)});
    return emit_.CreateZExtOrTrunc(word, bits->getType());
  };
  Value *bits = emit_.CreateBitCast(value, emit_.bitsTypeOf(value)), *result = exchange(bits);
  if (bits->getType()->isIntegerTy(64))
    result = emit_.CreateOr(result, emit_.CreateShl(exchange(emit_.CreateLShr(bits, 32)), 32));
  return emit_.CreateBitCast(result, value->getType());
}

void Thread::combineLanes(llvm::MutableArrayRef<Partial> partials, unsigned ranks) {
  for (unsigned distance = 1; distance < ranks; distance *= 2)
    for (auto &[value, combiner, dtype] : partials)
      value = emit_.apply(combiner, dtype, {value, shuffle(value, distance * spacing_)});
}

void Thread::combine(llvm::MutableArrayRef<Partial> partials) {
  const unsigned span = spacing_ * schedule_.team;
  combineLanes(partials, std::max(std::min(span, kWarpSize) / spacing_, 1U));
  const unsigned warps = span / std::max(spacing_, kWarpSize);
  while (warps > 1 && !partials.empty())
    partials = partials.drop_front(combineWarps(partials, warps));
}

size_t Thread::combineWarps(llvm::MutableArrayRef<Partial> partials, unsigned warps) {
  // Each partial has a row of cells for each warp of a team, with a cell for each team.
  const unsigned teams = schedule_.threads / schedule_.team, inWarp = schedule_.team / warps;
  const unsigned cells = teams * warps;
  size_t count = 0;
  unsigned bytes = 0;
  llvm::SmallVector<unsigned> offsets;
  for (; count < partials.size(); ++count) {
    const unsigned next = bytes + llvm::alignTo(cells * itemSize(partials[count].dtype), 8);
    if (next > kMaxSharedBytes) break;
    offsets.push_back(std::exchange(bytes, next));
  }
  Value *memory = sharedMemory(bytes);
  auto cell = [&](size_t number, Value *warp) {
    Value *row =
        emit_.CreateGEP(partials[number].value->getType(),
                        emit_.CreatePtrAdd(memory, emit_.getInt32(offsets[number])), team_);
    return emit_.CreateGEP(partials[number].value->getType(), row,
                           emit_.CreateMul(warp, emit_.getInt32(teams)));
  };
  onlyIf(emit_.CreateIsNull(emit_.CreateAnd(rank_, inWarp - 1)), [&] {
    for (size_t number = 0; number < count; ++number)
      emit_.CreateStore(partials[number].value,
                        cell(number, emit_.CreateLShr(rank_, llvm::Log2_32(inWarp))));
  });
  synchronize();
  // The team's threads in each warp share the reading.
  const unsigned readers = std::min(inWarp, warps);
  Value *first = emit_.CreateAnd(rank_, readers - 1);
  for (size_t number = 0; number < count; ++number) {
    auto &[value, combiner, dtype] = partials[number];
    Values parts;
    for (unsigned warp = 0; warp < warps; warp += readers)
      parts.push_back(emit_.CreateLoad(value->getType(),
                                       cell(number, emit_.CreateAdd(first, emit_.getInt32(warp)))));
    value = emit_.combinePairwise(combiner, dtype, std::move(parts));
  }
  // The next reduction uses the same memory.
  synchronize();
  combineLanes(partials.take_front(count), readers);
  return count;
}

Value *Thread::sharedMemory(unsigned bytes) {
  if (shared_ && shared_->getValueType()->getArrayNumElements() >= bytes) return shared_;
  llvm::Function &kernel = *emit_.GetInsertBlock()->getParent();
  llvm::Type *type = llvm::ArrayType::get(emit_.getInt8Ty(), bytes);
  auto *larger = new llvm::GlobalVariable(
      *kernel.getParent(), type, false, llvm::GlobalValue::InternalLinkage,
      llvm::UndefValue::get(type), "", nullptr, llvm::GlobalValue::NotThreadLocal, kSharedSpace);
  larger->setAlignment(llvm::Align(kVectorBytes));
  if (shared_) {
    shared_->replaceAllUsesWith(larger);
    shared_->eraseFromParent();
  }
  larger->setName(kernel.getName() + "_shared");
  return shared_ = larger;
}

} // namespace sot::graph::cuda
