// put(table, positions, rows) {adds}
//
// A copy of `table` in which each of the `rows`, in order, has replaced the row at its i64
// position. With `adds` it is added to that row instead. Negative positions count from the end, and
// one that is out of range fails the run.

#include "graph/ops/library_op.h"
#include "graph/runtime/library/kernels.h"

namespace sot::graph {
namespace {

class Put final : public LibraryOp {
public:
  Put() : LibraryOp("put", 3, AnyType, Raises | MayFail, {{"adds"}}) {}

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    const Node &table = checker.at(node.operands[0]), &positions = checker.at(node.operands[1]),
               &rows = checker.at(node.operands[2]);
    checker.check(positions.dtype == DType::I64 && positions.rank() == 1,
                  "the positions are not a vector of i64");
    checker.check(rows.dtype == table.dtype, "the operands' dtypes do not match");
    checker.check(table.rank() > 0 && rows.rank() == table.rank(), "wrong rank");
    checker.check(checker.value(table.shape[0]) > 0, "the table is empty");
    if (node.integer("adds") != 0 && itemSize(table.dtype) < 4)
      checker.check(false, "does not add " + longName(table.dtype).str());
    Shape expected = table.shape;
    expected[0] = positions.shape[0];
    checker.sameShape(rows.shape, expected);
    return {{table.dtype, table.shape}};
  }

  Cost costOf(const Graph &graph, const Node &node) const override {
    return {.operations = elementCount(graph[node.operands[2]].shape)};
  }

  Rounding rounding(const Graph &graph, const Node &node) const override {
    if (node.integer("adds") == 0) return {};
    return {.operations = 1, .terms = graph[node.operands[1]].shape[0] + 1};
  }

  Shape writtenShape(const Node &node) const override { return asRows(node.shape); }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    for (const NodeId id : node.operands) {
      const size_t rank = graph[id].rank();
      ShapedRef &matrix = call.operands.emplace_back(place(id, rank > 2 ? rank - 1 : 0));
      matrix.shape = asRows(matrix.shape);
      Shape &strides = matrix.memRef.strides;
      strides = Shape{strides[0], rank == 2 ? strides[1] : 1};
    }
    call.attributes = {isFloat(node.dtype) ? 1 : 0, itemSize(node.dtype), node.attribute("adds")};
    call.work = elementCount(node.shape) + costOf(graph, node).operations * info(Op::Gather).cost;
    call.extraScratchFloats = -library::kScratchFloats;
  }

private:
  static Shape asRows(llvm::ArrayRef<Dim> shape) {
    return {shape[0], elementCount(shape.drop_front())};
  }
};

const Put kPut;

} // namespace
} // namespace sot::graph
