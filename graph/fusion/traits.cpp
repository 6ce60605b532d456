#include "graph/fusion/traits.h"

#include "graph/passes/passes.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

constexpr double kMaxWeight = 1000;

bool isRowMajor(const Node &node, const MemRef &memRef) {
  return reshapeMemRef(memRef, node.shape, elementCount(node.shape)).has_value();
}

void inherit(const Graph &graph, const Node &node, llvm::ArrayRef<Traits> all,
             const std::vector<bool> &stored, Traits &traits) {
  const bool passesThrough = node.is(OpInfo::Elementwise) || node.op == Op::Reshape;
  traits.isFlat = passesThrough || node.op == Op::Concat || traits.elements == 1;
  for (auto [position, id] : llvm::enumerate(node.operands)) {
    const Traits &operand = all[id];
    traits.sources |= operand.sources;
    if (node.op == Op::Broadcast) traits.isFlat = operand.elements == 1;
    if (passesThrough) traits.isFlat &= operand.isFlat;
    // What is broadcast is computed less often, and is judged by itself.
    if (node.op == Op::Concat || node.op == Op::Broadcast) continue;
    if (position > 0 && id == node.operands[position - 1]) continue;
    traits.weight += stored[id] ? 1 : operand.weight;
    if (node.op != Op::Slice && node.op != Op::Gather)
      traits.span = std::max(traits.span, operand.span);
  }
  if (node.is(OpInfo::Reduces)) traits.weight *= graph.estimate(graph.reducedCount(node));
  traits.weight = std::min(traits.weight, kMaxWeight);
}

/// Whether `slices` of `node` tile one of its axes.
bool tile(const Graph &graph, const Node &node, llvm::ArrayRef<NodeId> slices) {
  for (size_t axis = 0; axis < node.rank(); ++axis) {
    Dim reached;
    for (size_t round = 0; round < slices.size(); ++round) {
      const auto *next = llvm::find_if(slices, [&](NodeId id) {
        const Node &slice = graph[id];
        return slice.axis() == axis && slice.dims[0] == reached && slice.dims[1] == 1;
      });
      if (next == slices.end()) break;
      reached += graph[*next].shape[axis];
      if (reached == node.shape[axis]) return true;
    }
  }
  return false;
}

/// `needed` starts with the nodes that are stored.
void findHiddenExceptions(const Graph &graph, std::vector<bool> needed, std::vector<Traits> &all) {
  for (NodeId check : graph.checks) needed[check] = true;
  std::vector<llvm::SmallVector<NodeId, 2>> slices(all.size());
  for (auto id = static_cast<NodeId>(all.size()); id-- > 0;) {
    const Node &node = graph[id];
    if (node.isEmpty() || all[id].inInput) continue;
    if (!needed[id] && !tile(graph, node, slices[id])) {
      if (!graph.mayRaise(node)) continue;
      all[id].wouldHideExceptions = true;
    }
    if (node.op == Op::Slice)
      slices[node.operands[0]].push_back(id);
    else
      for (NodeId operand : node.operands) needed[operand] = true;
  }
}

/// Whether a node multiplies a matrix of many short rows by a vector.
bool isDotOfShortRows(const Graph &graph, const Node &node, llvm::ArrayRef<Traits> all) {
  constexpr double kManyRows = 64, kLongRow = 256;
  if (node.op != Op::ReduceSum || isUnrolled(graph, node) || node.ints.size() != 1 ||
      graph.estimate(elementCount(node.shape)) < kManyRows ||
      graph.estimate(graph.reducedCount(node)) > kLongRow)
    return false;
  const Node &terms = graph[node.operands[0]];
  return terms.op == Op::Mul && all[node.operands[0]].layout.strides[node.axis()] == 1 &&
         llvm::any_of(terms.operands, [&](NodeId id) {
           return graph[id].op == Op::Broadcast && all[graph[id].operands[0]].elements > 1;
         });
}

