// The gradients of matrix products, as products of the form that `Builder::matmul` gives.
#pragma once

#include "graph/ir/graph.h"

namespace sot::graph {

/// The operands of a product before they are broadcast: [batch..., rows, depth, 1] and
/// [batch..., 1, depth, columns].
struct Factors {
  NodeId left, right;
  bool isMarked;
};

/// Empty unless `sum` is a matrix product.
std::optional<Factors> matchProduct(const Graph &graph, const Node &sum);

/// A product yet to be taken, of `rows` transposed and `columns`. Both are [batch..., depth, size].
struct PendingProduct {
  NodeId rows, columns;
  bool isMarked;
};

/// The gradient of one factor. Batch axes along which it is broadcast become part of the depth.
PendingProduct factorGradient(Graph &graph, const Factors &factors, bool ofLeft, NodeId gradient);

/// The sum of products, each reshaped to `shape`. Shallow ones are joined along their depth, so
/// that a weight that every step of a loop uses gets its gradient from one product.
NodeId addProducts(Graph &graph, llvm::ArrayRef<PendingProduct> products, Shape shape);

} // namespace sot::graph
