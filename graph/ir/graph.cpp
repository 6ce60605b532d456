#include "graph/ir/graph.h"

namespace sot::graph {

NodeId Graph::add(Node node) {
  if (node.origin.number == Origin::kUnknown) node.origin = origin;
  nodes.push_back(std::move(node));
  return static_cast<NodeId>(nodes.size() - 1);
}

void Graph::forEachRoot(llvm::function_ref<void(NodeId &)> visit) {
  for (Output &output : outputs) visit(output.value);
  for (Store &store : stores) {
    visit(store.target);
    visit(store.value);
  }
  for (NodeId &check : checks) visit(check);
  for (NodeId &value : kept) visit(value);
}

double Graph::estimate(const Dim &size) const {
  constexpr int64_t kUnknown = 1024;
  return static_cast<double>(size.evaluate(hints).value_or(kUnknown));
}

bool Graph::mayRaise(const Node &node) const {
  if (!node.is(OpInfo::Raises)) return false;
  const DType from = nodes[node.operands[0]].dtype;
  if (node.op != Op::Cast) return isFloat(from);
  if (isHalf(node.dtype)) return true;
  if (isHalf(from)) return isInteger(node.dtype);
  return isFloat(from) && node.dtype != DType::Bool && node.dtype != DType::F64;
}

} // namespace sot::graph