/// Vectors run along those rows, so a function of each row's result would get one lane, and take
/// longer than the row. It gets a nest of its own, which also ends before the next loop over rows.
void separateFunctionsOfRows(const Graph &graph, std::vector<Traits> &all) {
  std::vector<std::optional<NodeId>> dots(all.size());
  std::vector<bool> hasFunction(all.size());
  for (NodeId id = 0; id < all.size(); ++id) {
    const Node &node = graph[id];
    if (isDotOfShortRows(graph, node, all)) dots[id] = id;
    if (node.op == Op::Broadcast && hasFunction[node.operands[0]]) {
      NodeId value = node.operands[0];
      while (graph[value].op == Op::Reshape) value = graph[value].operands[0];
      all[value].needsOwnNest = true;
    }
    if (!node.is(OpInfo::Elementwise) && node.op != Op::Reshape) continue;
    for (const NodeId operand : node.operands) {
      const std::optional<NodeId> dot = dots[operand];
      if (!dot) continue;
      dots[id] = dot;
      if (node.is(OpInfo::Libm)) all[*dot].needsOwnNest = true;
      if (node.is(OpInfo::Libm) || hasFunction[operand]) hasFunction[id] = true;
    }
  }
}

/// On CUDA, one block takes a row together with the reductions that it needs. If the rows are few
/// and long, those get a nest of their own, so that the whole grid can share the rows.
void separateReductionsOfFewRows(const Graph &graph, std::vector<Traits> &all) {
  std::vector<bool> hasReduction(all.size());
  for (NodeId id = 0; id < all.size(); ++id) {
    const Node &node = graph[id];
    if (node.is(OpInfo::Reduces)) hasReduction[id] = !isUnrolled(graph, node);
    if (node.is(OpInfo::Elementwise) || node.is(OpInfo::View))
      hasReduction[id] =
          llvm::any_of(node.operands, [&](NodeId each) { return hasReduction[each]; });
    if (node.op != Op::Broadcast || !hasReduction[id]) continue;
    hasReduction[id] = false;
    NodeId value = node.operands[0];
    while (graph[value].op == Op::Reshape) value = graph[value].operands[0];
    const double rows = all[value].elements;
    if (rows < kEnoughCudaBlocks && all[id].elements > rows * kLongCudaRow)
      all[value].needsOwnNest = true;
  }
}

} // namespace

bool isUnrolled(const Graph &graph, const Node &reduction) {
  const Dim count = graph.reducedCount(reduction);
  return count.isConstant() && count.constant() <= kMaxUnrolledExtent;
}

std::vector<Traits> findTraits(const Graph &graph) {
  std::vector<bool> stored(graph.nodes.size());
  for (const Graph::Output &output : graph.outputs) stored[output.value] = true;
  for (const Graph::Store &store : graph.stores) stored[store.value] = true;
  std::vector<bool> inMemory = stored;

  std::vector<LayoutHint> layouts = guessLayouts(graph);
  std::vector<Traits> all(graph.nodes.size());
  for (NodeId id = 0; id < all.size(); ++id) {
    const Node &node = graph[id];
    Traits &traits = all[id];
    traits.layout = std::move(layouts[id]);
    traits.span = traits.elements = graph.estimate(elementCount(node.shape));
    traits.weight = info(node.op).cost;
    traits.uses = stored[id] ? 1 : 0;
    for (NodeId operand : node.operands) ++all[operand].uses;
    inherit(graph, node, all, inMemory, traits);
    if (node.op == Op::Library || node.op == Op::Result) {
      inMemory[id] = traits.isFlat = true;
      traits.weight = 1;
      traits.span = traits.elements;
    }
    if (node.op == Op::Input) {
      traits.inInput = memRefInInput(graph, id);
      if (traits.elements > 1) traits.sources = uint64_t{1} << (node.ints[0] % 64);
    } else if (node.is(OpInfo::View)) {
      if (const auto &source = all[node.operands[0]].inInput)
        traits.inInput = memRefOfView(graph, node, *source);
    }
    if (traits.inInput) traits.isFlat = isRowMajor(node, *traits.inInput);
  }
  if (graph.device == Device::Cuda)
    separateReductionsOfFewRows(graph, all);
  else
    separateFunctionsOfRows(graph, all);
  findHiddenExceptions(graph, std::move(stored), all);
  return all;
}

} // namespace sot::graph
