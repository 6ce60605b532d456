#include "graph/cpu/emit_kernel.h"

#include "graph/cpu/memory.h"
#include "graph/ir/literal.h"
#include "graph/runtime/transpose.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

namespace sot::graph {
namespace {

/// A float sum that may be longer than this is taken in blocks of this many passes.
constexpr int64_t kSumBlock = 32;

class KernelEmitter {
public:
  KernelEmitter(llvm::Function &function, const Function &kernel, const Processor &target,
                bool floatTraps)
      : function_(function), kernel_(kernel),
        emit_(llvm::BasicBlock::Create(function.getContext(), "", &function), target),
        dependences_(findCounters(kernel)), values_(kernel.operations.size()),
        counters_(kernel.blocks.size()),
        firstSize_(kernel.parameters.size() + (kernel.contains(Operation::Exit) ? 1 : 0)) {
    emit_.setIsFPConstrained(floatTraps);
  }

  void run() {
    failed_ = emit_.CreateAlloca(emit_.getInt8Ty());
    emit_.CreateStore(emit_.getInt8(0), failed_);
    for (auto [number, id] : llvm::enumerate(kernel_.parameters))
      values_[id] = parameter(number, kernel_[id].isBuffer() ? emit_.getPtrTy()
                                                             : emit_.typeOf(kernel_[id].dtype));
    body(0, {});
    finish();
  }

private:
  enum Argument : uint8_t { Parameters, Begin, End, Scratch };
  struct Range {
    Value *begin = nullptr, *end = nullptr;
  };

  Value *parameter(size_t number, llvm::Type *type) {
    if (number >= parameters_.size()) parameters_.resize(number + 1);
    if (!parameters_[number])
      parameters_[number] = emit_.atEntry([&] {
        return emit_.CreateLoad(
            type,
            emit_.CreateConstGEP1_64(emit_.getInt64Ty(), function_.getArg(Parameters), number));
      });
    return parameters_[number];
  }

  Value *integer(const Dim &value) {
    const auto number = value.asSymbol();
    if (Value *bound = number ? bound_.lookup(*number) : nullptr) return bound;
    return number ? parameter(firstSize_ + *number, emit_.getInt64Ty())
                  : emit_.getInt64(value.constant());
  }

  /// The value in the first lane.
  Value *evaluate(const Affine &affine) {
    Value *sum = affine.offset == 0 ? nullptr : integer(affine.offset);
    for (const Affine::Term &term : affine.terms) {
      Value *part = counters_[term.var];
      if (term.coefficient != 1) part = emit_.CreateNSWMul(part, integer(term.coefficient));
      sum = sum ? emit_.CreateNSWAdd(sum, part) : part;
    }
    return sum ? sum : emit_.getInt64(0);
  }

  void finish() { emit_.CreateRet(emit_.CreateLoad(emit_.getInt8Ty(), failed_)); }

  bool varies(ValueId id) const { return llvm::is_contained(dependences_[id], vectorVar_); }
  Lanes lanesFor(ValueId id) const { return varies(id) ? lanes_ : Lanes(); }

  /// The elements that a Load, a Store or a Prefetch touches, given its lanes.
  Access access(const Operation &operation, Lanes &lanes) {
    Value *position = evaluate(operation.address),
          *stride = integer(operation.address.coefficient(vectorVar_));
    // The lanes' own copies of a Local are interleaved.
    if (varies(operation.buffer)) {
      lanes.mask = nullptr;
      position = emit_.CreateMul(position, emit_.getInt64(lanes.width));
      stride = emit_.getInt64(1);
    }
    Access elements{operation.dtype,
                    elementPointer(emit_, operation.dtype, values_[operation.buffer], position),
                    stride};
    if (operation.operands.size() < (operation.kind == Operation::Store ? 2 : 1)) return elements;
    Value *offset = emit_.apply(Op::Mul, DType::I64,
                                {values_[operation.operands.back()], integer(operation.size)});
    if (Emitter::widthOf(offset) > 1)
      elements.extra = offset;
    else
      elements.pointer = elementPointer(emit_, operation.dtype, elements.pointer, offset);
    return elements;
  }

