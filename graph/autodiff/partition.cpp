// The choice is a minimum cut. Each forward value is two vertices, "computed" and "available". The
// backward pass lies on the side of the sink: a value that is computed there pays for that and
// needs its operands, and one that is only available there pays for being saved.

#include "graph/autodiff/partition.h"

#include "graph/autodiff/min_cut.h"
#include "graph/ir/layout.h"
#include "graph/ops/library_op.h"
#include "graph/passes/passes.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

namespace sot::graph {
namespace {

/// For each element, in the units of `OpInfo::cost`: fetching an operand, going through memory, and
/// one multiplication in a library kernel.
constexpr double kOperandCost = 1, kStoreCost = 16, kMultiplicationCost = 0.5;
/// In loops it is a multiplication and a reduction.
constexpr double kLoopMultiplicationCost = 2 + 3 * kOperandCost;
/// Each saved value costs as much as this many bytes more.
constexpr double kBytesPerValue = 64;

Graph simplified(Graph graph) {
  dropCustomGradients(graph);
  foldConstants(graph);
  simplifyViews(graph);
  mergeDuplicates(graph);
  removeDeadNodes(graph);
  return graph;
}

Dim bytesOf(const Node &node) { return elementCount(node.shape) * itemSize(node.dtype); }

/// The value that must lie in memory for a library kernel to read `operand`.
NodeId storedSource(const Graph &graph, NodeId operand) {
  while (graph[operand].is(OpInfo::View)) {
    const Node &view = graph[operand], &source = graph[view.operands[0]];
    const auto groups = reshapeGroups(source.shape, view.shape);
    const bool joinsAxes =
        view.op == Op::Reshape &&
        llvm::any_of(groups, [](const AxisGroup &group) { return group.from.size() > 1; });
    if (joinsAxes && source.is(OpInfo::View)) break;
    operand = view.operands[0];
  }
  return operand;
}

} // namespace

Partitioner::Partitioner(const Graph &forward, const Graph &gradient, unsigned inputCount,
                         std::vector<bool> kept, std::vector<unsigned> changing)
    : joint_(simplified(forward)), forwardSize_(joint_.nodes.size()), inputCount_(inputCount),
      kept_(std::move(kept)), changing_(std::move(changing)) {
  Graph backward = simplified(gradient);
  const auto shift = static_cast<NodeId>(forwardSize_);
  for (Node &node : backward.nodes) {
    for (NodeId &operand : node.operands) operand += shift;
    joint_.add(std::move(node));
  }
  for (const Graph::Output &output : backward.outputs)
    joint_.outputs.push_back({output.value + shift, output.strides});
  // The forward nodes are distinct, so they keep their positions.
  mergeDuplicates(joint_);
}

std::vector<double> Partitioner::computingCosts() const {
  std::vector<double> costs(joint_.nodes.size());
  std::vector<bool> stored(costs.size());
  auto elements = [&](NodeId id) { return joint_.estimate(elementCount(joint_[id].shape)); };
  for (NodeId id = 0; id < costs.size(); ++id) {
    const Node &node = joint_[id];
    if (node.op == Op::Library) {
      const Cost cost = libraryOp(node).costOf(joint_, node);
      stored[id] = isLibraryCall(joint_, node);
      costs[id] = joint_.estimate(cost.operations) * (1 + kOperandCost) +
                  joint_.estimate(cost.multiplications) *
                      (stored[id] ? kMultiplicationCost : kLoopMultiplicationCost);
      for (const NodeId operand : node.operands)
        if (stored[id]) stored[storedSource(joint_, operand)] = true;
    } else if (node.op == Op::Input && llvm::is_contained(changing_, node.ints[0])) {
      costs[id] = HUGE_VAL;
    } else if (node.is(OpInfo::Reduces)) {
      // It takes a pass of its own.
      costs[id] = elements(node.operands[0]) * (info(node.op).cost + 2 * kOperandCost);
    } else if (!node.is(OpInfo::View) && !node.is(OpInfo::Source)) {
      costs[id] = elements(id) * (info(node.op).cost + kOperandCost);
      stored[id] = node.op == Op::Concat;
    }
  }
  for (NodeId id = 0; id < costs.size(); ++id)
    if (stored[id] && joint_[id].op != Op::Input) costs[id] += elements(id) * kStoreCost;
  return costs;
}

std::vector<NodeId> Partitioner::chooseSaved(double byteCost) const {
  auto computed = [](NodeId id) { return 2 * id; };
  auto available = [](NodeId id) { return 2 * id + 1; };
  const auto source = static_cast<Network::Vertex>(2 * forwardSize_), sink = source + 1;
  Network network(sink + 1);

  std::vector<bool> isFree(forwardSize_);
  for (auto [output, isKept] : llvm::zip(joint_.outputs, kept_))
    if (isKept) isFree[output.value] = true;
  auto use = [&](NodeId value, Network::Vertex user) {
    if (value < forwardSize_ && !isFree[value]) network.connect(available(value), user, HUGE_VAL);
  };
  const std::vector<double> costs = computingCosts();
  for (NodeId id = 0; id < costs.size(); ++id) {
    const Node &node = joint_[id];
    for (const NodeId operand : node.operands)
      use(operand, id < forwardSize_ ? computed(id) : sink);
    if (id >= forwardSize_) continue;
    network.connect(source, computed(id), costs[id]);
    // Saving a view may take a copy, so its source wins a tie.
    const double overhead = (node.is(OpInfo::View) ? 2 : 1) * kBytesPerValue;
    const bool canSave = node.op != Op::Broadcast && node.op != Op::Permute && !node.isEmpty() &&
                         !node.hasSeveralResults();
    network.connect(computed(id), available(id),
                    canSave ? byteCost * (joint_.estimate(bytesOf(node)) + overhead) : HUGE_VAL);
  }
  for (const Graph::Output &output : llvm::drop_begin(joint_.outputs, kept_.size()))
    use(output.value, sink);

  network.cut(source, sink);
  std::vector<NodeId> saved;
  for (NodeId id = 0; id < forwardSize_; ++id)
    if (network.isWithSource(computed(id)) && !network.isWithSource(available(id)))
      saved.push_back(id);
  return saved;
}

Passes Partitioner::split(double byteCost) const {
  Passes passes{joint_, joint_};
  Graph &forward = passes.forward, &backward = passes.backward;
  forward.outputs.resize(kept_.size());
  const std::vector<LayoutHint> layouts = guessLayouts(joint_);
  for (const NodeId id : chooseSaved(byteCost)) {
    const Shape &shape = joint_[id].shape;
    const bool followsLayout = joint_[id].is(OpInfo::Elementwise);
    forward.outputs.push_back(
        {id, followsLayout ? denseStrides(shape, layouts[id].order()) : rowMajorStrides(shape)});
    passes.savedBytes.push_back(bytesOf(joint_[id]));
  }

  for (auto [number, output] : llvm::enumerate(forward.outputs)) {
    if (number < kept_.size() && !kept_[number]) continue;
    Node &value = backward.nodes[output.value];
    value = {Op::Input, value.dtype, value.shape, {}, {static_cast<int64_t>(inputCount_ + number)}};
    value.dims.append(output.strides);
  }
  backward.outputs.erase(backward.outputs.begin(), backward.outputs.begin() + std::ssize(kept_));
  backward.stores.clear();
  backward.checks.clear();
  backward.kept.clear();
  removeDeadNodes(forward);
  removeDeadNodes(backward);
  return passes;
}

} // namespace sot::graph
