// Makes stores to inputs safe: against later reads of the old values, and against failure.

#include "graph/fusion/fuse.h"

#include "graph/runtime/blocks.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

namespace sot::graph {

MemRef Fusion::allocate(DType dtype, llvm::ArrayRef<Dim> shape, llvm::ArrayRef<size_t> order) {
  const BufferRef buffer{BufferRef::Temporary, static_cast<unsigned>(temporaries.size())};
  temporaries.push_back({dtype, elementCount(shape)});
  return {buffer, 0, order.empty() ? rowMajorStrides(shape) : denseStrides(shape, order)};
}

namespace {

/// Staging one store changes the nests and may endanger others. After this many tries, all are.
constexpr int kMaxAttempts = 3;

/// Whether all the addresses are odd, or all even; nothing if they may be either.
std::optional<bool> isOdd(const Affine &address) {
  for (const Affine::Term &term : address.terms)
    if (!exactQuotient(term.coefficient, 2)) return std::nullopt;
  for (const bool odd : {false, true})
    if (exactQuotient(address.offset + (odd ? 1 : 0), 2)) return odd;
  return std::nullopt;
}

struct Access {
  size_t nest;
  Affine address;
  bool isGather;
  int64_t least = INT64_MIN, greatest = INT64_MAX;
  std::optional<bool> parity;

  Access(size_t number, const LoopTree &loops, const Affine &affine, bool gathers)
      : nest(number), address(loops.resolve(affine)), isGather(gathers),
        parity(gathers ? std::nullopt : isOdd(address)) {
    const auto range = loops.range(address);
    if (!range || gathers) return;
    if (range->first.isConstant()) least = range->first.constant();
    if (range->second.isConstant()) greatest = range->second.constant();
  }
  bool mayOverlap(const Access &other) const {
    if (parity && other.parity && parity != other.parity) return false;
    return least <= other.greatest && other.least <= greatest;
  }
  bool sameElement(const Access &other) const {
    return nest == other.nest && !isGather && address == other.address;
  }
};

struct InputAccesses {
  std::vector<Access> reads, writes;
  unsigned stores = 0;
  bool isWrittenSlowly = false;

  /// The pieces of one store are disjoint, so an iteration may read what it alone writes.
  bool readsAreSafe() const {
    return llvm::all_of(reads, [&](const Access &read) {
      auto isOwn = [&](const Access &write) { return read.sameElement(write); };
      const bool readsOwn = stores == 1 && llvm::any_of(writes, isOwn);
      return llvm::all_of(writes, [&](const Access &write) {
        return read.nest < write.nest || !read.mayOverlap(write) || isOwn(write) ||
               (readsOwn && read.nest == write.nest);
      });
    });
  }