  Value *firstElement(const Operation &operation) {
    Lanes one;
    return access(operation, one).pointer;
  }

  Value *pitchOf(ValueId id) {
    return emit_.getInt64(Tile::kPitchBytes / itemSize(kernel_[id].dtype));
  }

  Value *rowInTile(const Operation &load, Value *counter) {
    return emit_.CreateMul(emit_.CreateSub(counter, tileRows_.begin),
                           integer(load.address.coefficient(tiledLoop_)));
  }

  Value *load(ValueId id) {
    const Operation &load = kernel_[id];
    Lanes lanes = lanesFor(id);
    if (!load.isTransposed) {
      const Access elements = access(load, lanes);
      return emitLoad(emit_, elements, lanes);
    }
    Value *row = rowInTile(load, counters_[tiledLoop_]);
    Value *column = emit_.CreateSub(counters_[vectorVar_], tileColumns_.begin);
    Value *position = emit_.CreateAdd(emit_.CreateMul(row, pitchOf(id)), column);
    Value *pointer = elementPointer(emit_, load.dtype, tiles_.lookup(id), position);
    return emitLoad(emit_, {load.dtype, pointer, emit_.getInt64(1)}, lanes_);
  }

  Value *compute(ValueId id) {
    const Operation &value = kernel_[id];
    switch (value.kind) {
    case Operation::Load: return load(id);
    case Operation::Local:
      return emit_.CreatePtrAdd(function_.getArg(Scratch), integer(value.address.offset));
    case Operation::Address:
      return emit_.CreatePtrAdd(emit_.CreateIntToPtr(values_[value.operands[0]], emit_.getPtrTy()),
                                values_[value.operands[1]]);
    case Operation::Variable:
      return emit_.atEntry([&] {
        return emit_.CreateAlloca(
            emit_.typeOf(value.dtype == DType::Bool ? DType::U8 : value.dtype));
      });
    case Operation::Exact: return exact(value);
    case Operation::Invoke: return invoke(value);
    case Operation::Constant: return emit_.literal(value.dtype, value.literal);
    case Operation::Index: {
      if (lanesFor(id).width == 1) return evaluate(value.address);
      Value *step = integer(value.address.coefficient(vectorVar_));
      Value *steps = emit_.apply(Op::Mul, DType::I64, {lanes_.offsets(emit_), step});
      return emit_.apply(Op::Add, DType::I64, {evaluate(value.address), steps});
    }
    default: break;
    }
    Values operands;
    for (ValueId operand : value.operands) operands.push_back(values_[operand]);
    const DType from = kernel_[value.operands.back()].dtype;
    if (value.op == Op::Cast) return emit_.cast(operands[0], from, value.dtype);
    if (value.op != Op::Assert) return emit_.apply(value.op, from, std::move(operands));
    failUnless(operands[0]);
    return emit_.widen(operands[1],
                       std::max(Emitter::widthOf(operands[0]), Emitter::widthOf(operands[1])));
  }

  llvm::BasicBlock *label(int64_t number) {
    llvm::BasicBlock *&block = labels_[number];
    return block ? block : block = newBlock();
  }
  llvm::BasicBlock *newBlock() {
    return llvm::BasicBlock::Create(emit_.getContext(), "", &function_);
  }

  /// Without a condition, nothing reaches what follows.
  void jump(int64_t target, Value *condition, bool isRare) {
    llvm::BasicBlock *next = newBlock();
    if (condition)
      emit_.CreateCondBr(condition, label(target), next,
                         isRare ? llvm::MDBuilder(emit_.getContext()).createUnlikelyBranchWeights()
                                : nullptr);
    else
      emit_.CreateBr(label(target));
    emit_.SetInsertPoint(next);
  }

