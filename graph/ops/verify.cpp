// The rules that each node, and a whole graph, must keep.

#include "graph/ops/verify.h"

#include "graph/ir/literal.h"
#include "graph/ops/library_op.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <stdexcept>

namespace sot::graph {

void Checker::check(bool ok, llvm::StringRef problem) const {
  if (!ok) throw std::invalid_argument(fmt::format("{}: {}", subject_.str(), problem.str()));
}

const Node &Checker::at(NodeId id) const {
  check(id < graph_.nodes.size(), "a value is used before it is defined");
  check(!graph_[id].hasSeveralResults(), "a node with several results is used as one value");
  return graph_[id];
}

int64_t Checker::value(const Dim &size) const {
  const auto result = size.evaluate(graph_.hints);
  check(result.has_value(), "a size cannot be evaluated");
  return result.value_or(0);
}

bool Checker::equal(llvm::ArrayRef<Dim> a, llvm::ArrayRef<Dim> b) const {
  return std::ranges::equal(a, b, [&](const Dim &x, const Dim &y) {
    return x == y || (assumptions_ ? assumptions_->equal(x, y) : value(x) == value(y));
  });
}

void Checker::sameShape(llvm::ArrayRef<Dim> a, llvm::ArrayRef<Dim> b) const {
  if (!equal(a, b)) check(false, fmt::format("the shapes {} and {} differ", str(a), str(b)));
}

void Checker::arity(const Node &node) const {
  const int wanted = node.info().arity;
  check(wanted < 0 ? !node.operands.empty() : std::ssize(node.operands) == wanted,
        "wrong number of operands");
}

ResultTypes Checker::infer(const Node &node) const {
  arity(node);
  const LibraryOp &op = libraryOp(node);
  const DType type = at(node.operands[0]).dtype;
  if (!op.accepts(type)) check(false, "does not take " + longName(type).str());
  for (const Attribute &attribute : op.attributes)
    for (size_t index = 0; index < attribute.count; ++index)
      if (!attribute.isSize && !node.attribute(attribute.name, index).isConstant())
        check(false, attribute.name.str() + " is not a constant");
  ResultTypes types = op.infer(*this, node);
  for (const Dim &size : types[0].shape) check(value(size) >= 0, "a size is negative");
  return types;
}

namespace {

class Verifier : public Checker {
public:
  using Checker::Checker;

  void verify(const Node &node) const {
    const OpInfo &row = node.info();
    check((node.op == Op::Library) == (node.library != nullptr), "not a library operation");
    if (node.library) return hasType(node, infer(node)[0]);
    arity(node);
    for (const Dim &size : node.shape) check(value(size) >= 0, "a size is negative");
    if (row.is(OpInfo::Source)) return source(node);
    if (row.is(OpInfo::Elementwise) || node.op == Op::CustomGradient) return elementwise(node);
    if (node.op == Op::Result) return result(node);
    const Node &first = at(node.operands[0]);
    check(first.dtype == node.dtype && row.accepts(node.dtype), "wrong dtype");
    if (node.op == Op::Reshape) {
      attributes(node, 0, 0);
      return sameShape(elementCount(node.shape), elementCount(first.shape));
    }
    sameShape(node.shape, inferShape(node, first));
  }

private:
  void hasType(const Node &node, const TensorType &type) const {
    check(node.dtype == type.dtype, "wrong dtype");
    sameShape(node.shape, type.shape);
  }

  void result(const Node &node) const {
    attributes(node, 1, 0);
    check(node.operands[0] < graph_.nodes.size() && graph_[node.operands[0]].hasSeveralResults(),
          "the operand is not a node with several results");
    const ResultTypes types = resultTypes(graph_, graph_[node.operands[0]]);
    check(node.ints[0] >= 0 && node.ints[0] < std::ssize(types), "there is no such result");
    hasType(node, types[node.ints[0]]);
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
    attributes(node, node.op == Op::CustomGradient && !node.ints.empty() ? 1 : 0, 0);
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
};

} // namespace

void verify(const Graph &graph, const Node &node) {
  Verifier(graph, node.info().name).verify(node);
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
