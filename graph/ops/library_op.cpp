#include "graph/ops/library_op.h"

#include "graph/ir/emit.h"

#include <llvm/Support/AllocatorBase.h>

#include <stdexcept>

namespace sot::graph {

static std::vector<const LibraryOp *> &registeredOps() {
  // Other threads may still be compiling when the process exits.
  static auto *const ops = new std::vector<const LibraryOp *>;
  return *ops;
}

LibraryOp::LibraryOp(llvm::StringLiteral name, int arity, Types types, unsigned traits,
                     llvm::ArrayRef<Attribute> attributes, int results)
    : OpInfo{Op::Library, name, arity, types, traits, 1, {}, results}, kernel(name) {
  llvm::MallocAllocator heap;
  this->attributes = attributes.copy(heap);
  registeredOps().push_back(this);
}

Cost LibraryOp::costOf(const Graph &graph, const Node &node) const {
  return {.operations = elementCount(graph[node.operands[0]].shape)};
}

double LibraryOp::leadOf(const Graph &graph, const Node &node, const Contest &) const {
  return graph.estimate(costOf(graph, node).multiplications) * kLeadPerMultiplication;
}

NodeId LibraryOp::addGradient(Graph &, const Use &) const {
  throw std::invalid_argument(name.str() + " has no gradient rule");
}

NodeId LibraryOp::addGradients(Graph &graph, llvm::ArrayRef<Use> uses) const {
  std::optional<NodeId> total;
  for (const Use &use : uses) addTo(graph, total, addGradient(graph, use));
  return total.value();
}

NodeId LibraryOp::addLoops(Graph &, const Node &) const {
  throw std::logic_error(name.str() + " prefers loops, but has none");
}

const LibraryOp *findLibraryOp(llvm::StringRef name) {
  for (const LibraryOp *op : registeredOps())
    if (op->name == name) return op;
  return nullptr;
}

const LibraryOp &libraryOp(llvm::StringRef name) {
  if (const LibraryOp *op = findLibraryOp(name)) return *op;
  throw std::invalid_argument("the graph has no library operation " + name.str());
}

bool isLibraryCall(const Graph &graph, const Node &node) {
  return node.op == Op::Library && !libraryOp(node).prefersLoops(graph, node);
}

NodeId addLibraryOp(Graph &graph, const LibraryOp &op, llvm::ArrayRef<NodeId> operands,
                    llvm::ArrayRef<NamedAttribute> attributes, Assumptions *assumptions) {
  Node node{.op = Op::Library, .operands = {operands.begin(), operands.end()}, .library = &op};
  node.setAttributes(attributes);
  ResultTypes types = Checker(graph, op.name, assumptions).infer(node);
  node.dtype = types[0].dtype;
  node.shape = std::move(types[0].shape);
  return graph.add(std::move(node));
}

ResultTypes resultTypes(const Graph &graph, const Node &node) {
  return libraryOp(node).infer(Checker(graph, node.info().name), node);
}

NodeId addResult(Graph &graph, NodeId source, int number) {
  if (!graph[source].hasSeveralResults()) return source;
  TensorType type = resultTypes(graph, graph[source])[number];
  return graph.add({Op::Result, type.dtype, std::move(type.shape), {source}, {number}});
}

Dim parallelSizeOf(const Graph &graph, const Node &node) {
  if (node.op == Op::Library) return libraryOp(node).costOf(graph, node).parallelSize;
  // What is too small for a float32 library kernel is too small for a framework's threads.
  if (node.origin.loopsOf && node.dtype == DType::F32) return 0;
  if (node.is(OpInfo::Reduces)) return elementCount(graph[node.operands[0]].shape);
  return node.is(OpInfo::Elementwise) ? elementCount(node.shape) : 0;
}

Rounding roundingOf(const Graph &graph, const Node &node) {
  using enum Op;
  if (!isFloat(node.dtype)) return {};
  if (node.op == Library) return libraryOp(node).rounding(graph, node);
  if (!node.is(OpInfo::Raises) ||
      llvm::is_contained({Cast, FloorDiv, FloorMod, TruncDiv, TruncMod}, node.op))
    return {};
  const bool reduces = node.is(OpInfo::Reduces), callsLibm = node.is(OpInfo::Libm);
  return {.operations = 1,
          .terms = reduces ? graph.reducedCount(node) : 1,
          .isApproximate = reduces || callsLibm || node.op == Pow || node.op == MulAdd,
          .isTranscendental = callsLibm};
}

} // namespace sot::graph