  Value *exact(const Operation &operation) {
    using namespace llvm::Intrinsic;
    const bool isSigned = isSignedInteger(operation.dtype);
    // The processor scales by a small factor in one cycle, but without a flag for overflow.
    constexpr int64_t kLargestScale = 9;
    for (const int side : {0, 1})
      if (const Operation &factor = kernel_[operation.operands[side]];
          operation.op == Op::Mul && operation.dtype == DType::I64 &&
          factor.kind == Operation::Constant && factor.literal >= 2 &&
          factor.literal <= kLargestScale)
        return exactlyScaled(values_[operation.operands[1 - side]], factor.literal,
                             operation.literal);
    const ID id = operation.op == Op::Add   ? isSigned ? sadd_with_overflow : uadd_with_overflow
                  : operation.op == Op::Sub ? isSigned ? ssub_with_overflow : usub_with_overflow
                  : isSigned                ? smul_with_overflow
                                            : umul_with_overflow;
    Value *pair = emit_.CreateBinaryIntrinsic(id, values_[operation.operands[0]],
                                              values_[operation.operands[1]]);
    Value *result = emit_.CreateExtractValue(pair, 0);
    jump(operation.literal, emit_.CreateExtractValue(pair, 1), true);
    return result;
  }

  Value *exactlyScaled(Value *value, int64_t factor, int64_t overflow) {
    const int64_t least = INT64_MIN / factor, most = INT64_MAX / factor;
    Value *above = emit_.CreateSub(value, emit_.getInt64(least));
    jump(overflow, emit_.CreateICmpUGT(above, emit_.getInt64(static_cast<uint64_t>(most) - least)),
         true);
    return emit_.CreateMul(value, emit_.getInt64(factor));
  }

  Value *invoke(const Operation &operation) {
    Values arguments;
    llvm::SmallVector<llvm::Type *, 4> types;
    for (ValueId id : llvm::drop_begin(operation.operands))
      types.push_back(arguments.emplace_back(values_[id])->getType());
    return emit_.CreateCall(llvm::FunctionType::get(emit_.typeOf(operation.dtype), types, false),
                            emit_.CreateIntToPtr(values_[operation.operands[0]], emit_.getPtrTy()),
                            arguments);
  }

  /// Does the leading stores at once if they fill memory together, and tells how many.
  size_t storeInterleaved(llvm::ArrayRef<ValueId> operations) {
    const Operation &first = kernel_[operations[0]];
    const Dim stride = first.address.coefficient(vectorVar_);
    if (lanes_.mask || !stride.isConstant() || stride.constant() < 2 ||
        stride.constant() > std::min<int64_t>(kMaxUnrolledExtent, std::ssize(operations)))
      return 0;
    Values parts(stride.constant());
    for (ValueId id : operations.take_front(parts.size())) {
      const Operation &other = kernel_[id];
      if (other.kind != Operation::Store || other.buffer != first.buffer ||
          other.address.terms != first.address.terms)
        return 0;
      const Dim position = other.address.offset - first.address.offset;
      if (!position.isConstant() || static_cast<size_t>(position.constant()) >= parts.size())
        return 0;
      parts[position.constant()] = emit_.widen(values_[other.operands[0]], lanes_.width);
    }
    if (llvm::is_contained(parts, nullptr)) return 0;
    emitInterleavedStore(emit_, first.dtype, firstElement(first), parts);
    return parts.size();
  }

  void perform(const Operation &effect) {
    if (effect.kind == Operation::Exit) return exit(effect);
    Value *value = effect.operands.empty() ? nullptr : values_[effect.operands[0]];
    if (effect.kind == Operation::Bind) {
      bound_[effect.literal] = value;
      return;
    }
    if (effect.kind == Operation::Jump) return jump(effect.literal, value, effect.isRare);
    if (effect.kind == Operation::Label) {
      emit_.CreateBr(label(effect.literal));
      return emit_.SetInsertPoint(label(effect.literal));
    }
    if (effect.kind == Operation::Check) return failUnless(value);
    if (effect.kind == Operation::Keep) {
      emit_.CreateStore(value, emit_.atEntry([&] { return emit_.CreateAlloca(value->getType()); }),
                        true);
      return;
    }
    Lanes lanes = lanes_;
    const Access elements = access(effect, lanes);
    if (effect.kind == Operation::Store)
      emitStore(emit_, elements, lanes, value);
    else
      emitPrefetch(emit_, elements, lanes);
  }

