#include "graph/fusion/summary.h"

#include "graph/fusion/traits.h"
#include "graph/ir/formula_builder.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/STLExtras.h>

#include <stdexcept>

namespace sot::graph {
namespace {

constexpr size_t kNamedOps = 4;

using NodeList = std::vector<NodeId>;

/// A node that no nest has listed is part of the library call that computes its user.
std::vector<NodeList> nodesByNest(const Graph &graph, const Fusion &fusion) {
  std::vector<llvm::SmallVector<size_t, 1>> nestsOf(graph.nodes.size());
  for (auto [number, nest] : llvm::enumerate(fusion.nests))
    for (NodeId id : nest.nodes)
      if (!llvm::is_contained(nestsOf[id], number)) nestsOf[id].push_back(number);
  std::vector<NodeList> lists(fusion.nests.size());
  for (auto id = static_cast<NodeId>(graph.nodes.size()); id-- > 0;) {
    for (size_t number : nestsOf[id]) lists[number].push_back(id);
    for (NodeId operand : graph[id].operands)
      if (nestsOf[operand].empty()) nestsOf[operand] = nestsOf[id];
  }
  return lists;
}

bool computes(const Node &node) {
  return !node.is(OpInfo::View) && !node.is(OpInfo::Source) && node.op != Op::Result;
}

/// The passes through the busiest loop of a nest; nothing for a library call.
std::optional<Dim> mostTrips(const Graph &graph, const Nest &nest) {
  if (nest.statements.empty()) return std::nullopt;
  Dim most = 1;
  for (VarId var = 0; var < nest.loops.size(); ++var)
    if (Dim trips = nest.loops.trips(var); graph.estimate(trips) > graph.estimate(most))
      most = std::move(trips);
  return most;
}

/// How often a nest applies a node's operation. It may want only a slice of the node.
Dim applications(const Graph &graph, const Nest &nest, NodeId id, const std::optional<Dim> &trips) {
  const Node &node = graph[id];
  if (node.op == Op::Library) {
    const Cost cost = libraryOp(node).costOf(graph, node);
    return cost.multiplications * 2 + cost.operations;
  }
  Dim all = elementCount(node.is(OpInfo::Reduces) ? graph[node.operands[0]].shape : node.shape);
  if (!trips || (node.is(OpInfo::Reduces) && isUnrolled(graph, node))) return all;
  Dim most = *trips * std::max<int64_t>(llvm::count(nest.nodes, id), 1);
  return graph.estimate(most) < graph.estimate(all) ? most : all;
}

bool isFloatArithmetic(const Node &node) {
  return isFloat(node.dtype) &&
         (node.is(OpInfo::Elementwise) || node.is(OpInfo::Reduces) || node.op == Op::Library) &&
         node.op != Op::Cast && !hasCondition(node.op);
}

llvm::StringRef nameOf(const Node &node) {
  if (node.origin.loopsOf) return node.origin.loopsOf;
  return node.op == Op::Library ? libraryOp(node).kernel : node.info().name;
}

std::string joinCostliest(llvm::SmallMapVector<llvm::StringRef, double, 8> costs) {
  auto ranked = costs.takeVector();
  llvm::sort(ranked, [](const auto &a, const auto &b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  std::string name;
  for (const auto &[op, cost] : llvm::ArrayRef(ranked).take_front(kNamedOps))
    name += (name.empty() ? "" : "+") + op.str();
  return ranked.empty() ? "copy" : ranked.size() > kNamedOps ? name + "+..." : name;
}

LaunchSummary summarizeNodes(const Graph &graph, const Nest &nest, const NodeList &nodes) {
  const std::optional<Dim> trips = mostTrips(graph, nest);
  LaunchSummary summary;
  Dim flops;
  llvm::SmallMapVector<llvm::StringRef, double, 8> byName;
  llvm::SmallMapVector<uint32_t, double, 8> byOrigin;
  double total = 0;
  const bool onlyCopies = llvm::none_of(nodes, [&](NodeId id) { return computes(graph[id]); });
  for (NodeId id : llvm::reverse(nodes)) {
    const Node &node = graph[id];
    if (!onlyCopies && !computes(node)) continue;
    const Dim count = applications(graph, nest, id, trips);
    const double cost = 1 + graph.estimate(count) * std::max(info(node.op).cost, 1);
    if (isFloatArithmetic(node)) flops += count;
    if (!onlyCopies) byName[nameOf(node)] += cost;
    if (node.origin.number == Origin::kUnknown) continue;
    byOrigin[node.origin.number] += cost;
    total += cost;
  }
  summary.name = joinCostliest(std::move(byName));
  for (const auto &[origin, cost] : byOrigin) summary.origins.emplace_back(origin, cost / total);
  FormulaBuilder formula;
  const auto result = formula.add(flops);
  summary.flops = std::move(formula).finish(result);
  return summary;
}

} // namespace

std::vector<LaunchSummary> summarize(const Graph &graph, const Fusion &fusion) {
  std::vector<LaunchSummary> summaries;
  for (const NodeList &nodes : nodesByNest(graph, fusion)) {
    const Nest &nest = fusion.nests[summaries.size()];
    try {
      summaries.push_back(summarizeNodes(graph, nest, nodes));
      summaries.back().bytes = trafficOf(graph, fusion, nest);
    } catch (const std::overflow_error &) {
      // A report must not cost the program its code.
      summaries.resize(&nest - fusion.nests.data() + 1, {"kernel"});
    }
  }
  return summaries;
}

} // namespace sot::graph
