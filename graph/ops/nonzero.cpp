// nonzero(mask) {count}
//
// The i64 positions at which a vector of bools is true, in order. The run fails unless there are
// `count` of them.

#include "graph/ops/builder.h"
#include "graph/ops/library_op.h"
#include "graph/runtime/library/kernels.h"

#include <stdexcept>

namespace sot::graph {
namespace {

class Nonzero final : public LibraryOp {
public:
  Nonzero() : LibraryOp("nonzero", 1, Bits, MayFail | WritesDenseRows, {{"count", 1, true}}) {}

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    const Node &mask = checker.at(node.operands[0]);
    checker.check(mask.dtype == DType::Bool && mask.rank() == 1, "takes a vector of bools");
    checker.check(checker.value(node.attribute("count")) > 0, "nothing is selected");
    return {{DType::I64, {node.attribute("count")}}};
  }

  Rounding rounding(const Graph &, const Node &) const override { return {}; }

  Shape writtenShape(const Node &node) const override { return {1, node.shape[0]}; }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    call.operands = {place(node.operands[0], 1)};
    call.work = costOf(graph, node).operations;
    call.extraScratchFloats = -library::kScratchFloats;
  }
};

const Nonzero kNonzero;

} // namespace

Tensor Builder::compress(Tensor table, Tensor mask, const Dim &count) {
  const Tensor positions = call(kNonzero.name, mask, {{"count", {count}}})[0];
  Shape sizes = shape(table);
  if (sizes.empty() || !assumptions_->equal(sizes[0], shape(mask)[0]))
    throw std::invalid_argument("compress: the mask has another length");
  sizes[0] = count;
  // These positions need no check of their range.
  return newBuffer(
      add({Op::Gather, dtype(table), std::move(sizes), {read(table), read(positions)}, {0}}));
}

} // namespace sot::graph
