#include "graph/fusion/summary.h"

#include "graph/ir/formula_builder.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

/// Visits each expression that the roots depend on, and the roots themselves, once.
void forEachExpr(const Nest &nest, llvm::ArrayRef<ExprId> roots,
                 llvm::function_ref<void(const Expr &)> visit) {
  if (roots.empty()) return;
  std::vector<bool> seen(nest.exprs.size());
  for (llvm::SmallVector<ExprId> pending(roots); !pending.empty();) {
    const ExprId id = pending.pop_back_val();
    if (seen[id]) continue;
    seen[id] = true;
    llvm::append_range(pending, nest.exprs[id].operands);
    visit(nest.exprs[id]);
  }
}

bool isBackup(const Fusion &fusion, BufferRef buffer) {
  for (size_t undo = fusion.undoBegin; undo < fusion.commitBegin; ++undo)
    for (const Expr &expr : fusion.nests[undo].exprs)
      if (expr.buffer == buffer) return true;
  return false;
}

void addCounters(const Nest &nest, const Affine &address, VarList &counters) {
  for (const Affine::Term &term : nest.loops.resolve(address).terms)
    if (!llvm::is_contained(counters, term.var)) counters.push_back(term.var);
}

/// All loads from one buffer, or all stores to it, and the elements that they touch.
struct Stream {
  BufferRef buffer;
  bool writes;
  Dim touched;
};

std::vector<Stream> streamsOfLoops(const Fusion &fusion, const Nest &nest) {
  std::vector<Stream> streams;
  auto add = [&](BufferRef buffer, bool writes, const VarList &counters) {
    auto stream = llvm::find_if(streams, [&](const Stream &other) {
      return other.buffer == buffer && other.writes == writes;
    });
    if (stream == streams.end()) stream = streams.insert(stream, {buffer, writes});
    Dim touched = 1;
    for (VarId counter : counters) touched *= nest.loops.extent(counter);
    stream->touched += touched;
  };

  std::vector<ExprId> roots;
  for (const Statement &statement : nest.statements) {
    const bool stores = statement.kind == Operation::Store;
    if (stores && isBackup(fusion, statement.buffer)) continue;
    roots.push_back(statement.value);
    VarList counters;
    addCounters(nest, statement.address, counters);
    if (stores) add(statement.buffer, true, counters);
  }
  std::vector<std::pair<BufferRef, Affine>> seen;
  forEachExpr(nest, roots, [&](const Expr &load) {
    if (load.kind != Operation::Load) return;
    std::pair access(load.buffer, nest.loops.resolve(load.affine));
    if (load.operands.empty() && llvm::is_contained(seen, access)) return;
    seen.push_back(std::move(access));
    VarList counters;
    addCounters(nest, load.affine, counters);
    // A gather also moves with its index.
    forEachExpr(nest, load.operands,
                [&](const Expr &index) { addCounters(nest, index.affine, counters); });
    add(load.buffer, false, counters);
  });
  return streams;
}

/// A library kernel has no loops to look at, and is taken to touch all of each buffer that it gets.
std::vector<Stream> streamsOfCall(const LibraryCall &call, const std::optional<Callee> &epilogue) {
  std::vector<Stream> streams;
  auto add = [&](const MemRef &memRef) {
    if (memRef.buffer.kind == BufferRef::Scalar) return;
    if (llvm::none_of(streams, [&](const Stream &other) { return other.buffer == memRef.buffer; }))
      streams.push_back({memRef.buffer, false, INT64_MAX});
  };
  for (const ShapedRef &tensor :
       llvm::concat<const ShapedRef>(llvm::ArrayRef(call.out), call.operands, call.moreResults))
    add(tensor.memRef);
  if (epilogue) llvm::for_each(epilogue->arguments, add);
  return streams;
}

} // namespace

Formula trafficOf(const Graph &graph, const Fusion &fusion, const Nest &nest) {
  FormulaBuilder bytes;
  auto total = bytes.add(0);
  for (const Stream &stream : nest.libraryCall ? streamsOfCall(*nest.libraryCall, nest.epilogue)
                                               : streamsOfLoops(fusion, nest)) {
    const auto [dtype, whole] = describeBuffer(graph, fusion, stream.buffer);
    const auto elements = bytes.add(Formula::Min, bytes.add(stream.touched), bytes.add(whole));
    total = bytes.add(Formula::Add, total,
                      bytes.add(Formula::Mul, elements, bytes.add(itemSize(dtype))));
  }
  return std::move(bytes).finish(total);
}

} // namespace sot::graph
