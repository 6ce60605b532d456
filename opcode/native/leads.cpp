#include "opcode/native/leads.h"

#include "graph/cpu/processor.h"
#include "graph/ir/emit.h"
#include "graph/ops/library_op.h"

namespace sot {

namespace {

/// How much longer NumPy takes than we do for one element.
double leadOverNumPy(const graph::Graph &graph, const graph::Node &node) {
  if (!isFloat(node.dtype)) return 0;
  // With AVX-512 it has Intel's vector library, and otherwise calls the C library.
  const bool hasVectorLibrary = graph::hostProcessor().hasAvx512;
  const bool isSingle = node.dtype == graph::DType::F32;
  switch (node.op) {
  case graph::Op::Sin:
  case graph::Op::Cos: return isSingle ? 0 : 4;
  case graph::Op::Hypot:
  case graph::Op::FloorDiv:
  case graph::Op::FloorMod: return graph::hostProcessor().hasFma ? 3 : 0;
  case graph::Op::Pow:
    return hasVectorLibrary && graph[node.operands[1]].op != graph::Op::Broadcast &&
                   !graph::fillingLiteral(graph, node.operands[1])
               ? -1
               : 0;
  case graph::Op::Cbrt:
  case graph::Op::Asin:
  case graph::Op::Acos: return hasVectorLibrary ? (isSingle ? -0.2 : -0.4) : 0;
  default: return 0;
  }
}

/// The same for PyTorch and Paddle, whose BLAS may take a matrix times a vector on one thread. It
/// keeps up where the rows are very long.
double leadOverOthers(const graph::Graph &graph, const graph::Node &node) {
  constexpr double manyTerms = 1 << 17, longestRow = 1 << 13, perTerm = 0.03;
  if (!node.origin.loopsOf || node.op != graph::Op::ReduceSum) return 0;
  const double terms = graph.estimate(graph.reducedCount(node));
  const bool isAhead =
      terms <= longestRow && terms * graph.estimate(graph::elementCount(node.shape)) >= manyTerms;
  return isAhead ? terms * perTerm : 0;
}

/// No framework has vectors for complex functions and quotients.
double leadInComplexNumbers(const graph::Node &node) {
  constexpr double perScalarWork = 0.15;
  return node.is(graph::OpInfo::Libm) || node.op == graph::Op::Div
             ? node.info().cost * perScalarWork
             : 0;
}

} // namespace

Leads findLeads(const graph::Graph &graph, const Framework &framework, const Segment &segment) {
  const bool isNumPy = !framework.exchangeTable;
  std::vector<graph::LayoutHint> layouts;
  Leads leads;
  for (const graph::Node &node : graph.nodes) {
    if (node.origin.number >= segment.steps.size()) continue;
    const Layout *result = segment.steps[node.origin.number].result.layout;
    double lead = 0;
    if (node.op == graph::Op::Library && !node.isEmpty()) {
      if (layouts.empty()) layouts = graph::guessLayouts(graph);
      lead = graph::libraryOp(node).leadOf(graph, node,
                                           {layouts, graph::hostProcessor().hasAvx512, isNumPy});
      if (lead != 0) leads.libraryCalls.insert(node.origin.number);
    } else {
      lead = result && result->signature.partType() ? leadInComplexNumbers(node)
             : isNumPy                              ? leadOverNumPy(graph, node)
                                                    : leadOverOthers(graph, node);
      if (lead != 0) lead *= graph.estimate(graph::elementCount(node.shape));
    }
    leads.total += lead;
    if (lead < 0) leads.laggards.push_back(node.origin.number);
  }
  return leads;
}

} // namespace sot