  void exit(const Operation &exit) {
    Value *record = parameter(kernel_.parameters.size(), emit_.getPtrTy());
    emit_.CreateStore(emit_.getInt64(exit.literal), record);
    for (auto [number, id] : llvm::enumerate(exit.operands)) {
      const DType dtype = kernel_[id].dtype;
      emit_.CreateStore(
          emit_.cast(values_[id], dtype, isFloat(dtype) || isHalf(dtype) ? DType::F64 : DType::I64),
          emit_.CreateConstGEP1_64(emit_.getInt64Ty(), record, number + 1));
    }
    finish();
    // Nothing reaches what follows.
    emit_.SetInsertPoint(newBlock());
  }

  void failUnless(Value *holds) {
    Value *bad =
        emit_.CreateNot(Emitter::widthOf(holds) > 1 ? emit_.CreateAndReduce(holds) : holds);
    Value *before = emit_.CreateLoad(emit_.getInt8Ty(), failed_);
    emit_.CreateStore(emit_.CreateOr(before, emit_.CreateZExt(bad, emit_.getInt8Ty())), failed_);
  }

  /// One pass of a block. Takes and gives the accumulators of a Parallel.
  Values body(BlockId block, Values sums) {
    for (llvm::ArrayRef<ValueId> rest = kernel_.blocks[block].operations; !rest.empty();) {
      const Operation &operation = kernel_[rest[0]];
      size_t done = 1;
      if (operation.hasValue())
        values_[rest[0]] = compute(rest[0]);
      else if (operation.kind == Operation::Parallel)
        emitLoop(operation.block);
      else if (!operation.isEffect())
        emitControl(operation);
      else if (done = storeInterleaved(rest); done == 0)
        perform(operation);
      rest = rest.drop_front(std::max<size_t>(done, 1));
    }
    for (auto [id, sum] : llvm::zip(kernel_.blocks[block].results, sums)) {
      Value *term = emit_.cast(values_[kernel_[id].operands[0]], kernel_[id].dtype, sumType(id));
      if (block == vectorVar_ && lanes_.mask)
        term = emit_.apply(Op::Select, sumType(id), {lanes_.mask, term, identity(id, 1)});
      sum = combine(id, term, sum);
    }
    return sums;
  }

  void emitControl(const Operation &control) {
    const Block &block = kernel_.blocks[control.block];
    auto carried = [&](size_t operand) {
      Values values;
      for (ValueId id : block.results) values.push_back(values_[kernel_[id].operands[operand]]);
      return values;
    };
    auto define = [&](const Values &values) {
      for (auto [id, value] : llvm::zip(block.results, values)) values_[id] = value;
    };
    auto run = [&](BlockId part, size_t operand) {
      body(control.block + part, {});
      return carried(operand);
    };
    if (control.kind == Operation::If)
      return define(emit_.branch(values_[control.operands[0]],
                                 [&](bool isTaken) { return isTaken ? run(0, 0) : run(1, 1); }));
    if (control.kind == Operation::For)
      return define(emit_.countedLoop(integer(0), integer(block.extent), 1, carried(0),
                                      [&](Value *counter, const Values &values) {
                                        counters_[control.block] = counter;
                                        define(values);
                                        return run(0, 1);
                                      }));
    emit_.whileLoop(
        carried(0),
        [&](const Values &values) {
          define(values);
          body(control.block, {});
          return values_[control.operands[0]];
        },
        [&] { return run(1, 1); });
  }

  /// LLVM takes a long vector of bits apart to carry it through a loop.
  DType sumType(ValueId id) const {
    return kernel_[id].dtype == DType::Bool ? DType::U8 : kernel_[id].dtype;
  }

  Value *identity(ValueId id, unsigned width) {
    const Operation &reduction = kernel_[id];
    return emit_.literal(sumType(id), identityLiteral(reduction.op, reduction.dtype), width);
  }

  Value *combine(ValueId id, Value *a, Value *b) {
    return emit_.apply(combiner(kernel_[id].op), sumType(id), {a, b});
  }

  bool isFloatSum(ValueId id) const {
    return kernel_[id].op == Op::ReduceSum && isFloat(kernel_[id].dtype);
  }

