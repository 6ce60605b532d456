#include "graph/cpu/kernel.h"
#include "graph/fusion/traits.h"

#include <llvm/ADT/STLExtras.h>

#include <bit>
#include <cmath>

namespace sot::graph {
namespace {

/// In simple instructions: one pass of a loop, and combining the lanes of a vector.
constexpr double kLoopCost = 2, kHorizontalCost = 12;
/// The dearest bodies that are unrolled four times, to hide the latency of accumulators, and twice,
/// to interleave chains that are too long for the processor to overlap.
constexpr double kCheapBody = 12, kLargeBody = 256;
constexpr unsigned kMaxUnroll = 4, kMaxAccumulators = 8;
/// A loop with this many pieces keeps all threads busy.
constexpr double kEnoughPieces = 32;
constexpr double kMinSharedCost = 2048;

class Vectorizer {
public:
  Vectorizer(Kernel &kernel, const Graph &graph, unsigned vectorBytes)
      : kernel_(kernel), graph_(graph), vectorBytes_(vectorBytes) {}

  void run() {
    const double cost = choose(kernel_.loops[0]);
    kernel_.tiling = findTiling(kernel_, graph_);
    if (kernel_.tiling) {
      Loop &inner = kernel_.loops[kernel_.tiling->inner];
      useVectors(kernel_.loops[0], inner, lanesFor(inner));
    }
    auto isFixed = [](const Dim &extent) { return extent.isConstant(); };
    if (cost >= kMinSharedCost || !llvm::all_of(kernel_.extents, isFixed)) chooseSharedLoop();
  }

private:
  double trips(const Loop &loop) const {
    return loop.var == kNoVar ? 1 : std::max(1.0, graph_.estimate(kernel_.extents[loop.var]));
  }

  void forEachLoop(Loop &loop, llvm::function_ref<void(Loop &)> visit) {
    visit(loop);
    for (LoopId child : loop.children()) forEachLoop(kernel_.loops[child], visit);
  }

  static double accessCost(const Affine &address, VarId var, unsigned lanes) {
    const Dim stride = address.coefficient(var);
    if (isScattered(stride)) return 2.0 * lanes;
    return stride.constant() > 1 ? 2.0 * static_cast<double>(stride.constant()) : 1;
  }

  /// One pass of `loop` without its inner loops, when `var` has `lanes`.
  double ownCost(const Loop &loop, VarId var, unsigned lanes) const {
    double cost = kLoopCost + static_cast<double>(loop.reductions.size());
    for (const Loop::Step &step : loop.steps) {
      if (step.kind == Loop::Step::Nested) continue;
      const Expr &expr = kernel_.exprs[step.id];
      if (step.kind != Loop::Step::Compute)
        cost += 1;
      else if (expr.kind != Expr::Load)
        cost += costOf(expr);
      else if (!expr.operands.empty() && kernel_.varies(expr.operands[0], var))
        cost += 2.0 * lanes;
      else
        cost += accessCost(expr.affine, var, lanes);
    }
    for (const Statement &statement : loop.statements)
      cost += accessCost(statement.address, var, lanes);
    return cost;
  }

  double passCost(const Loop &loop, VarId var, unsigned lanes) const {
    double cost = ownCost(loop, var, lanes);
    for (LoopId child : loop.children())
      cost += trips(kernel_.loops[child]) * passCost(kernel_.loops[child], var, lanes);
    return cost;
  }

  /// As many as fill a vector with the widest type, but no more than a short loop has.
  unsigned lanesFor(Loop &loop) {
    int widest = 1;
    auto note = [&](ExprId id) { widest = std::max(widest, itemSize(kernel_.exprs[id].dtype)); };
    forEachLoop(loop, [&](const Loop &inner) {
      for (const Loop::Step &step : inner.steps)
        if (step.kind != Loop::Step::Nested && kernel_.varies(step.id, loop.var)) note(step.id);
      for (ExprId reduction : inner.reductions) note(reduction);
      for (const Statement &statement : inner.statements) note(statement.value);
    });
    const uint64_t lanes = vectorBytes_ / widest;
    const Dim &extent = kernel_.extents[loop.var];
    return extent.isConstant() ? std::min(lanes, std::bit_ceil<uint64_t>(extent.constant()))
                               : lanes;
  }

  unsigned unrollFor(Loop &loop) {
    double cost = 0;
    size_t accumulators = 0;
    forEachLoop(loop, [&](const Loop &inner) {
      cost = std::max(cost, ownCost(inner, loop.var, loop.lanes));
      accumulators = std::max(accumulators, inner.reductions.size());
    });
    unsigned unroll = cost <= kLargeBody ? 2 : 1;
    if (accumulators > 0 && cost <= kCheapBody) unroll = kMaxUnroll;
    while (unroll > 1 &&
           (unroll * accumulators > kMaxAccumulators || unroll * loop.lanes > trips(loop)))
      unroll /= 2;
    return unroll;
  }

  /// Vectorises `loop` or loops inside it, whichever is cheaper, and returns the cost.
  double choose(Loop &loop) {
    double inside = ownCost(loop, kNoVar, 1);
    for (LoopId child : loop.children()) inside += choose(kernel_.loops[child]);
    inside *= trips(loop);
    if (loop.var == kNoVar) return inside;

    const unsigned lanes = lanesFor(loop);
    const double here = std::ceil(trips(loop) / lanes) * passCost(loop, loop.var, lanes) +
                        kHorizontalCost * static_cast<double>(loop.reductions.size());
    // A symbolic extent may turn out much greater than its hint.
    const bool mayGrow = loop.children().empty() && !kernel_.extents[loop.var].isConstant();
    if (lanes == 1 || (here >= inside && !mayGrow)) return inside;
    useVectors(loop, loop, lanes);
    return here;
  }

  /// Makes `loop` the only vector loop within `scope`.
  void useVectors(Loop &scope, Loop &loop, unsigned lanes) {
    forEachLoop(scope, [](Loop &inner) { inner.lanes = inner.unroll = 1; });
    loop.lanes = lanes;
    loop.unroll = unrollFor(loop);
  }

  /// Each thread runs the loops around the shared one in full, so those must have no effects.
  void chooseSharedLoop() {
    double best = 0;
    for (const Loop *outer = &kernel_.loops.front(); best < kEnoughPieces && outer->lanes == 1;) {
      const auto children = outer->children();
      if (children.size() != 1 || !outer->statements.empty()) return;
      outer = &kernel_.loops[children[0]];
      if (!outer->reductions.empty()) return;
      if (const double pieces = trips(*outer) / kernel_.granule(children[0]); pieces > best) {
        best = pieces;
        kernel_.sharedLoop = children[0];
      }
    }
  }

  Kernel &kernel_;
  const Graph &graph_;
  unsigned vectorBytes_;
};

} // namespace

void vectorize(Kernel &kernel, const Graph &graph, unsigned vectorBytes) {
  Vectorizer(kernel, graph, vectorBytes).run();
}

} // namespace sot::graph
