// The rules that each node, and a whole graph, must keep.

#include "graph/ir/graph.h"
#include "graph/ir/layout.h"
#include "graph/ir/literal.h"
#include "graph/ops/window.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <stdexcept>

namespace sot::graph {
namespace {

/// Sizes may be written differently and still be equal by assumption, so the hints decide.
class Verifier {
public:
  Verifier(const Graph &graph, llvm::StringRef subject) : graph_(graph), subject_(subject) {}

  void check(bool ok, llvm::StringRef problem) const {
    if (!ok) throw std::invalid_argument(fmt::format("{}: {}", subject_.str(), problem.str()));
  }

  const Node &at(NodeId id) const {
    check(id < graph_.nodes.size(), "a value is used before it is defined");
    return graph_[id];
  }

  void sameShape(llvm::ArrayRef<Dim> a, llvm::ArrayRef<Dim> b) const {
    auto same = [&](const Dim &x, const Dim &y) { return x == y || value(x) == value(y); };
    if (!std::equal(a.begin(), a.end(), b.begin(), b.end(), same))
      check(false, fmt::format("the shapes {} and {} differ", str(a), str(b)));
  }

  void verify(const Node &node) const {
    const OpInfo &row = info(node.op);
    check(row.arity < 0 ? !node.operands.empty() : std::ssize(node.operands) == row.arity,
          "wrong number of operands");
    for (const Dim &size : node.shape) check(value(size) >= 0, "a size is negative");
    if (row.is(OpInfo::Source)) return source(node);
    if (row.is(OpInfo::Elementwise) || node.op == Op::CustomGradient) return elementwise(node);
    const Node &first = at(node.operands[0]);
    check(first.dtype == node.dtype && row.accepts(node.dtype), "wrong dtype");
    if (node.op == Op::Conv || node.op == Op::MaxPool) return windows(node, first);
    if (node.op == Op::Attention) return attention(node, first);
    if (node.op == Op::Scatter) {
      const Node gather{Op::Gather, node.dtype, first.shape, node.operands, node.ints, node.dims};
      return sameShape(first.shape, inferShape(gather, node));
    }
    if (node.op == Op::Reshape) {
      attributes(node, 0, 0);
      return sameShape(elementCount(node.shape), elementCount(first.shape));
    }
    sameShape(node.shape, inferShape(node, first));
  }

private:
  int64_t value(const Dim &size) const {
    const auto result = size.evaluate(graph_.hints);
    check(result.has_value(), "a size cannot be evaluated");
    return result.value_or(0);
  }

  void attributes(const Node &node, size_t ints, size_t dims) const {
    check(node.ints.size() == ints && node.dims.size() == dims, "wrong number of attributes");
  }

  void source(const Node &node) const {
    switch (node.op) {
    case Op::Input:
      attributes(node, 1, node.rank());
      return check(node.ints[0] >= 0, "the argument number is negative");
    case Op::Scalar:
      attributes(node, 1, 0);
      return check(node.ints[0] >= 0 && node.dtype == DType::F64 && node.rank() == 0,
                   "not an f64[]");
    case Op::Constant:
      attributes(node, 1, 0);
      check(info(node.op).accepts(node.dtype), "wrong dtype");
      check(isFloat(node.dtype) || integerLiteral(node.dtype, node.ints[0]) == node.ints[0],
            "out of range");
      return check(node.rank() == 0, "the rank is not 0");
    default:
      attributes(node, 0, node.op == Op::Size ? 1 : 0);
      check(node.rank() == (node.op == Op::Size ? 0 : 1), "wrong rank");
      return check(node.dtype == DType::I64, "wrong dtype");
    }
  }

  void elementwise(const Node &node) const {
    const bool isMarked =
        (node.op == Op::Mul || node.op == Op::CustomGradient) && !node.ints.empty();
    attributes(node, isMarked ? 1 : 0, 0);
    const DType type = at(node.operands.back()).dtype;
    if (!info(node.op).accepts(type)) check(false, "does not take " + longName(type).str());
    for (auto [position, id] : llvm::enumerate(node.operands)) {
      const bool isCondition = hasCondition(node.op) && position == 0;
      check(at(id).dtype == (isCondition ? DType::Bool : type),
            "the operands' dtypes do not match");
      sameShape(node.shape, at(id).shape);
    }
    if (node.op != Op::Cast)
      check(node.dtype == (node.is(OpInfo::Tests) ? DType::Bool : type), "wrong dtype");
  }

  void allSingle(const Node &node) const {
    for (NodeId id : node.operands) check(at(id).dtype == DType::F32, "an operand is not f32");
  }