  /// The passes from `begin` to `end`, which all have the present lanes.
  Values accumulate(BlockId block, Value *begin, Value *end, int64_t step) {
    const Block &loop = kernel_.blocks[block];
    Values start;
    for (ValueId id : loop.results)
      start.push_back(identity(id, block == vectorVar_ ? lanes_.width : lanesFor(id).width));
    auto pass = [&](Value *counter, const Values &sums) {
      counters_[block] = counter;
      return body(block, sums);
    };
    const Dim &extent = kernel_.blocks[block].extent;
    if ((extent.isConstant() && extent.constant() <= kSumBlock * step) ||
        llvm::none_of(loop.results, [&](ValueId id) { return isFloatSum(id); }))
      return emit_.countedLoop(begin, end, step, start, pass);

    // Short sums are added up in f64, which keeps the error as low as pairwise summation does.
    auto totalType = [&](ValueId id) { return isFloatSum(id) ? DType::F64 : sumType(id); };
    auto convert = [&](Values sums, bool toTotal) {
      for (auto [id, sum] : llvm::zip(loop.results, sums)) {
        const DType dtype = sumType(id);
        sum =
            toTotal ? emit_.cast(sum, dtype, totalType(id)) : emit_.cast(sum, totalType(id), dtype);
      }
      return sums;
    };
    auto stage = [&](Value *first, const Values &totals) {
      Value *limit = emit_.CreateNSWAdd(first, emit_.getInt64(kSumBlock * step));
      limit = emit_.apply(Op::Minimum, DType::I64, {limit, end});
      Values sums = convert(emit_.countedLoop(first, limit, step, start, pass), true);
      for (auto [id, sum, total] : llvm::zip(loop.results, sums, totals))
        sum = emit_.apply(combiner(kernel_[id].op), totalType(id), {sum, total});
      return sums;
    };
    return convert(emit_.countedLoop(begin, end, kSumBlock * step, convert(start, true), stage),
                   false);
  }

  Lanes lanesUpTo(Value *counter, Value *end, unsigned width) {
    // Fewer than 2^15 iterations are left, and narrow lanes compare faster.
    const DType type = width > 16 ? DType::I16 : DType::I32;
    Value *left = emit_.cast(emit_.CreateSub(end, counter), DType::I64, type);
    return {width,
            emit_.apply(Op::Less, type, {emit_.CreateStepVector(emit_.typeOf(type, width)), left})};
  }

  /// The first pass from `begin` on that a search wants, or one from `end` on. The idle lanes of a
  /// last vector repeat lane 0, which comes before them.
  Value *findPass(BlockId block, const Search &search, Value *begin, Value *end, unsigned width,
                  bool isWhole) {
    llvm::Type *bits = emit_.getIntNTy(width);
    Values state;
    emit_.whileLoop(
        {begin, llvm::ConstantInt::get(bits, 0)},
        [&](const Values &carried) {
          state = carried;
          return emit_.CreateAnd(emit_.CreateIsNull(state[1]), emit_.CreateICmpSLT(state[0], end));
        },
        [&] {
          counters_[block] = state[0];
          lanes_ = isWhole ? Lanes{width} : lanesUpTo(state[0], end, width);
          body(block, {});
          Value *hits = emit_.widen(values_[search.condition], width);
          return Values{emit_.CreateNSWAdd(state[0], emit_.getInt64(width)),
                        emit_.CreateBitCast(search.wanted ? hits : emit_.CreateNot(hits), bits)};
        });
    return emit_.branch(emit_.CreateIsNull(state[1]), [&](bool isMissed) {
      return Values{isMissed ? end
                             : emit_.CreateAdd(emit_.CreateSub(state[0], emit_.getInt64(width)),
                                               emit_.firstSetBit(state[1]))};
    })[0];
  }

