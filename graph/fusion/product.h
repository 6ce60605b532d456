#pragma once

#include "graph/layout.h"

namespace sot::graph {

struct Call;

/// A matrix product between places in memory. All have the axes [batch..., rows, depth, columns].
struct Product {
  Shape shape;
  Place left, right, out;
  std::optional<Place> addend;
};

/// Whether `node` is the sum of a matrix product that the tiled routine should compute.
bool isTiledProduct(const Graph &graph, const Node &node);

/// How to call `matmul::run` for a product.
Call bindProduct(const Product &product, const Graph &graph);

} // namespace sot::graph
