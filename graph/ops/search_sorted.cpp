// search_sorted(table, keys) {right}
//
// For each key, the i64 number of elements of a vector that are less than it; with `right`, that
// are not greater. The vector must ascend and hold no NaN. A key that is NaN is the greatest.

#include "graph/ops/library_op.h"
#include "graph/runtime/library/kernels.h"

namespace sot::graph {
namespace {

class SearchSorted final : public LibraryOp {
public:
  SearchSorted() : LibraryOp("search_sorted", 2, Numbers, WritesDenseRows, {{"right"}}) {}

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    const Node &table = checker.at(node.operands[0]), &keys = checker.at(node.operands[1]);
    checker.check(table.rank() == 1, "the table is not a vector");
    checker.check(keys.dtype == table.dtype, "the operands' dtypes do not match");
    checker.check(table.dtype == DType::F64 || table.dtype == DType::I64, "takes f64 or i64");
    return {{DType::I64, keys.shape}};
  }

  Cost costOf(const Graph &, const Node &node) const override {
    constexpr int64_t kTypicalComparisons = 8;
    return {.operations = elementCount(node.shape) * kTypicalComparisons};
  }

  Rounding rounding(const Graph &, const Node &) const override { return {}; }

  Shape writtenShape(const Node &node) const override { return {1, elementCount(node.shape)}; }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    call.operands = {place(node.operands[0], 1), place(node.operands[1], node.rank())};
    call.attributes = {isFloat(graph[node.operands[0]].dtype) ? 1 : 0, node.attribute("right")};
    call.work = costOf(graph, node).operations * info(Op::Gather).cost;
    call.extraScratchFloats = -library::kScratchFloats;
  }
};

const SearchSorted kSearchSorted;

} // namespace
} // namespace sot::graph