  void windows(const Node &node, const Node &images) const {
    allSingle(node);
    attributes(node, node.op == Op::Conv ? 9 : 8, 0);
    check(node.rank() == 4 && images.rank() == 4, "wrong rank");
    const Window window = windowOf(node);
    for (const WindowAxis &axis : window) {
      for (int64_t field : {axis.taps, axis.stride, axis.dilation})
        check(field >= 1 && field <= kMaxWindowTaps, "the window is out of range");
      check(axis.before >= 0 && axis.before < kMaxWindowTaps, "the padding is out of range");
    }
    check(window[0].taps * window[1].taps <= kMaxWindowTaps, "the window is too large");
    sameShape(node.shape[0], images.shape[0]);
    if (node.op == Op::MaxPool) return sameShape(node.shape[1], images.shape[1]);
    const int64_t groups = node.ints.back();
    check(groups > 0 && value(node.shape[1]) % groups == 0 && value(images.shape[1]) % groups == 0,
          "the groups do not divide the channels");
    sameShape(at(node.operands[1]).shape,
              {node.shape[1], floorDiv(images.shape[1], groups), window[0].taps, window[1].taps});
  }

  void attention(const Node &node, const Node &queries) const {
    allSingle(node);
    attributes(node, 1, 0);
    check(node.operands.size() == 4 || node.operands.size() == 5, "wrong number of operands");
    const Node &keys = at(node.operands[1]);
    check(node.rank() >= 2 && queries.rank() == node.rank() && keys.rank() == node.rank() &&
              at(node.operands[3]).rank() == 0,
          "wrong rank");
    const Dim length = node.shape[node.rank() - 2], count = keys.shape[node.rank() - 2];
    auto expect = [&](size_t operand, const Dim &rows, const Dim &columns) {
      Shape shape(node.shape.begin(), node.shape.end() - 2);
      shape.append({rows, columns});
      if (operand < node.operands.size()) sameShape(at(node.operands[operand]).shape, shape);
    };
    expect(0, length, keys.shape.back());
    expect(1, count, keys.shape.back());
    expect(2, count, node.shape.back());
    expect(4, length, count);
  }

  void sliceBounds(const Node &node, int64_t size) const {
    const Dim &length = node.shape[node.axis()];
    check(value(node.dims[1]) != 0, "the step is zero");
    if (value(length) == 0) return;
    for (const Dim &end : {node.dims[0], node.dims[0] + (length - 1) * node.dims[1]})
      check(value(end) >= 0 && value(end) < size, "out of bounds");
  }

  Shape inferShape(const Node &node, const Node &first) const {
    Shape shape = first.shape;
    for (int64_t axis : node.ints)
      check(axis >= 0 && axis < std::ssize(shape) && llvm::count(node.ints, axis) == 1, "bad axis");
    check(node.op == Op::Gather || node.rank() == first.rank(), "wrong rank");
    switch (node.op) {
    case Op::Permute:
      attributes(node, shape.size(), 0);
      for (auto [size, axis] : llvm::zip(shape, node.ints)) size = first.shape[axis];
      break;
    case Op::Slice:
      attributes(node, 1, 2);
      sliceBounds(node, value(shape[node.axis()]));
      shape[node.axis()] = node.shape[node.axis()];
      break;
    case Op::Broadcast:
      attributes(node, 0, 0);
      for (auto [size, wanted] : llvm::zip(shape, node.shape))
        if (size == 1) size = wanted;
      break;
    case Op::Concat:
      attributes(node, 1, 0);
      for (NodeId id : llvm::drop_begin(node.operands)) {
        Shape part = at(id).shape;
        check(at(id).dtype == node.dtype && part.size() == shape.size(), "the parts do not match");
        shape[node.axis()] += part[node.axis()];
        part[node.axis()] = shape[node.axis()];
        sameShape(shape, part);
      }
      break;
    case Op::Gather: {
      attributes(node, 1, 0);
      const Node &indices = at(node.operands[1]);
      check(indices.dtype == DType::I64, "the indices are not i64");
      check(value(shape[node.axis()]) > 0, "the table is empty");
      shape.insert(shape.erase(shape.begin() + node.axis()), indices.shape.begin(),
                   indices.shape.end());
      break;
    }
    default:
      attributes(node, node.ints.size(), 0);
      for (int64_t axis : node.ints) shape[axis] = 1;
    }
    return shape;
  }

  const Graph &graph_;
  llvm::StringRef subject_;
};

} // namespace

void verify(const Graph &graph, const Node &node) {
  Verifier(graph, info(node.op).name).verify(node);
}

void verify(const Graph &graph) {
  const Verifier verifier(graph, "graph");
  for (auto [id, node] : llvm::enumerate(graph.nodes)) {
    for (NodeId operand : node.operands)
      verifier.check(operand < id, "a value is used before it is defined");
    verify(graph, node);
  }
  for (const Graph::Output &output : graph.outputs)
    verifier.check(output.strides.size() == verifier.at(output.value).rank(),
                   "an output has the wrong number of strides");
  for (const Graph::Store &store : graph.stores) {
    const Node &target = verifier.at(store.target), &value = verifier.at(store.value);
    verifier.check(target.dtype == value.dtype, "a store changes the dtype");
    verifier.sameShape(target.shape, value.shape);
    verifier.check(target.isEmpty() || memRefInInput(graph, store.target),
                   "a store's target is not a strided view of an input");
  }
  for (NodeId check : graph.checks)
    verifier.check(verifier.at(check).dtype == DType::Bool, "a check is not a bool");
  for (NodeId value : graph.kept) verifier.at(value);
}

} // namespace sot::graph
