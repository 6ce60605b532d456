#include "graph/cpu/emit_kernel.h"

#include "graph/cpu/memory.h"
#include "graph/fusion/traits.h"
#include "graph/ir/literal.h"
#include "graph/runtime/transpose.h"

#include <llvm/IR/Module.h>

namespace sot::graph {
namespace {

/// A float sum that may be longer than this is taken in blocks of this many passes.
constexpr int64_t kSumBlock = 32;

class KernelEmitter {
public:
  KernelEmitter(llvm::Function &function, const Kernel &kernel, const Processor &target,
                bool floatTraps)
      : function_(function), kernel_(kernel),
        emit_(llvm::BasicBlock::Create(function.getContext(), "", &function), target),
        values_(kernel.exprs.size()), counters_(kernel.extents.size()) {
    emit_.setIsFPConstrained(floatTraps);
  }

  void run() {
    failed_ = emit_.CreateAlloca(emit_.getInt8Ty());
    emit_.CreateStore(emit_.getInt8(0), failed_);
    body(kernel_.loops[0], {});
    emit_.CreateRet(emit_.CreateLoad(emit_.getInt8Ty(), failed_));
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
    return number ? parameter(*number, emit_.getInt64Ty()) : emit_.getInt64(value.constant());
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

  Lanes lanesFor(ExprId id) const { return kernel_.varies(id, vectorVar_) ? lanes_ : Lanes(); }

  Access access(DType dtype, BufferRef buffer, const Affine &address) {
    Value *base = parameter(buffer.index, emit_.getPtrTy());
    return {dtype, elementPointer(emit_, dtype, base, evaluate(address)),
            integer(address.coefficient(vectorVar_))};
  }

  Value *tileOf(const Tiling &tiling, ExprId id) {
    const int64_t number = llvm::find(tiling.loads, id) - tiling.loads.begin();
    return emit_.CreatePtrAdd(function_.getArg(Scratch), emit_.getInt64(number * Tiling::kBytes));
  }

  Value *pitchOf(ExprId id) {
    return emit_.getInt64(Tiling::kPitchBytes / itemSize(kernel_.exprs[id].dtype));
  }

  Value *loadFromTile(const Tiling &tiling, ExprId id) {
    Value *row = emit_.CreateSub(counters_[kernel_.loops[tiling.outer].var], tileRows_.begin);
    Value *column = emit_.CreateSub(counters_[vectorVar_], tileColumns_.begin);
    Value *position = emit_.CreateAdd(emit_.CreateMul(row, pitchOf(id)), column);
    const DType dtype = kernel_.exprs[id].dtype;
    Value *pointer = elementPointer(emit_, dtype, tileOf(tiling, id), position);
    return emitLoad(emit_, {dtype, pointer, emit_.getInt64(1)}, lanes_);
  }

  Value *load(ExprId id) {
    if (kernel_.tiling && llvm::is_contained(kernel_.tiling->loads, id))
      return loadFromTile(*kernel_.tiling, id);
    const Expr &expr = kernel_.exprs[id];
    Access elements = access(expr.dtype, expr.buffer, expr.affine);
    if (!expr.operands.empty()) {
      Value *offset =
          emit_.apply(Op::Mul, DType::I64, {values_[expr.operands[0]], integer(expr.stride)});
      if (Emitter::widthOf(offset) > 1)
        elements.extra = offset;
      else
        elements.pointer = elementPointer(emit_, expr.dtype, elements.pointer, offset);
    }
    return emitLoad(emit_, elements, lanesFor(id));
  }

  Value *compute(ExprId id) {
    const Expr &expr = kernel_.exprs[id];
    switch (expr.kind) {
    case Expr::Load: return load(id);
    case Expr::Scalar: return parameter(expr.literal, emit_.getDoubleTy());
    case Expr::Constant: return emit_.literal(expr.dtype, expr.literal);
    case Expr::Counter: {
      if (lanesFor(id).width == 1) return evaluate(expr.affine);
      Value *step = integer(expr.affine.coefficient(vectorVar_));
      Value *steps = emit_.apply(Op::Mul, DType::I64, {lanes_.offsets(emit_), step});
      return emit_.apply(Op::Add, DType::I64, {evaluate(expr.affine), steps});
    }
    default: break;
    }
    Values operands;
    for (ExprId operand : expr.operands) operands.push_back(values_[operand]);
    const DType from = kernel_.exprs[expr.operands.back()].dtype;
    if (expr.op == Op::Cast) return emit_.cast(operands[0], from, expr.dtype);
    if (expr.op != Op::Assert) return emit_.apply(expr.op, from, std::move(operands));
    failUnless(operands[0]);
    return emit_.widen(operands[1],
                       std::max(Emitter::widthOf(operands[0]), Emitter::widthOf(operands[1])));
  }

  /// Inside an outer vector loop, each iteration keeps a whole vector.
  std::pair<Access, Lanes> rowBuffer(const Loop &loop, ExprId id) {
    const auto entry =
        llvm::find_if(kernel_.rowBuffers, [&](auto &row) { return row.first == id; });
    const DType dtype = kernel_.exprs[id].dtype;
    Lanes lanes = lanesFor(id);
    Value *position = counters_[loop.var];
    if (loop.var != vectorVar_) {
      lanes.mask = nullptr;
      position = emit_.CreateMul(position, emit_.getInt64(lanes.width));
    }
    Value *row = emit_.CreatePtrAdd(function_.getArg(Scratch), integer(entry->second));
    return {{dtype, elementPointer(emit_, dtype, row, position), emit_.getInt64(1)}, lanes};
  }

  /// Stores the leading statements at once if they fill memory together, and tells how many.
  size_t storeInterleaved(llvm::ArrayRef<Statement> statements) {
    const Statement &first = statements[0];
    const Dim stride = first.address.coefficient(vectorVar_);
    if (lanes_.mask || !stride.isConstant() || stride.constant() < 2 ||
        stride.constant() > std::min<int64_t>(kMaxUnrolledExtent, std::ssize(statements)))
      return 0;
    Values parts(stride.constant());
    for (const Statement &other : statements.take_front(parts.size())) {
      if (other.kind != Statement::Store || other.buffer != first.buffer ||
          other.address.terms != first.address.terms)
        return 0;
      const Dim position = other.address.offset - first.address.offset;
      if (!position.isConstant() || static_cast<size_t>(position.constant()) >= parts.size())
        return 0;
      parts[position.constant()] = emit_.widen(values_[other.value], lanes_.width);
    }
    if (llvm::is_contained(parts, nullptr)) return 0;
    const DType dtype = kernel_.exprs[first.value].dtype;
    emitInterleavedStore(emit_, dtype, access(dtype, first.buffer, first.address).pointer, parts);
    return parts.size();
  }

  void perform(const Statement &statement) {
    Value *value = values_[statement.value];
    const DType dtype = kernel_.exprs[statement.value].dtype;
    if (statement.kind == Statement::Store) {
      emitStore(emit_, access(dtype, statement.buffer, statement.address), lanes_, value);
    } else if (statement.kind == Statement::Prefetch) {
      emitPrefetch(emit_, access(dtype, statement.buffer, statement.address), lanes_);
    } else if (statement.kind == Statement::Evaluate) {
      emit_.CreateStore(value, emit_.atEntry([&] { return emit_.CreateAlloca(value->getType()); }),
                        true);
    } else {
      failUnless(value);
    }
  }

  void failUnless(Value *holds) {
    Value *bad =
        emit_.CreateNot(Emitter::widthOf(holds) > 1 ? emit_.CreateAndReduce(holds) : holds);
    Value *before = emit_.CreateLoad(emit_.getInt8Ty(), failed_);
    emit_.CreateStore(emit_.CreateOr(before, emit_.CreateZExt(bad, emit_.getInt8Ty())), failed_);
  }

  /// One pass of a loop. Takes and gives its accumulators.
  Values body(const Loop &loop, Values sums) {
    for (const Loop::Step &step : loop.steps) {
      if (step.kind == Loop::Step::Nested) {
        emitLoop(step.id);
      } else if (step.kind == Loop::Step::Compute) {
        values_[step.id] = compute(step.id);
      } else {
        const auto [row, lanes] = rowBuffer(loop, step.id);
        if (step.kind == Loop::Step::Save)
          emitStore(emit_, row, lanes, values_[step.id]);
        else
          values_[step.id] = emitLoad(emit_, row, lanes);
      }
    }
    for (auto [id, sum] : llvm::zip(loop.reductions, sums)) {
      const Expr &expr = kernel_.exprs[id];
      Value *term = values_[expr.operands[0]];
      if (loop.var == vectorVar_ && lanes_.mask)
        term = emit_.apply(Op::Select, expr.dtype, {lanes_.mask, term, identity(id, 1)});
      sum = combine(id, term, sum);
    }
    for (llvm::ArrayRef<Statement> rest = loop.statements; !rest.empty();) {
      const size_t done = storeInterleaved(rest);
      if (done == 0) perform(rest[0]);
      rest = rest.drop_front(std::max<size_t>(done, 1));
    }
    return sums;
  }

  Value *identity(ExprId id, unsigned width) {
    const Expr &expr = kernel_.exprs[id];
    return emit_.literal(expr.dtype, identityLiteral(expr.op, expr.dtype), width);
  }

  Value *combine(ExprId id, Value *a, Value *b) {
    return emit_.apply(combiner(kernel_.exprs[id].op), kernel_.exprs[id].dtype, {a, b});
  }

  bool isFloatSum(ExprId id) const {
    return kernel_.exprs[id].op == Op::ReduceSum && isFloat(kernel_.exprs[id].dtype);
  }

  /// The passes from `begin` to `end`, which all have the present lanes.
  Values accumulate(const Loop &loop, Value *begin, Value *end, int64_t step) {
    Values start;
    for (ExprId id : loop.reductions)
      start.push_back(identity(id, loop.var == vectorVar_ ? lanes_.width : lanesFor(id).width));
    auto pass = [&](Value *counter, const Values &sums) {
      counters_[loop.var] = counter;
      return body(loop, sums);
    };
    const Dim &extent = kernel_.extents[loop.var];
    if ((extent.isConstant() && extent.constant() <= kSumBlock * step) ||
        llvm::none_of(loop.reductions, [&](ExprId id) { return isFloatSum(id); }))
      return emit_.countedLoop(begin, end, step, start, pass);

    // Short sums are added up in f64, which keeps the error as low as pairwise summation does.
    auto totalType = [&](ExprId id) {
      return isFloatSum(id) ? DType::F64 : kernel_.exprs[id].dtype;
    };
    auto convert = [&](Values sums, bool toTotal) {
      for (auto [id, sum] : llvm::zip(loop.reductions, sums)) {
        const DType dtype = kernel_.exprs[id].dtype;
        sum =
            toTotal ? emit_.cast(sum, dtype, totalType(id)) : emit_.cast(sum, totalType(id), dtype);
      }
      return sums;
    };
    auto block = [&](Value *first, const Values &totals) {
      Value *limit = emit_.CreateNSWAdd(first, emit_.getInt64(kSumBlock * step));
      limit = emit_.apply(Op::Minimum, DType::I64, {limit, end});
      Values sums = convert(emit_.countedLoop(first, limit, step, start, pass), true);
      for (auto [id, sum, total] : llvm::zip(loop.reductions, sums, totals))
        sum = emit_.apply(combiner(kernel_.exprs[id].op), totalType(id), {sum, total});
      return sums;
    };
    return convert(emit_.countedLoop(begin, end, kSumBlock * step, convert(start, true), block),
                   false);
  }

  /// The passes that are left after the full ones, one vector at a time.
  Values finishVectorLoop(const Loop &loop, Value *begin, Value *end, const Values &sums) {
    const Dim &extent = kernel_.extents[loop.var];
    auto divides = [&](int64_t step) {
      return extent.isConstant() && extent.constant() % step == 0;
    };
    if (divides(loop.width())) return sums;
    return emit_.countedLoop(
        begin, end, loop.lanes, sums, [&](Value *counter, const Values &carried) {
          lanes_ = {loop.lanes};
          if (!divides(loop.lanes)) {
            // Fewer than 2^15 iterations are left, and narrow lanes compare faster.
            const DType type = loop.lanes > 16 ? DType::I16 : DType::I32;
            Value *left = emit_.cast(emit_.CreateSub(end, counter), DType::I64, type);
            lanes_.mask = emit_.apply(
                Op::Less, type, {emit_.CreateStepVector(emit_.typeOf(type, loop.lanes)), left});
          }
          counters_[loop.var] = counter;
          return body(loop, carried);
        });
  }

  Values vectorLoop(const Loop &loop, Value *begin, Value *end) {
    vectorVar_ = loop.var;
    lanes_ = {loop.width()};
    Value *rest = emit_.CreateSRem(emit_.CreateSub(end, begin), emit_.getInt64(loop.width()));
    Value *fullEnd = emit_.CreateSub(end, rest);
    Values sums = accumulate(loop, begin, fullEnd, loop.width());
    for (auto [id, sum] : llvm::zip(loop.reductions, sums))
      for (unsigned half = loop.width() / 2; half >= loop.lanes; half /= 2)
        sum = combine(id, emit_.lanesOf(sum, 0, half), emit_.lanesOf(sum, half, half));
    sums = finishVectorLoop(loop, fullEnd, end, sums);
    for (auto [id, sum] : llvm::zip(loop.reductions, sums)) sum = combineLanes(id, sum);
    vectorVar_ = kNoVar;
    lanes_ = {};
    return sums;
  }

  Value *combineLanes(ExprId id, Value *sum) {
    for (unsigned half = Emitter::widthOf(sum) / 2; half > 1; half /= 2)
      sum = combine(id, emit_.lanesOf(sum, 0, half), emit_.lanesOf(sum, half, half));
    return combine(id, emit_.CreateExtractElement(sum, uint64_t{0}),
                   emit_.CreateExtractElement(sum, 1));
  }

  Range rangeOf(LoopId id) {
    if (kernel_.sharedLoop == id) return {function_.getArg(Begin), function_.getArg(End)};
    return {integer(0), integer(kernel_.extents[kernel_.loops[id].var])};
  }

  /// Runs `body` for each granule of a loop, with `piece` set to its iterations.
  void forEachPiece(LoopId id, Range &piece, llvm::function_ref<void()> body) {
    const Range whole = rangeOf(id);
    const int64_t step = kernel_.granule(id);
    emit_.countedLoop(whole.begin, whole.end, step, {}, [&](Value *first, const Values &) {
      Value *limit = emit_.CreateNSWAdd(first, emit_.getInt64(step));
      piece = {first, emit_.apply(Op::Minimum, DType::I64, {limit, whole.end})};
      body();
      return Values();
    });
  }

  void fillTiles(const Tiling &tiling) {
    const VarId across = kernel_.loops[tiling.inner].var;
    counters_[kernel_.loops[tiling.outer].var] = tileRows_.begin;
    counters_[across] = tileColumns_.begin;
    llvm::Type *pointer = emit_.getPtrTy(), *number = emit_.getInt64Ty();
    const llvm::FunctionCallee transpose =
        function_.getParent()->getOrInsertFunction(kTransposeSymbol, emit_.getVoidTy(), pointer,
                                                   number, pointer, number, number, number, number);
    for (ExprId id : tiling.loads) {
      const Expr &expr = kernel_.exprs[id];
      emit_.CreateCall(transpose, {tileOf(tiling, id), pitchOf(id),
                                   access(expr.dtype, expr.buffer, expr.affine).pointer,
                                   integer(expr.affine.coefficient(across)),
                                   emit_.CreateSub(tileRows_.end, tileRows_.begin),
                                   emit_.CreateSub(tileColumns_.end, tileColumns_.begin),
                                   emit_.getInt64(itemSize(expr.dtype))});
    }
  }

  void emitTiles(const Tiling &tiling) {
    forEachPiece(tiling.outer, tileRows_, [&] {
      forEachPiece(tiling.inner, tileColumns_, [&] {
        fillTiles(tiling);
        accumulate(kernel_.loops[tiling.outer], tileRows_.begin, tileRows_.end, 1);
      });
    });
  }

  void emitLoop(LoopId id) {
    const std::optional<Tiling> &tiling = kernel_.tiling;
    if (tiling && tiling->outer == id) return emitTiles(*tiling);
    const Loop &loop = kernel_.loops[id];
    const auto [begin, end] = tiling && tiling->inner == id ? tileColumns_ : rangeOf(id);
    const Values sums =
        loop.lanes > 1 ? vectorLoop(loop, begin, end) : accumulate(loop, begin, end, 1);
    for (auto [reduction, sum] : llvm::zip(loop.reductions, sums)) values_[reduction] = sum;
  }

  llvm::Function &function_;
  const Kernel &kernel_;
  Emitter emit_;
  /// The latest value of each expression and counter. A body may be emitted more than once.
  std::vector<Value *> values_, counters_, parameters_;
  VarId vectorVar_ = kNoVar;
  Lanes lanes_;
  Range tileRows_, tileColumns_;
  Value *failed_ = nullptr;
};

} // namespace

void emitKernel(llvm::Module &module, const std::string &name, const Kernel &kernel,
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
