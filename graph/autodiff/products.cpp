#include "graph/autodiff/products.h"

#include "graph/ir/emit.h"

#include <llvm/ADT/STLExtras.h>

#include <numeric>

namespace sot::graph {
namespace {

NodeId unbroadcast(const Graph &graph, NodeId id) {
  return graph[id].op == Op::Broadcast ? graph[id].operands[0] : id;
}

/// Drops the axis of size 1 that lies `fromEnd` before the end.
NodeId dropAxis(Graph &graph, NodeId id, size_t fromEnd) {
  Shape shape = graph[id].shape;
  shape.erase(shape.end() - fromEnd);
  return addReshape(graph, id, std::move(shape));
}

NodeId insertAxis(Graph &graph, NodeId id, size_t fromEnd) {
  Shape shape = graph[id].shape;
  shape.insert(shape.end() - (fromEnd - 1), 1);
  return addReshape(graph, id, std::move(shape));
}

NodeId transpose(Graph &graph, NodeId id) {
  llvm::SmallVector<int64_t, 4> order(graph[id].rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-1], order.end()[-2]);
  return addPermute(graph, id, order);
}

/// Gives a batch of matrices the batch sizes `kept`, by moving the rest of `all` into the rows.
NodeId foldBatch(Graph &graph, NodeId id, llvm::ArrayRef<Dim> all, llvm::ArrayRef<Dim> kept) {
  Shape shape = graph[id].shape;
  llvm::copy(all, shape.begin());
  id = addBroadcast(graph, id, shape);
  const int64_t rows = std::ssize(kept);
  llvm::SmallVector<int64_t, 4> order, folded;
  for (int64_t axis = 0; axis < rows; ++axis) (kept[axis] == 1 ? folded : order).push_back(axis);
  for (const int64_t axis : folded) shape[rows] *= std::exchange(shape[axis], 1);
  order.append(folded);
  order.append({rows, rows + 1});
  return shape == graph[id].shape ? id : addReshape(graph, addPermute(graph, id, order), shape);
}

NodeId addProduct(Graph &graph, const PendingProduct &product) {
  const NodeId left = insertAxis(graph, transpose(graph, product.rows), 1);
  const NodeId right = insertAxis(graph, product.columns, 3);
  Shape shape = graph[left].shape;
  shape.back() = graph[right].shape.back();
  const NodeId terms = addElementwise(
      graph, Op::Mul, {addBroadcast(graph, left, shape), addBroadcast(graph, right, shape)});
  if (product.isMarked) graph.nodes[terms].ints = {1};
  return addReduce(graph, Op::ReduceSum, terms, std::ssize(shape) - 2);
}

/// Whether copying the operands moves fewer elements than adding the result to another would.
bool isShallow(const Graph &graph, const PendingProduct &product) {
  const double depth = graph.estimate(graph[product.rows].shape.end()[-2]);
  const double rows = graph.estimate(graph[product.rows].shape.back());
  const double columns = graph.estimate(graph[product.columns].shape.back());
  return depth * (rows + columns) <= 2 * rows * columns;
}

} // namespace

std::optional<Factors> matchProduct(const Graph &graph, const Node &sum) {
  if (sum.op != Op::ReduceSum || sum.rank() < 3 || sum.ints.size() != 1 ||
      sum.axis() != sum.rank() - 2)
    return std::nullopt;
  const Node &terms = graph[sum.operands[0]];
  if (terms.op != Op::Mul) return std::nullopt;
  const Factors factors{unbroadcast(graph, terms.operands[0]),
                        unbroadcast(graph, terms.operands[1]), !terms.ints.empty()};
  auto lacksOnly = [&](NodeId factor, size_t missing) {
    for (size_t axis = sum.rank() - 3; axis < sum.rank(); ++axis)
      if ((graph[factor].shape[axis] == 1) != (axis == missing || terms.shape[axis] == 1))
        return false;
    return true;
  };
  return lacksOnly(factors.left, sum.rank() - 1) && lacksOnly(factors.right, sum.rank() - 3)
             ? std::optional(factors)
             : std::nullopt;
}

PendingProduct factorGradient(Graph &graph, const Factors &factors, bool ofLeft, NodeId gradient) {
  const Shape all(llvm::ArrayRef(graph[gradient].shape).drop_back(3));
  const Shape kept(llvm::ArrayRef(graph[ofLeft ? factors.left : factors.right].shape).drop_back(3));
  NodeId rows = 0, columns = 0;
  if (ofLeft) {
    rows = transpose(graph, dropAxis(graph, gradient, 2));
    columns = transpose(graph, dropAxis(graph, factors.right, 3));
  } else {
    rows = dropAxis(graph, factors.left, 1);
    columns = dropAxis(graph, gradient, 2);
  }
  return {foldBatch(graph, rows, all, kept), foldBatch(graph, columns, all, kept),
          factors.isMarked};
}

NodeId addProducts(Graph &graph, llvm::ArrayRef<PendingProduct> products, Shape shape) {
  llvm::SmallVector<PendingProduct, 2> separate;
  llvm::SmallVector<NodeId, 8> rows, columns;
  bool isMarked = false;
  for (const PendingProduct &product : llvm::reverse(products)) {
    // A vector that is both factors gets its gradient as a row from one, and as a column from the
    // other.
    const bool fits =
        rows.empty() || graph[rows[0]].shape.back() == graph[product.rows].shape.back();
    if (fits && isShallow(graph, product)) {
      rows.push_back(product.rows);
      columns.push_back(product.columns);
      isMarked |= product.isMarked;
    } else {
      separate.push_back(product);
    }
  }
  if (!rows.empty()) {
    const size_t depth = graph[rows[0]].rank() - 2;
    separate.push_back({addConcat(graph, rows, depth), addConcat(graph, columns, depth), isMarked});
  }
  NodeId total = addProduct(graph, separate[0]);
  for (const PendingProduct &product : llvm::drop_begin(separate)) {
    const NodeId term = addProduct(graph, product);
    total = addElementwise(graph, Op::Add, {total, addReshape(graph, term, graph[total].shape)});
  }
  return addReshape(graph, total, std::move(shape));
}

} // namespace sot::graph
