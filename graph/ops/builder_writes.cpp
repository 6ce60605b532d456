// Aliasing in terms of immutable values. A buffer names its present value. A read applies the
// tensor's views to that value, and a write undoes them one by one to get the buffer's next value.

#include "graph/ir/emit.h"
#include "graph/ir/layout.h"
#include "graph/ops/builder.h"

#include <llvm/ADT/STLExtras.h>

#include <stdexcept>

namespace sot::graph {
namespace {

/// Keeps the Concats that repeated writes build flat, so that later slices find their part.
NodeId splice(Graph &graph, llvm::ArrayRef<NodeId> pieces, size_t axis) {
  llvm::SmallVector<NodeId, 8> parts;
  for (NodeId piece : pieces) {
    const Node &node = graph[piece];
    if (node.op == Op::Concat && node.axis() == axis)
      parts.append(node.operands);
    else
      parts.push_back(piece);
  }
  return addConcat(graph, parts, axis);
}

/// Cuts `range` into groups of `step`, and replaces element `phase` of each by one of `part`.
NodeId interleave(Graph &graph, NodeId range, NodeId part, size_t axis, const Dim &phase,
                  const Dim &step) {
  const Shape flat = graph[range].shape;
  Shape grouped = graph[part].shape;
  grouped.insert(grouped.begin() + axis + 1, 1);
  part = addReshape(graph, part, grouped);
  grouped[axis + 1] = step;
  range = addReshape(graph, range, grouped);
  const NodeId before = addSlice(graph, range, axis + 1, 0, phase, 1, Cut::Always);
  const NodeId after =
      addSlice(graph, range, axis + 1, phase + 1, step - phase - 1, 1, Cut::Always);
  return addReshape(graph, splice(graph, {before, part, after}, axis + 1), flat);
}

} // namespace

llvm::SmallVector<Tensor, 4> Builder::viewChain(Tensor tensor) const {
  llvm::SmallVector<Tensor, 4> chain;
  for (; view(tensor).base != Tensor(); tensor = view(tensor).base) chain.push_back(tensor);
  std::reverse(chain.begin(), chain.end());
  return chain;
}

bool Builder::mayOverlapPartly(Tensor a, Tensor b) const {
  if (!aliases(a, b)) return false;
  const auto first = viewChain(a), second = viewChain(b);
  const auto [left, right] = std::ranges::mismatch(
      first, second, [&](Tensor x, Tensor y) { return view(x).step == view(y).step; });
  if (left == first.end() || right == second.end()) return first.size() != second.size();
  const Node &x = view(*left).step, &y = view(*right).step;
  auto isRange = [&](const Node &step) { return step.op == Op::Slice && step.dims[1] == 1; };
  if (!isRange(x) || !isRange(y) || x.axis() != y.axis()) return true;
  auto endsBefore = [&](const Node &low, const Node &high) {
    return !assumptions_->less(high.dims[0], low.dims[0] + low.shape[low.axis()]);
  };
  return !endsBefore(x, y) && !endsBefore(y, x);
}

NodeId Builder::read(Tensor tensor) {
  const Buffer &buffer = buffers_[view(tensor).buffer];
  const auto chain = viewChain(tensor);
  llvm::ArrayRef<Tensor> steps = chain;
  NodeId value = buffer.current;
  if (buffer.lastWrite != SIZE_MAX) {
    // What was just written is known without looking through the whole buffer.
    const Write &write = writes_[buffer.lastWrite];
    const auto written = viewChain(write.destination);
    auto sameStep = [&](Tensor a, Tensor b) { return view(a).step == view(b).step; };
    if (written.size() <= chain.size() &&
        std::equal(written.begin(), written.end(), chain.begin(), sameStep)) {
      value = write.value;
      steps = steps.drop_front(written.size());
    }
  }
  for (Tensor step : steps) value = addView(graph_, value, view(step).step);
  return value;
}

NodeId Builder::replaceSlice(NodeId whole, const Node &slice, NodeId part) {
  const size_t axis = slice.axis();
  const Dim size = graph_[whole].shape[axis], length = slice.shape[axis];
  Dim start = slice.dims[0], step = length == 1 ? 1 : slice.dims[1];
  auto range = [&](NodeId source, const Dim &begin, const Dim &end) {
    return addSlice(graph_, source, axis, begin, end - begin, 1, Cut::Always);
  };
  // `Builder::slice` has assumed the sign of the step, and that a strided slice is not empty.
  if (assumptions_->hint(step) < 0) {
    part = addSlice(graph_, part, axis, length - 1, length, -1);
    start += (length - 1) * step;
    step = -step;
  }
  if (step != 1 && length * step == size) return interleave(graph_, whole, part, axis, start, step);
  const Dim last = start + (length - 1) * step;
  if (step != 1) {
    const NodeId body =
        interleave(graph_, range(whole, start, last), range(part, 0, length - 1), axis, 0, step);
    part = addConcat(graph_, {body, range(part, length - 1, length)}, axis);
  }
  return splice(graph_, {range(whole, 0, start), part, range(whole, last + 1, size)}, axis);
}

void Builder::checkWritable(Tensor destination) {
  for (Tensor step : viewChain(destination))
    if (view(step).step.op == Op::Broadcast)
      throw std::invalid_argument("cannot write to a broadcast");
  const Buffer &buffer = buffers_[view(destination).buffer];
  if (!buffer.isInput) return;

  const Node &input = graph_[buffer.initial];
  llvm::SmallVector<std::pair<Dim, Dim>, 4> axes;
  for (auto [stride, size] : llvm::zip(input.dims, input.shape))
    if (size != 1) axes.emplace_back(assumptions_->less(stride, 0) ? -stride : stride, size);
  llvm::sort(axes, [&](const auto &a, const auto &b) {
    return assumptions_->hint(a.first) < assumptions_->hint(b.first);
  });
  Dim span = 1;
  for (const auto &[stride, size] : axes) {
    if (assumptions_->less(stride, span))
      throw std::invalid_argument("cannot write to an input whose elements may overlap");
    span += stride * (size - 1);
  }
}

void Builder::write(Tensor destination, Tensor value) {
  if (dtype(destination) != dtype(value)) throw std::invalid_argument("write: the dtypes differ");
  const NodeId written = read(broadcast(value, shape(destination)));
  if (graph_[written].isEmpty() || view(destination).step.isEmpty()) return;
  checkWritable(destination);

  Buffer &buffer = buffers_[view(destination).buffer];
  const auto chain = viewChain(destination);
  llvm::SmallVector<NodeId, 4> bases = {buffer.current};
  for (size_t i = 0; i + 1 < chain.size(); ++i)
    bases.push_back(addView(graph_, bases.back(), view(chain[i]).step, Cut::Always));

  NodeId result = written;
  for (size_t i = chain.size(); i-- > 0;) {
    const Node &step = view(chain[i]).step;
    if (step.op == Op::Slice)
      result = replaceSlice(bases[i], step, result);
    else if (step.op == Op::Reshape)
      result = addReshape(graph_, result, graph_[bases[i]].shape);
    else
      result = addUnpermute(graph_, result, step);
  }
  // A value that is overwritten has raised its exceptions all the same.
  graph_.kept.push_back(buffer.current);
  buffer.lastWrite = writes_.size();
  writes_.push_back({destination, written, buffer.current});
  buffer.current = result;
}

bool Builder::hasScatteredWrite() const {
  constexpr double kLargeElements = 4096;
  if (writes_.empty()) return false;
  const Tensor destination = writes_.back().destination;
  const Buffer &buffer = buffers_[view(destination).buffer];
  return buffer.isInput &&
         graph_.estimate(elementCount(graph_[buffer.initial].shape)) >= kLargeElements &&
         llvm::any_of(viewChain(destination), [&](Tensor part) {
           const Node &step = view(part).step;
           return step.op == Op::Slice && step.dims[1] != 1 && step.dims[1] != -1;
         });
}

void Builder::addStores(const Buffer &buffer, llvm::ArrayRef<const Write *> writes) {
  const Dim total = elementCount(graph_[buffer.initial].shape);
  std::vector<Graph::Store> stores;
  std::vector<std::pair<MemRef, Shape>> seen;
  for (const Write *write : llvm::reverse(writes)) {
    // Where strides cannot describe the written view, the store covers the one before it.
    NodeId target = buffer.initial;
    std::optional<MemRef> memRef = memRefInInput(graph_, target);
    auto chain = viewChain(write->destination);
    size_t depth = 0;
    for (; depth < chain.size(); ++depth) {
      const NodeId next = addView(graph_, target, view(chain[depth]).step);
      auto nextMemRef = memRefInInput(graph_, next);
      if (!nextMemRef) break;
      target = next;
      memRef = std::move(nextMemRef);
    }
    std::pair region(memRef.value_or(MemRef()), graph_[target].shape);
    if (llvm::is_contained(seen, region)) continue;
    seen.push_back(std::move(region));

    NodeId value = write->value;
    if (write != writes.back() || depth < chain.size()) {
      value = buffer.current;
      for (Tensor step : llvm::ArrayRef(chain).take_front(depth))
        value = addView(graph_, value, view(step).step, Cut::Always);
    }
    const bool coversAll = elementCount(graph_[target].shape) == total;
    if (coversAll) stores.clear();
    stores.push_back({target, value});
    if (coversAll) break;
  }
  llvm::append_range(graph_.stores, llvm::reverse(stores));
}

} // namespace sot::graph
