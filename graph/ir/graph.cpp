#include "graph/ir/graph.h"

#include <fmt/format.h>

#include <stdexcept>

namespace sot::graph {
namespace {

/// The position in `Node::dims` of an attribute's first value, and the number of its values.
std::pair<size_t, size_t> locateAttribute(const OpInfo &op, llvm::StringRef name) {
  size_t position = 0;
  for (const Attribute &attribute : op.attributes) {
    if (attribute.name == name) return {position, attribute.count};
    position += attribute.count;
  }
  throw std::invalid_argument(fmt::format("{} has no attribute {}", op.name.str(), name.str()));
}

} // namespace

const Dim &Node::attribute(llvm::StringRef name, size_t index) const {
  return dims[locateAttribute(info(), name).first + index];
}

std::vector<NamedAttribute> Node::attributes() const {
  std::vector<NamedAttribute> all;
  for (const Attribute &attribute : info().attributes)
    all.push_back(
        {attribute.name, Shape(llvm::ArrayRef(&this->attribute(attribute.name), attribute.count))});
  return all;
}

void Node::setAttributes(llvm::ArrayRef<NamedAttribute> attributes) {
  size_t total = 0;
  for (const Attribute &attribute : info().attributes) total += attribute.count;
  dims.resize(total);
  for (const auto &[name, values] : attributes) {
    const auto [position, count] = locateAttribute(info(), name);
    if (values.size() != count)
      throw std::invalid_argument(fmt::format("{}: {} has {} values in place of {}",
                                              info().name.str(), name.str(), values.size(), count));
    llvm::copy(values, dims.begin() + position);
  }
}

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

Dim Graph::reducedCount(const Node &reduction) const {
  Dim count = 1;
  for (const int64_t axis : reduction.ints) count *= nodes[reduction.operands[0]].shape[axis];
  return count;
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