  /// Of two writes to an element in one nest, the second would back up the value of the first.
  bool canBeUndone(size_t fallibleNests) const {
    for (auto [position, a] : llvm::enumerate(writes))
      for (const Access &b : llvm::ArrayRef(writes).take_front(position))
        if (stores > 1 && a.nest == b.nest && a.nest < fallibleNests && a.mayOverlap(b))
          return false;
    return true;
  }
};

/// The number of nests up to and including the last that may fail.
size_t countFallible(const Graph &graph, llvm::ArrayRef<Nest> nests) {
  // On CUDA a check is an assertion, after which there is nothing left to put back.
  size_t count = graph.device == Device::Cuda ? 0 : nests.size();
  while (count > 0 && !nests[count - 1].mayFail) --count;
  return count;
}

/// A kernel that writes an input cannot be cancelled halfway. Beside this much work for each
/// element, the copy that staging adds costs little.
bool writesSlowly(const Nest &nest) {
  constexpr int64_t kManyOperations = 512;
  int64_t cost = 0;
  for (const Expr &expr : nest.exprs)
    if (expr.kind == Operation::Apply) cost += info(expr.op).cost;
  return cost >= kManyOperations * std::ssize(nest.statements);
}

/// Marks the stores to each input on which the nests conflict, and tells whether there were any.
bool stageConflicts(const Graph &graph, llvm::ArrayRef<Nest> nests, std::vector<bool> &staged) {
  llvm::DenseMap<unsigned, InputAccesses> inputs;
  std::vector<unsigned> targets;
  targets.reserve(graph.stores.size());
  for (const Graph::Store &store : graph.stores) {
    targets.push_back(memRefInInput(graph, store.target).value_or(MemRef()).buffer.index);
    ++inputs[targets.back()].stores;
  }
  for (auto [number, nest] : llvm::enumerate(nests)) {
    for (const Statement &statement : nest.statements) {
      if (!statement.writesInput()) continue;
      InputAccesses &input = inputs[statement.buffer.index];
      input.writes.emplace_back(number, nest.loops, statement.address, false);
      input.isWrittenSlowly |= graph.device == Device::Cpu && writesSlowly(nest);
    }
    for (const Expr &expr : nest.exprs)
      if (expr.readsOriginal && inputs.contains(expr.buffer.index))
        inputs[expr.buffer.index].reads.emplace_back(number, nest.loops, expr.affine,
                                                     !expr.operands.empty());
    if (!nest.libraryCall) continue;
    // Like a gather, a library kernel may read any element.
    auto read = [&](const MemRef &memRef) {
      if (memRef.buffer.kind == BufferRef::Input && inputs.contains(memRef.buffer.index))
        inputs[memRef.buffer.index].reads.emplace_back(number, nest.loops, Affine(), true);
    };
    for (const ShapedRef &operand : nest.libraryCall->operands) read(operand.memRef);
    if (nest.epilogue) llvm::for_each(llvm::drop_begin(nest.epilogue->arguments), read);
  }
  const size_t fallible = countFallible(graph, nests);
  llvm::DenseMap<unsigned, bool> isSafe;
  for (const auto &[input, accesses] : inputs)
    isSafe[input] =
        !accesses.isWrittenSlowly && accesses.readsAreSafe() && accesses.canBeUndone(fallible);
  bool found = false;
  for (auto [store, input] : llvm::enumerate(targets))
    if (!isSafe[input]) found = staged[store] = true;
  return found;
}

DType dtypeOf(const Nest &nest, ExprId id) {
  while (nest.exprs[id].isAlias) id = nest.exprs[id].operands[0];
  return nest.exprs[id].dtype;
}

/// Makes `nest` save what it overwrites in the inputs, and returns the nest that puts it back. That
/// takes one pass over the data less than staging would.
Nest addBackups(Nest &nest, Fusion &fusion) {
  Nest undo{nest.loops};
  for (const Statement &write : std::vector(nest.statements)) {
    if (!write.writesInput()) continue;
    Shape shape;
    Index index;
    for (VarId var : nest.loops.path(write.loop)) {
      shape.push_back(nest.loops.extent(var));
      index.push_back(Affine::of(var));
    }
    const DType dtype = dtypeOf(nest, write.value);
    const MemRef backup = fusion.allocate(dtype, shape);
    const Affine address = Affine::address(index, backup.strides, 0);
    const ExprId old = nest.add({.kind = Operation::Load,
                                 .dtype = dtype,
                                 .buffer = write.buffer,
                                 .affine = write.address,
                                 .readsOriginal = true});
    nest.statements.push_back({Operation::Store, write.loop, old, backup.buffer, address});
    const ExprId saved = undo.add(
        {.kind = Operation::Load, .dtype = dtype, .buffer = backup.buffer, .affine = address});
    undo.statements.push_back({Operation::Store, write.loop, saved, write.buffer, write.address});
  }
  return undo;
}

/// Whether the backups of these nests would be large, and none of them needs what another has
/// written to an input.
bool isBetterPostponed(const Graph &graph, llvm::ArrayRef<Nest> nests) {
  double bytes = 0;
  for (const Nest &nest : nests) {
    for (const Expr &expr : nest.exprs)
      if (expr.kind == Operation::Load && expr.buffer.kind == BufferRef::Input &&
          !expr.readsOriginal)
        return false;
    for (const Statement &write : nest.statements)
      if (write.writesInput())
        bytes +=
            graph.estimate(nest.loops.trips(write.loop) * itemSize(dtypeOf(nest, write.value)));
  }
  return bytes > kSpareBytes;
}

/// Makes `nest` only compute what it would write to the inputs, and returns the nest that computes
/// it again and writes it, once nothing can fail.
Nest postponeWrites(Nest &nest) {
  Nest later = nest;
  later.mayFail = false;
  llvm::erase_if(later.statements, [](const Statement &other) { return !other.writesInput(); });
  for (Expr &expr : later.exprs)
    if (expr.kind == Operation::Apply && expr.op == Op::Assert)
      expr = {.operands = {expr.operands[1]}, .isAlias = true};
  if (!nest.mayFail) llvm::erase_if(nest.statements, std::mem_fn(&Statement::writesInput));
  for (Statement &write : nest.statements)
    if (write.writesInput()) write = {Operation::Keep, write.loop, write.value};
  return later;
}

bool hasWriteToInput(const Nest &nest) {
  return llvm::any_of(nest.statements, std::mem_fn(&Statement::writesInput));
}

/// Computing twice takes no memory, and moves no more bytes than a backup does.
void avoidLargeBackups(const Graph &graph, std::vector<Nest> &nests) {
  const auto fallible = llvm::MutableArrayRef(nests).take_front(countFallible(graph, nests));
  if (!isBetterPostponed(graph, fallible)) return;
  std::vector<Nest> later;
  for (Nest &nest : fallible)
    if (hasWriteToInput(nest)) later.push_back(postponeWrites(nest));
  nests.insert(nests.begin() + std::ssize(fallible), later.begin(), later.end());
  llvm::erase_if(nests,
                 [](const Nest &nest) { return nest.statements.empty() && !nest.libraryCall; });
}

void addUndoStage(const Graph &graph, Fusion &fusion) {
  fusion.undoBegin = countFallible(graph, fusion.nests);
  std::vector<Nest> undo;
  for (size_t number = fusion.undoBegin; number-- > 0;)
    if (Nest &nest = fusion.nests[number]; hasWriteToInput(nest))
      undo.push_back(addBackups(nest, fusion));
  fusion.commitBegin = fusion.undoBegin + undo.size();
  fusion.nests.insert(fusion.nests.begin() + static_cast<ptrdiff_t>(fusion.undoBegin),
                      std::make_move_iterator(undo.begin()), std::make_move_iterator(undo.end()));
}

/// A load along a zero stride is moved out of its loop, so the loop must not be empty.
void assumeBroadcastsNonEmpty(const Graph &graph, Fusion &fusion) {
  for (const Node &node : graph.nodes)
    if (node.op == Op::Input && !node.isEmpty())
      for (auto [size, stride] : llvm::zip(node.shape, node.dims))
        if (stride == 0 && !size.isConstant())
          fusion.conditions.push_back({size - 1, Condition::NonNegative});
}

} // namespace

Fusion fuse(const Graph &graph, bool floatTraps) {
  std::vector<bool> staged(graph.stores.size());
  Fusion fusion = formNests(graph, floatTraps, staged);
  for (int attempt = 1; attempt <= kMaxAttempts && stageConflicts(graph, fusion.nests, staged);
       ++attempt) {
    if (attempt == kMaxAttempts) staged.assign(staged.size(), true);
    fusion = formNests(graph, floatTraps, staged);
  }
  avoidLargeBackups(graph, fusion.nests);
  addUndoStage(graph, fusion);
  assumeBroadcastsNonEmpty(graph, fusion);
  return fusion;
}

} // namespace sot::graph