  Value *searchLoop(BlockId block, Value *end) {
    const Block &loop = kernel_.blocks[block];
    const Search search = findSearch(kernel_, block, false).value_or(Search());
    vectorVar_ = block;
    // The lanes of one pass are gathered into an integer.
    const unsigned width = std::min(loop.schedule.width(), 64U);
    Value *fullEnd = emit_.CreateAnd(end, ~uint64_t{width - 1});
    Value *pass = findPass(block, search, integer(0), fullEnd, width, true);
    if (fullEnd != end)
      pass = emit_.branch(emit_.CreateICmpSLT(pass, fullEnd), [&](bool isFound) {
        return Values{isFound ? pass
                              : findPass(block, search, fullEnd, end, loop.schedule.lanes, false)};
      })[0];
    vectorVar_ = kNoVar;
    lanes_ = {};
    Value *isFound = emit_.CreateICmpSLT(pass, end);
    if (!search.index) return search.wanted ? isFound : emit_.CreateNot(isFound);
    counters_[block] = pass;
    return emit_.CreateSelect(isFound, evaluate(kernel_[*search.index].address),
                              emit_.getInt64(INT64_MAX));
  }

  /// The passes that are left after the full ones, one vector at a time.
  Values finishVectorLoop(BlockId block, Value *begin, Value *end, const Values &sums) {
    const Schedule &schedule = kernel_.blocks[block].schedule;
    const Dim &extent = kernel_.blocks[block].extent;
    auto divides = [&](int64_t step) {
      return extent.isConstant() && extent.constant() % step == 0;
    };
    if (divides(schedule.width())) return sums;
    // With a constant mask, accesses can do without the slow masked instructions.
    const auto *left = llvm::dyn_cast<llvm::ConstantInt>(emit_.CreateSub(end, begin));
    if (left && !left->isZero() && left->getZExtValue() < schedule.lanes) {
      lanes_ = lanesUpTo(begin, end, schedule.lanes);
      counters_[block] = begin;
      return body(block, sums);
    }
    return emit_.countedLoop(
        begin, end, schedule.lanes, sums, [&](Value *counter, const Values &carried) {
          lanes_ = divides(schedule.lanes) ? Lanes{schedule.lanes}
                                           : lanesUpTo(counter, end, schedule.lanes);
          counters_[block] = counter;
          return body(block, carried);
        });
  }

  Values vectorLoop(BlockId block, Value *begin, Value *end) {
    const Block &loop = kernel_.blocks[block];
    const Schedule &schedule = loop.schedule;
    vectorVar_ = block;
    lanes_ = {schedule.width()};
    Value *rest = emit_.CreateSRem(emit_.CreateSub(end, begin), emit_.getInt64(schedule.width()));
    Value *fullEnd = emit_.CreateSub(end, rest);
    Values sums = accumulate(block, begin, fullEnd, schedule.width());
    for (auto [id, sum] : llvm::zip(loop.results, sums))
      for (unsigned half = schedule.width() / 2; half >= schedule.lanes; half /= 2)
        sum = combine(id, emit_.lanesOf(sum, 0, half), emit_.lanesOf(sum, half, half));
    sums = finishVectorLoop(block, fullEnd, end, sums);
    for (auto [id, sum] : llvm::zip(loop.results, sums)) sum = combineLanes(id, sum);
    vectorVar_ = kNoVar;
    lanes_ = {};
    return sums;
  }

  Value *combineLanes(ValueId id, Value *sum) {
    for (unsigned half = Emitter::widthOf(sum) / 2; half > 1; half /= 2)
      sum = combine(id, emit_.lanesOf(sum, 0, half), emit_.lanesOf(sum, half, half));
    return combine(id, emit_.CreateExtractElement(sum, uint64_t{0}),
                   emit_.CreateExtractElement(sum, 1));
  }

  Range rangeOf(BlockId id) {
    if (kernel_.blocks[id].schedule.isShared)
      return {function_.getArg(Begin), function_.getArg(End)};
    return {integer(0), integer(kernel_.blocks[id].extent)};
  }

  /// Runs `body` for each tile of a loop, with `piece` set to its iterations.
  void forEachPiece(BlockId id, Range &piece, llvm::function_ref<void()> body) {
    const Range whole = rangeOf(id);
    const int64_t step = kernel_.blocks[id].schedule.tile;
    emit_.countedLoop(whole.begin, whole.end, step, {}, [&](Value *first, const Values &) {
      Value *limit = emit_.CreateNSWAdd(first, emit_.getInt64(step));
      piece = {first, emit_.apply(Op::Minimum, DType::I64, {limit, whole.end})};
      body();
      return Values();
    });
  }

