#include "graph/runtime/traffic.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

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

uint64_t product(llvm::ArrayRef<Dim> sizes, llvm::ArrayRef<int64_t> symbols) {
  uint64_t count = 1;
  for (const Dim &size : sizes)
    count = llvm::SaturatingMultiply<uint64_t>(count, size.evaluate(symbols).value_or(0));
  return count;
}

} // namespace

Traffic::Stream &Traffic::streamOf(const Graph &graph, const Fusion &fusion, BufferRef buffer,
                                   bool writes) {
  for (Stream &stream : streams_)
    if (stream.buffer == buffer && stream.writes == writes) return stream;
  Stream &stream = streams_.emplace_back(Stream{buffer, writes, 0});
  if (buffer.kind == BufferRef::Temporary) {
    stream.itemBytes = itemSize(fusion.temporaries[buffer.index].dtype);
    stream.whole = {fusion.temporaries[buffer.index].elements};
  } else if (buffer.kind == BufferRef::Output) {
    const Node &value = graph[graph.outputs[buffer.index].value];
    stream.itemBytes = itemSize(value.dtype);
    stream.whole = value.shape;
  } else {
    const Node &input = *llvm::find_if(graph.nodes, [&](const Node &node) {
      return node.op == Op::Input && node.axis() == buffer.index;
    });
    stream.itemBytes = itemSize(input.dtype);
    for (auto [size, stride] : llvm::zip(input.shape, input.dims))
      if (stride != 0) stream.whole.push_back(size);
  }
  return stream;
}

Traffic::Traffic(const Graph &graph, const Fusion &fusion, size_t number, const Call &call) {
  const Nest &nest = fusion.nests[number];
  auto add = [&](BufferRef buffer, bool writes, const VarList &counters) {
    Shape &extents = streamOf(graph, fusion, buffer, writes).accesses.emplace_back();
    for (VarId counter : counters) extents.push_back(nest.loops.extent(counter));
  };

  std::vector<ExprId> roots;
  for (const Statement &statement : nest.statements) {
    const bool stores = statement.kind == Statement::Store;
    if (stores && isBackup(fusion, statement.buffer)) continue;
    roots.push_back(statement.value);
    VarList counters;
    addCounters(nest, statement.address, counters);
    if (stores) add(statement.buffer, true, counters);
  }
  std::vector<std::pair<BufferRef, Affine>> seen;
  forEachExpr(nest, roots, [&](const Expr &load) {
    if (load.kind != Expr::Load) return;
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

  // A routine has no loops to look at, and is taken to touch all of each buffer that it is given.
  for (const Parameter &parameter : call.parameters) {
    auto isKnown = [&](const Stream &stream) { return stream.buffer == parameter.buffer; };
    if (parameter.kind != Parameter::Pointer || llvm::any_of(streams_, isKnown) ||
        isBackup(fusion, parameter.buffer))
      continue;
    Stream &stream = streamOf(graph, fusion, parameter.buffer, false);
    stream.accesses = {stream.whole};
  }
}

int64_t Traffic::bytes(llvm::ArrayRef<int64_t> symbols) const {
  uint64_t total = 0;
  for (const Stream &stream : streams_) {
    uint64_t touched = 0;
    for (const Shape &extents : stream.accesses)
      touched = llvm::SaturatingAdd(touched, product(extents, symbols));
    total += std::min(touched, product(stream.whole, symbols)) * stream.itemBytes;
  }
  return static_cast<int64_t>(total);
}

} // namespace sot::graph
