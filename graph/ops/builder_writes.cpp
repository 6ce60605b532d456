// Aliasing in terms of immutable values. A buffer names its present value. A read applies the
// tensor's views to that value, and a write undoes them one by one to get the buffer's next value.

#include "graph/ir/emit.h"
#include "graph/ir/layout.h"
#include "graph/ops/builder.h"
#include "graph/runtime/blocks.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SetVector.h>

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

/// The elements of the largest Concat that `value` is a view or a Concat of. Those lie in memory.
double largestConcat(const Graph &graph, NodeId value) {
  double largest = 0;
  llvm::SmallSetVector<NodeId, 8> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next) {
    const Node &node = graph[reached[next]];
    if (node.op == Op::Concat)
      largest = std::max(largest, graph.estimate(elementCount(node.shape)));
    if (node.op == Op::Concat || node.is(OpInfo::View))
      reached.insert(node.operands.begin(), node.operands.end());
  }
  return largest;
}

/// Whether that many elements of `whole` take `bytes`, or may do so for other values of the
/// symbols.
bool mayReach(const Node &whole, double elements, double bytes) {
  return elements * itemSize(whole.dtype) >= bytes || !elementCount(whole.shape).isConstant();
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

bool Builder::stepAlike(Tensor a, Tensor b) const {
  auto strideOf = [&](Tensor vector) -> std::optional<Dim> {
    // `memRefOfView` asks the graph only for the shape of a view's operand.
    Graph bases;
    const Node &buffer = graph_[buffers_[view(vector).buffer].initial];
    MemRef place{.strides = rowMajorStrides(buffer.shape)};
    NodeId base = bases.add({Op::Input, buffer.dtype, buffer.shape});
    for (const Tensor link : viewChain(vector)) {
      Node step = view(link).step;
      step.operands = {base};
      const std::optional<MemRef> next = memRefOfView(bases, step, place);
      if (!next) return std::nullopt;
      place = *next;
      base = bases.add(std::move(step));
    }
    return place.strides.size() == 1 ? std::optional(place.strides[0]) : std::nullopt;
  };
  const std::optional<Dim> first = strideOf(a), second = strideOf(b);
  return first && second && (*first == *second || *first + *second == 0);
}

bool Builder::isInput(Tensor tensor) const { return buffers_[view(tensor).buffer].isInput; }

bool Builder::wasWritten(Tensor tensor) const {
  const Buffer &buffer = buffers_[view(tensor).buffer];
  return buffer.current != buffer.initial;
}

NodeId Builder::valueOf(Tensor tensor) {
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

NodeId Builder::read(Tensor tensor) {
  const NodeId value = valueOf(tensor);
  noteMerging(buffers_[view(tensor).buffer], value);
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

  const Shape strides = memRefInInput(graph_, buffer.initial).value_or(MemRef()).strides;
  llvm::SmallVector<std::pair<Dim, Dim>, 4> axes;
  for (auto [stride, size] : llvm::zip(strides, graph_[buffer.initial].shape))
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
  const auto firstNew = static_cast<NodeId>(graph_.nodes.size());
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
  // Where a slice cannot see through the earlier writes, they are merged first. An input's stores
  // may do without that.
  for (NodeId id = firstNew; id < graph_.nodes.size() && !buffer.isInput; ++id)
    if (graph_[id].op == Op::Slice) noteMerging(buffer, id);
  // A value that is overwritten has raised its exceptions all the same.
  graph_.kept.push_back(buffer.current);
  writes_.push_back({destination, written, std::exchange(buffer.current, result)});
  noteWrite(buffer, destination);
  buffer.lastWrite = writes_.size() - 1;
}

double Builder::elementsOf(const Buffer &buffer) const {
  return graph_.estimate(elementCount(graph_[buffer.initial].shape));
}

/// Counts it as wasteful if few of the `merged` elements of a Concat are newly written.
void Builder::judgeMerging(const Buffer &buffer, double merged) {
  constexpr double kManyBytes = 32 << 10, kCopiedShare = 0.4;
  const double copied = merged - (elementsOf(buffer) - buffer.settled);
  if (copied > kCopiedShare * merged && mayReach(graph_[buffer.initial], copied, kManyBytes))
    ++wastefulCopies_;
}

/// Says that the buffer's `value`, or a part of it, is going to be computed.
void Builder::noteMerging(Buffer &buffer, NodeId value) {
  if (buffer.current == buffer.initial) return;
  const double merged = largestConcat(graph_, value);
  judgeMerging(buffer, merged);
  buffer.merged = std::max(buffer.merged, merged);
  buffer.mostMerged = std::max(buffer.mostMerged, merged);
}

void Builder::noteWrite(Buffer &buffer, Tensor destination) {
  const double total = elementsOf(buffer);
  const double count = graph_.estimate(elementCount(shape(destination)));
  // The parts of a buffer that the program makes are at first computed straight into their places.
  const double settled = buffer.isInput && buffer.written == 0 ? total : buffer.settled;
  buffer.settled = std::max(std::min(settled + std::exchange(buffer.merged, 0), total) - count, 0.);
  buffer.written += count;
  if (!buffer.isInput || buffer.lastWrite == SIZE_MAX) return;

  // The store for the write before will take its value from the merged buffer.
  const auto earlier = viewChain(writes_[buffer.lastWrite].destination);
  auto sameStep = [&](Tensor a, Tensor b) { return view(a).step == view(b).step; };
  if (earlier.empty() || std::ranges::equal(earlier, viewChain(destination), sameStep)) return;
  const size_t nodes = graph_.nodes.size();
  NodeId value = buffer.current;
  for (Tensor step : earlier) value = addView(graph_, value, view(step).step, Cut::Always);
  judgeMerging(buffer, largestConcat(graph_, value));
  graph_.nodes.resize(nodes);
}

bool Builder::isMostlyZeros(Tensor tensor) const {
  constexpr double kManyBytes = 256 << 10;
  const Buffer &buffer = buffers_[view(tensor).buffer];
  const double untouched = elementsOf(buffer) - buffer.written;
  return fillingLiteral(graph_, buffer.initial) == 0 &&
         (untouched > buffer.written ? mayReach(graph_[buffer.initial], untouched, kManyBytes)
                                     : untouched * itemSize(dtype(tensor)) > kSpareBytes);
}

bool Builder::wasMerged(Tensor tensor) const {
  const Buffer &buffer = buffers_[view(tensor).buffer];
  return 2 * buffer.mostMerged > elementsOf(buffer);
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
