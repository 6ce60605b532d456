// attention(queries, keys, values, scale[, mask]) {causal}
//
// `softmax(queries @ keys.T * scale + mask) @ values` in f32, or zero for a query whose scores are
// all -inf. The keys, the values and the mask have the leading axes of the queries. If it is
// causal, query i sees only the keys up to i. It fails the run if a result is not finite. The
// queries, keys and values may be halves.

#include "graph/ops/library_op.h"
#include "graph/runtime/library/kernels.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

class Attention final : public LibraryOp {
  enum Position : uint8_t { Queries, Keys, Values, Scale, Mask };

public:
  Attention() : LibraryOp("attention", -1, AnyType, Raises | MayFail, {{"causal"}}) {}

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    checker.check(node.operands.size() == Mask || node.operands.size() == Mask + 1,
                  "wrong number of operands");
    for (auto [position, id] : llvm::enumerate(node.operands)) {
      const DType dtype = checker.at(id).dtype;
      checker.check(dtype == DType::F32 || (isHalf(dtype) && position < Scale), "wrong dtype");
    }
    auto shapeOf = [&](Position position) { return checker.at(node.operands[position]).shape; };
    const Shape queries = shapeOf(Queries), values = shapeOf(Values);
    checker.check(queries.size() >= 2 && values.size() >= 2, "an operand has fewer than two axes");
    checker.check(shapeOf(Scale).empty(), "the scale is not a scalar");
    auto fits = [&](Position position, const Dim &rows, const Dim &columns) {
      return checker.equal(shapeOf(position), matrices(queries, rows, columns));
    };
    checker.check(fits(Keys, rowsOf(values), queries.back()), "the keys do not fit");
    checker.check(fits(Values, rowsOf(values), values.back()), "the values do not fit");
    checker.check(node.operands.size() == Mask || fits(Mask, rowsOf(queries), rowsOf(values)),
                  "the mask does not fit");
    return {{DType::F32, matrices(queries, rowsOf(queries), values.back())}};
  }

  Cost costOf(const Graph &graph, const Node &node) const override {
    const Dim perKey = elementCount(graph[node.operands[Queries]].shape) + elementCount(node.shape);
    const Dim count = perKey * rowsOf(graph[node.operands[Keys]].shape);
    return {.multiplications = count, .parallelSize = floorDiv(count, kMultiplicationsPerElement)};
  }

  Rounding rounding(const Graph &graph, const Node &node) const override {
    return {.operations = 1,
            .terms = rowsOf(graph[node.operands[Keys]].shape),
            .isApproximate = true,
            .isTranscendental = true};
  }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    for (const NodeId id : node.operands) call.operands.push_back(place(id, 0));
    call.attributes = {node.operands.size() > Mask ? 1 : 0, node.attribute("causal")};
    const Dim features = call.operands[Keys].shape.back() + node.shape.back();
    call.extraScratchFloats = features * library::kAttentionFloatsPerFeature;
    call.work = floorDiv(costOf(graph, node).multiplications, kMultiplicationsPerOperation);
  }

private:
  static Dim rowsOf(const Shape &shape) { return shape[shape.size() - 2]; }

  /// One for each matrix of `batch`.
  static Shape matrices(Shape batch, const Dim &rows, const Dim &columns) {
    batch.pop_back_n(2);
    batch.append({rows, columns});
    return batch;
  }
};

const Attention kAttention;

} // namespace
} // namespace sot::graph
