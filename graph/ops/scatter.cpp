// scatter(slices, indices) {axis, rows}
//
// The gradient of a Gather: adds each slice, in order, to a table of zeros that has `rows`
// positions along `axis`. From that axis on, the slices have the axes of the i64 indices.

#include "graph/ops/library_op.h"

namespace sot::graph {
namespace {

class Scatter final : public LibraryOp {
public:
  Scatter() : LibraryOp("scatter", 2, Floats, WritesDenseRows, {{"axis"}, {"rows", 1, true}}) {}

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    const Node &slices = checker.at(node.operands[0]), &indices = checker.at(node.operands[1]);
    const int64_t axis = node.integer("axis");
    checker.check(indices.dtype == DType::I64, "the indices are not i64");
    checker.check(axis >= 0 && axis <= std::ssize(slices.shape) - std::ssize(indices.shape),
                  "bad axis");
    checker.check(checker.value(node.attribute("rows")) > 0, "the table is empty");
    checker.sameShape(llvm::ArrayRef(slices.shape).slice(axis, indices.rank()), indices.shape);
    Shape shape = slices.shape;
    shape.insert(shape.erase(shape.begin() + axis, shape.begin() + axis + indices.rank()),
                 node.attribute("rows"));
    return {{slices.dtype, shape}};
  }

  Rounding rounding(const Graph &graph, const Node &node) const override {
    return {.operations = 1,
            .terms = elementCount(graph[node.operands[1]].shape),
            .isApproximate = true};
  }

  NodeId addGradient(Graph &graph, const Use &use) const override {
    const Node &node = graph[use.node];
    return graph.add({Op::Gather,
                      node.dtype,
                      graph[node.operands[0]].shape,
                      {use.gradients[0].value(), node.operands[1]},
                      {node.integer("axis")}});
  }

  Shape writtenShape(const Node &node) const override {
    const llvm::ArrayRef<Dim> sizes = node.shape;
    const int64_t axis = node.integer("axis");
    return {elementCount(sizes.take_front(axis)), sizes[axis],
            elementCount(sizes.drop_front(axis + 1))};
  }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    auto addOperand = [&](NodeId id, const Shape &shape) {
      ShapedRef &dense = call.operands.emplace_back(place(id, graph[id].rank()));
      dense.shape = shape;
      dense.memRef.strides = rowMajorStrides(shape);
    };
    const Dim count = elementCount(graph[node.operands[1]].shape);
    addOperand(node.operands[0], {call.out.shape[0], count, call.out.shape[2]});
    addOperand(node.operands[1], {count});
    call.attributes = {itemSize(node.dtype)};
    call.work = elementCount(node.shape) + costOf(graph, node).operations * info(Op::Gather).cost;
  }
};

const Scatter kScatter;

} // namespace
} // namespace sot::graph
