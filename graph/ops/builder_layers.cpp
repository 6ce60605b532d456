// The operations that only a routine computes.

#include "graph/ops/builder.h"

#include <stdexcept>

namespace sot::graph {
namespace {

void need(bool condition, const char *problem) {
  if (!condition) throw std::invalid_argument(problem);
}

Node windowNode(Op op, DType dtype, const Shape &images, const Window &window,
                const std::array<Dim, 2> &positions) {
  need(images.size() == 4, "images must have rank 4");
  Node node{op, dtype, {images[0], images[1], positions[0], positions[1]}};
  for (const WindowAxis &axis : window)
    node.ints.append({axis.taps, axis.stride, axis.dilation, axis.before});
  return node;
}

} // namespace

Tensor Builder::convolve(Tensor images, Tensor filters, const Window &window,
                         const std::array<Dim, 2> &positions, int64_t groups) {
  Node node = windowNode(Op::Conv, dtype(images), shape(images), window, positions);
  const Shape sizes = shape(filters);
  need(sizes.size() == 4 && groups > 0 && assumptions_->equal(sizes[2], window[0].taps) &&
           assumptions_->equal(sizes[3], window[1].taps) &&
           assumptions_->equal(sizes[1] * groups, node.shape[1]) &&
           assumptions_->equal(floorMod(sizes[0], groups), 0),
       "convolve: the filters do not fit");
  node.shape[1] = sizes[0];
  node.ints.push_back(groups);
  node.operands = {read(images), read(filters)};
  return newBuffer(add(std::move(node)));
}

Tensor Builder::maxPool(Tensor images, const Window &window, const std::array<Dim, 2> &positions) {
  Node node = windowNode(Op::MaxPool, dtype(images), shape(images), window, positions);
  node.operands = {read(images)};
  return newBuffer(add(std::move(node)));
}

Tensor Builder::attend(Tensor queries, Tensor keys, Tensor values, Tensor scale,
                       std::optional<Tensor> mask, bool isCausal) {
  const Shape asked = shape(queries), offered = shape(values);
  need(asked.size() >= 2 && offered.size() >= 2, "attend: an operand has fewer than two axes");
  auto matrices = [&](const Dim &rows, const Dim &columns) {
    Shape sizes(asked.begin(), asked.end() - 2);
    sizes.append({rows, columns});
    return sizes;
  };
  const Dim &length = asked[asked.size() - 2], &count = offered[offered.size() - 2];
  const Shape known = shape(keys);
  need(known.size() >= 2 && assumptions_->equal(known[known.size() - 2], count) &&
           assumptions_->equal(known.back(), asked.back()),
       "attend: the keys do not fit");
  Node node{Op::Attention,
            dtype(queries),
            matrices(length, offered.back()),
            {read(queries), read(broadcast(keys, matrices(count, asked.back()))),
             read(broadcast(values, matrices(count, offered.back()))), read(scale)},
            {isCausal ? 1 : 0}};
  if (mask) node.operands.push_back(read(broadcast(*mask, matrices(length, count))));
  return newBuffer(add(std::move(node)));
}

} // namespace sot::graph
