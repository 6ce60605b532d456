#include "graph/cpu/kernel.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

/// Less than this is probably in the cache already.
constexpr double kMinStreamBytes = 256 << 10;
constexpr double kMaxRowBytes = 32 << 10;
/// The hardware prefetcher stops at the end of each page, which this distance bridges.
constexpr int64_t kAheadBytes = 2048;
/// Many rows are read side by side, so each needs less of a lead.
constexpr int64_t kColumnAheadBytes = 256;
constexpr double kMaxSlabBytes = 256 << 10;

struct Stream {
  ExprId value;
  BufferRef buffer;
  Affine address;
};

/// The accesses in `loop` that walk through much memory, in order as `along` counts.
llvm::SmallVector<Stream, 4> streamsOf(const Kernel &kernel, const Loop &loop, VarId along,
                                       const Graph &graph) {
  llvm::SmallVector<Stream, 4> streams;
  auto consider = [&](ExprId value, BufferRef buffer, const Affine &address) {
    double bytes = itemSize(kernel.exprs[value].dtype);
    for (const Affine::Term &term : address.terms)
      bytes *= graph.estimate(kernel.extents[term.var]);
    if (address.coefficient(along) == 1 && bytes >= kMinStreamBytes)
      streams.push_back({value, buffer, address});
  };
  for (const Loop::Step &step : loop.steps) {
    if (step.kind != Loop::Step::Compute) continue;
    const Expr &expr = kernel.exprs[step.id];
    if (expr.kind == Expr::Load && expr.operands.empty())
      consider(step.id, expr.buffer, expr.affine);
  }
  for (const Statement &statement : loop.statements)
    if (statement.kind == Statement::Store)
      consider(statement.value, statement.buffer, statement.address);
  return streams;
}

void addPrefetch(Loop &loop, const Stream &stream, const Dim &distance) {
  for (const Statement &other : loop.statements)
    if (other.kind == Statement::Prefetch && other.buffer == stream.buffer) return;
  Statement prefetch{Statement::Prefetch, loop.var, stream.value, stream.buffer, stream.address};
  prefetch.address.offset += distance;
  loop.statements.push_back(std::move(prefetch));
}

int costOf(const Kernel &kernel, const Loop &loop) {
  int cost = 0;
  for (const Loop::Step &step : loop.steps)
    if (step.kind == Loop::Step::Compute) cost += costOf(kernel.exprs[step.id]);
  return cost;
}

/// `down` runs inside the vector loop `across`, so it walks down a strip of columns, which the
/// hardware prefetcher does not follow. Of a stack of small dense slabs, the next is fetched in
/// order meanwhile. Otherwise each row is fetched a little ahead.
void prefetchColumns(const Kernel &kernel, const Loop &across, Loop &down, const Graph &graph) {
  const Dim rows = kernel.extents[down.var], columns = kernel.extents[across.var];
  for (Stream stream : streamsOf(kernel, down, across.var, graph)) {
    const int bytes = itemSize(kernel.exprs[stream.value].dtype);
    const Dim stride = stream.address.coefficient(down.var), slab = rows * columns;
    if (stride == 0) continue;
    auto stepsBySlab = [&](const Affine::Term &term) { return term.coefficient == slab; };
    if (stride == columns && graph.estimate(slab) * bytes <= kMaxSlabBytes &&
        llvm::any_of(stream.address.terms, stepsBySlab)) {
      stream.address.add(across.var, rows - 1);
      stream.address.add(down.var, Dim(across.width()) - stride);
      addPrefetch(down, stream, slab);
    } else {
      addPrefetch(down, stream, kColumnAheadBytes / bytes);
    }
  }
}

} // namespace

void addPrefetches(Kernel &kernel, const Graph &graph) {
  for (const Loop &outer : kernel.loops) {
    auto passes = outer.children();
    if (outer.lanes > 1 && !passes.empty() && kernel.loops[passes[0]].children().empty())
      prefetchColumns(kernel, outer, kernel.loops[passes[0]], graph);
    llvm::erase_if(passes, [&](LoopId id) {
      return kernel.loops[id].lanes == 1 || !kernel.loops[id].children().empty();
    });
    if (passes.size() == 1) {
      Loop &loop = kernel.loops[passes[0]];
      for (const Stream &stream : streamsOf(kernel, loop, loop.var, graph))
        addPrefetch(loop, stream, kAheadBytes / itemSize(kernel.exprs[stream.value].dtype));
    }
    if (outer.var == kNoVar || passes.size() < 2) continue;
    Loop &busiest = kernel.loops[*llvm::max_element(passes, [&](LoopId a, LoopId b) {
      return costOf(kernel, kernel.loops[a]) < costOf(kernel, kernel.loops[b]);
    })];
    for (LoopId id : passes) {
      if (kernel.loops[id].var != busiest.var) continue;
      for (const Stream &stream : streamsOf(kernel, kernel.loops[id], busiest.var, graph))
        if (graph.estimate(kernel.extents[busiest.var]) *
                itemSize(kernel.exprs[stream.value].dtype) <=
            kMaxRowBytes)
          addPrefetch(busiest, stream, stream.address.coefficient(outer.var));
    }
  }
}

} // namespace sot::graph