  void fillTiles(BlockId across) {
    counters_[tiledLoop_] = tileRows_.begin;
    counters_[across] = tileColumns_.begin;
    llvm::Type *pointer = emit_.getPtrTy(), *number = emit_.getInt64Ty();
    const llvm::FunctionCallee transpose =
        function_.getParent()->getOrInsertFunction(kTransposeSymbol, emit_.getVoidTy(), pointer,
                                                   number, pointer, number, number, number, number);
    tiles_.clear();
    for (ValueId id : kernel_.blocks[across].operations) {
      const Operation &load = kernel_[id];
      if (!load.isTransposed) continue;
      Value *tile = emit_.CreatePtrAdd(function_.getArg(Scratch),
                                       emit_.getInt64(uint64_t{tiles_.size()} * Tile::kBytes));
      tiles_[id] = tile;
      Value *lastRow = rowInTile(load, emit_.CreateSub(tileRows_.end, integer(1)));
      emit_.CreateCall(transpose, {tile, pitchOf(id), firstElement(load),
                                   integer(load.address.coefficient(across)),
                                   emit_.CreateAdd(lastRow, integer(1)),
                                   emit_.CreateSub(tileColumns_.end, tileColumns_.begin),
                                   emit_.getInt64(itemSize(load.dtype))});
    }
  }

  void emitTiles(BlockId down, BlockId across) {
    tiledLoop_ = down;
    forEachPiece(down, tileRows_, [&] {
      forEachPiece(across, tileColumns_, [&] {
        fillTiles(across);
        accumulate(down, tileRows_.begin, tileRows_.end, 1);
      });
    });
  }

  void emitLoop(BlockId id) {
    const Block &loop = kernel_.blocks[id];
    const bool isTiled = loop.schedule.tile != 0;
    if (const auto children = kernel_.children(id); isTiled && !children.empty())
      return emitTiles(id, children[0]);
    const auto [begin, end] = isTiled ? tileColumns_ : rangeOf(id);
    if (loop.schedule.isSearch) {
      values_[loop.results[0]] = searchLoop(id, end);
      return;
    }
    const Values sums =
        loop.schedule.lanes > 1 ? vectorLoop(id, begin, end) : accumulate(id, begin, end, 1);
    for (auto [result, sum] : llvm::zip(loop.results, sums))
      values_[result] = emit_.cast(sum, sumType(result), kernel_[result].dtype);
  }

  llvm::Function &function_;
  const Function &kernel_;
  Emitter emit_;
  std::vector<VarList> dependences_;
  /// The latest value of each operation and counter. A body may be emitted more than once.
  std::vector<Value *> values_, counters_, parameters_;
  size_t firstSize_;
  VarId vectorVar_ = kNoVar, tiledLoop_ = kNoVar;
  llvm::SmallDenseMap<ValueId, Value *> tiles_;
  llvm::DenseMap<int64_t, llvm::BasicBlock *> labels_;
  llvm::DenseMap<int64_t, Value *> bound_;
  Lanes lanes_;
  Range tileRows_, tileColumns_;
  Value *failed_ = nullptr;
};

} // namespace

void emitKernel(llvm::Module &module, const std::string &name, const Function &kernel,
                const Processor &target, bool floatTraps) {
  llvm::IRBuilder<> types(module.getContext());
  auto *type = llvm::FunctionType::get(
      types.getInt8Ty(),
      {types.getPtrTy(), types.getInt64Ty(), types.getInt64Ty(), types.getPtrTy()}, false);
  auto *function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
  function->setDoesNotThrow();
  if (floatTraps) function->addFnAttr(llvm::Attribute::StrictFP);
  function->addFnAttr("prefer-vector-width", std::to_string(8 * target.vectorBytes));
  function->addFnAttr("min-legal-vector-width", std::to_string(8 * target.vectorBytes));
  KernelEmitter(*function, kernel, target, floatTraps).run();
}

} // namespace sot::graph
