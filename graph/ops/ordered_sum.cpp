// ordered_sum(x) {axis}
//
// The sum along `axis`, which stays with size 1, in the order that NumPy takes in a row-major
// array. It starts from +0. If more than one element follows the axis, it adds one slice after the
// other. Otherwise the terms lie side by side, and it adds eight or more of them pairwise.

#include "graph/ir/emit.h"
#include "graph/ir/literal.h"
#include "graph/ops/library_op.h"
#include "graph/runtime/library/kernels.h"

namespace sot::graph {
namespace {

class OrderedSum final : public LibraryOp {
public:
  OrderedSum() : LibraryOp("ordered_sum", 1, Floats, Raises | WritesDenseRows, {{"axis"}}) {}

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    const Node &x = checker.at(node.operands[0]);
    checker.check(node.integer("axis") >= 0 && node.integer("axis") < std::ssize(x.shape),
                  "the axis is out of range");
    Shape shape = x.shape;
    shape[node.integer("axis")] = 1;
    return {{x.dtype, shape}};
  }

  Rounding rounding(const Graph &graph, const Node &node) const override {
    return {.operations = 1, .terms = termsOf(graph, node), .keepsSign = true};
  }

  bool prefersLoops(const Graph &graph, const Node &node) const override {
    const Dim terms = termsOf(graph, node);
    return terms.isConstant() && terms.constant() < library::kPairwiseLanes;
  }

  NodeId addLoops(Graph &graph, const Node &node) const override {
    NodeId total = addFilled(graph, node.dtype, node.shape, floatLiteral(node.dtype, 0));
    for (int64_t term = 0; term < termsOf(graph, node).constant(); ++term)
      total =
          addElementwise(graph, Op::Add,
                         {total, addSlice(graph, node.operands[0], node.integer("axis"), term, 1)});
    return total;
  }

  Shape writtenShape(const Node &node) const override {
    const llvm::ArrayRef<Dim> sizes = node.shape;
    return {elementCount(sizes.take_front(node.integer("axis"))),
            elementCount(sizes.drop_front(node.integer("axis")))};
  }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    // Each addition waits for an earlier one.
    constexpr int64_t kWorkPerElement = 4;
    ShapedRef &terms = call.operands.emplace_back(place(node.operands[0], node.rank()));
    terms.shape = {call.out.shape[0], termsOf(graph, node), call.out.shape[1]};
    terms.memRef.strides = rowMajorStrides(terms.shape);
    call.attributes = {itemSize(node.dtype)};
    call.work = costOf(graph, node).operations * kWorkPerElement;
    call.extraScratchFloats = -library::kScratchFloats;
  }

private:
  static Dim termsOf(const Graph &graph, const Node &node) {
    return graph[node.operands[0]].shape[node.integer("axis")];
  }
};

const OrderedSum kOrderedSum;

} // namespace
} // namespace sot::graph
