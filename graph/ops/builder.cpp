#include "graph/ops/builder.h"

#include "graph/ir/emit.h"
#include "graph/ir/literal.h"
#include "graph/ops/library_op.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <stdexcept>

namespace sot::graph {
namespace {

Shape withLastSize(Shape shape, int64_t size) {
  shape.push_back(size);
  return shape;
}

/// Strides that count pairs, as those of a tensor with a last axis of two.
Shape stridesOfMembers(Shape strides) {
  for (Dim &stride : strides) stride *= 2;
  return withLastSize(std::move(strides), 1);
}

} // namespace

const Builder::View &Builder::view(Tensor tensor) const {
  if (tensor.id >= views_.size()) throw std::invalid_argument("not a tensor of this builder");
  return views_[tensor.id];
}

DType Builder::dtype(Tensor tensor) const { return view(tensor).step.dtype; }
Shape Builder::shape(Tensor tensor) const { return view(tensor).step.shape; }
bool Builder::aliases(Tensor a, Tensor b) const { return view(a).buffer == view(b).buffer; }

/// Symbols may have been made since the last call.
void Builder::updateHints() {
  const llvm::ArrayRef<int64_t> hints = assumptions_->hints();
  if (graph_.hints.size() != hints.size()) graph_.hints = hints;
}

void Builder::check(const Node &node) {
  updateHints();
  verify(graph_, node);
}

NodeId Builder::add(Node node) {
  check(node);
  return graph_.add(std::move(node));
}

Tensor Builder::newBuffer(NodeId value, bool isInput) {
  return newBuffer(value, graph_[value].shape, isInput);
}

Tensor Builder::newBuffer(NodeId value, Shape shape, bool isInput) {
  buffers_.push_back({value, value, isInput});
  views_.push_back({static_cast<uint32_t>(buffers_.size() - 1), Tensor(),
                    Node{Op::Input, graph_[value].dtype, std::move(shape)}});
  return {static_cast<uint32_t>(views_.size() - 1)};
}

Tensor Builder::newView(Tensor base, Node step) {
  step.operands = {valueOf(base)};
  check(step);
  step.operands.clear();
  views_.push_back({view(base).buffer, base, std::move(step)});
  return {static_cast<uint32_t>(views_.size() - 1)};
}

size_t Builder::axisOf(Tensor tensor, int axis) const {
  const auto rank = static_cast<int>(view(tensor).step.rank());
  if (axis < -rank || axis >= rank)
    throw std::invalid_argument(fmt::format("axis {} is out of range for rank {}", axis, rank));
  return axis < 0 ? axis + rank : axis;
}

Tensor Builder::input(DType dtype, Shape shape, Shape stridesInElements) {
  const NodeId id =
      add({Op::Input, dtype, std::move(shape), {}, {inputCount_}, std::move(stridesInElements)});
  ++inputCount_;
  return newBuffer(id, true);
}

std::array<Tensor, 2> Builder::pairInput(DType dtype, const Shape &shape, const Shape &strides) {
  const NodeId pairs = valueOf(input(dtype, withLastSize(shape, 2), stridesOfMembers(strides)));
  auto members = [&](int64_t position) {
    return newBuffer(addReshape(graph_, addSlice(graph_, pairs, shape.size(), position, 1), shape),
                     true);
  };
  return {members(0), members(1)};
}

Tensor Builder::scalar() {
  return newBuffer(add({Op::Scalar, DType::F64, {}, {}, {scalarCount_++}}));
}

Tensor Builder::constant(DType dtype, double value) {
  if (isHalf(dtype)) return cast(constant(DType::F64, value), dtype);
  const auto literal = convertFloat(dtype, value);
  if (!literal)
    throw std::invalid_argument(fmt::format("{} does not fit {}", value, longName(dtype).str()));
  return newBuffer(addFilled(graph_, dtype, {}, *literal));
}

Tensor Builder::integerConstant(DType dtype, uint64_t bits, bool isSigned) {
  if (isHalf(dtype)) return cast(integerConstant(DType::F64, bits, isSigned), dtype);
  return newBuffer(addFilled(graph_, dtype, {}, convertInteger(dtype, bits, isSigned)));
}

Tensor Builder::size(const Dim &value) {
  return newBuffer(add({Op::Size, DType::I64, {}, {}, {}, {value}}));
}

Tensor Builder::iota(const Dim &length) { return newBuffer(add({Op::Iota, DType::I64, {length}})); }

Shape Builder::commonShape(llvm::ArrayRef<Tensor> operands) {
  Shape common;
  for (Tensor operand : operands) {
    const Shape &sizes = view(operand).step.shape;
    if (sizes.size() > common.size())
      common.insert(common.begin(), sizes.size() - common.size(), 1);
    for (auto [result, size] : llvm::zip(llvm::reverse(common), llvm::reverse(sizes))) {
      if (size == 1) continue;
      // `broadcast` checks the choice, and records what it rests on.
      const bool same = assumptions_->hint(result) == assumptions_->hint(size);
      if (result == 1 || (same ? size.isConstant() : assumptions_->hint(result) == 1))
        result = size;
    }
  }
  return common;
}

Tensor Builder::apply(Op op, llvm::ArrayRef<Tensor> operands) {
  const OpInfo &row = info(op);
  if (!row.is(OpInfo::Elementwise) || op == Op::Cast || std::ssize(operands) != row.arity)
    throw std::invalid_argument(
        fmt::format("cannot apply {} to {} operands", row.name.str(), operands.size()));
  Node node{op, row.is(OpInfo::Tests) ? DType::Bool : dtype(operands.back()),
            commonShape(operands)};
  for (Tensor operand : operands) node.operands.push_back(read(broadcast(operand, node.shape)));
  return newBuffer(add(std::move(node)));
}

Tensor Builder::cast(Tensor tensor, DType type) {
  if (dtype(tensor) == type) return copy(tensor);
  return newBuffer(add({Op::Cast, type, shape(tensor), {read(tensor)}}));
}

Tensor Builder::copy(Tensor tensor) { return newBuffer(read(tensor), shape(tensor), false); }

Tensor Builder::concat(llvm::ArrayRef<Tensor> parts, int axis) {
  if (parts.empty()) throw std::invalid_argument("nothing to concatenate");
  const size_t along = axisOf(parts[0], axis);
  Node node{Op::Concat, dtype(parts[0]), shape(parts[0]), {}, {static_cast<int64_t>(along)}};
  node.shape[along] = 0;
  for (Tensor part : parts) {
    const Shape sizes = shape(part);
    if (sizes.size() != node.rank()) throw std::invalid_argument("concat: the ranks differ");
    node.shape[along] += sizes[along];
    for (size_t other = 0; other < sizes.size(); ++other)
      if (other != along) assumptions_->equal(sizes[other], node.shape[other]);
    node.operands.push_back(read(part));
  }
  check(node);
  // A later slice may drop some parts, but not their exceptions.
  graph_.kept.push_back(addConcat(graph_, node.operands, along));
  return newBuffer(graph_.kept.back(), node.shape, false);
}

Tensor Builder::gather(Tensor table, int axis, Tensor indices) {
  if (!isInteger(dtype(indices)))
    throw std::invalid_argument("gather: the indices are not integers");
  const size_t along = axisOf(table, axis);
  Shape result = shape(table);
  const Dim rows = result[along];
  assumptions_->less(0, rows);
  const Shape picked = shape(indices);
  result.insert(result.erase(result.begin() + along), picked.begin(), picked.end());
  indices = cast(indices, DType::I64);
  const NodeId id = add({Op::Gather,
                         dtype(table),
                         std::move(result),
                         {read(table), read(indices)},
                         {static_cast<int64_t>(along)}});
  require(apply(Op::Less, {cast(indices, DType::U64), cast(size(rows), DType::U64)}));
  return newBuffer(id);
}

llvm::SmallVector<Tensor, 2> Builder::call(llvm::StringRef name, llvm::ArrayRef<Tensor> operands,
                                           llvm::ArrayRef<NamedAttribute> attributes) {
  const LibraryOp &op = libraryOp(name);
  llvm::SmallVector<NodeId> values;
  for (const Tensor operand : operands) values.push_back(read(operand));
  updateHints();
  const NodeId id = addLibraryOp(graph_, op, values, attributes, assumptions_);
  llvm::SmallVector<Tensor, 2> results;
  for (int number = 0; number < op.results; ++number)
    results.push_back(newBuffer(addResult(graph_, id, number)));
  return results;
}

Tensor Builder::customGradient(Tensor value, Tensor proxy) {
  const NodeId other = read(broadcast(proxy, shape(value)));
  return newBuffer(add({Op::CustomGradient, dtype(value), shape(value), {read(value), other}}));
}

Tensor Builder::hold(Tensor value) {
  const NodeId held = read(value);
  return newBuffer(add({Op::CustomGradient, dtype(value), shape(value), {held, held}, {1}}));
}

Tensor Builder::reshape(Tensor tensor, Shape sizes) {
  const Shape old = shape(tensor);
  if (old == sizes) return tensor;
  assumptions_->equal(elementCount(old), elementCount(sizes));
  return newView(tensor, {Op::Reshape, dtype(tensor), std::move(sizes)});
}

Tensor Builder::permute(Tensor tensor, llvm::ArrayRef<int> order) {
  Node step{Op::Permute, dtype(tensor)};
  for (int axis : order) {
    step.ints.push_back(static_cast<int64_t>(axisOf(tensor, axis)));
    step.shape.push_back(view(tensor).step.shape[step.ints.back()]);
  }
  return newView(tensor, std::move(step));
}

Tensor Builder::slice(Tensor tensor, int axis, const Dim &start, const Dim &length,
                      const Dim &step) {
  const size_t along = axisOf(tensor, axis);
  Node node{Op::Slice,    dtype(tensor), shape(tensor), {}, {static_cast<int64_t>(along)},
            {start, step}};
  const Dim size = std::exchange(node.shape[along], length);
  assumptions_->less(length, 0);
  const bool forward = assumptions_->less(0, step);
  if (!forward) assumptions_->less(step, 0);
  // A contiguous range is valid when empty too, and needs no condition on its length.
  const bool isRange = step == 1 && assumptions_->hint(start) >= 0 &&
                       assumptions_->hint(start + length) <= assumptions_->hint(size);
  if (isRange || assumptions_->less(0, length)) {
    const Dim last = start + (length - 1) * step;
    assumptions_->less(forward ? start : last, 0);
    assumptions_->less(forward ? last : start, size);
  } else {
    node.dims = {0, 1};
  }
  return newView(tensor, std::move(node));
}

Tensor Builder::broadcast(Tensor tensor, Shape sizes) {
  const Shape old = shape(tensor);
  auto mismatch = [&] {
    return std::invalid_argument(fmt::format("cannot broadcast {} to {}", str(old), str(sizes)));
  };
  if (old.size() > sizes.size()) throw mismatch();
  Shape aligned = old;
  aligned.insert(aligned.begin(), sizes.size() - old.size(), 1);
  bool expands = false;
  for (auto [size, wanted] : llvm::zip(aligned, sizes)) {
    if (size != 1 && wanted != 1 && assumptions_->hint(size) == assumptions_->hint(wanted)) {
      assumptions_->equal(size, wanted);
      continue;
    }
    if (!assumptions_->equal(size, 1)) throw mismatch();
    size = 1;
    expands |= wanted != 1;
  }
  tensor = reshape(tensor, std::move(aligned));
  return expands ? newView(tensor, {Op::Broadcast, dtype(tensor), std::move(sizes)}) : tensor;
}

void Builder::require(Tensor condition) {
  if (dtype(condition) != DType::Bool) throw std::invalid_argument("require: not a bool");
  graph_.checks.push_back(read(condition));
}

void Builder::keep(Tensor tensor) { graph_.kept.push_back(buffers_[view(tensor).buffer].current); }

void Builder::output(Tensor tensor, Shape strides) {
  if (strides.size() != view(tensor).step.rank())
    throw std::invalid_argument("output: wrong number of strides");
  outputs_.emplace_back(tensor, std::move(strides));
}

void Builder::pairOutput(Tensor first, Tensor second, const Shape &strides) {
  const Shape column = withLastSize(shape(first), 1);
  output(concat({reshape(first, column), reshape(second, column)}, -1), stridesOfMembers(strides));
}

Builder::Mark Builder::mark() const {
  return {graph_.nodes.size(), views_.size(),        buffers_.size(),    writes_.size(),
          outputs_.size(),     graph_.checks.size(), graph_.kept.size(), inputCount_,
          scalarCount_,        approximationCount_};
}

void Builder::rollback(const Mark &mark) {
  if (mark.nodes > graph_.nodes.size() || mark.tensors > views_.size() ||
      mark.writes > writes_.size())
    throw std::invalid_argument("rollback: the mark was itself rolled back");
  for (; writes_.size() > mark.writes; writes_.pop_back()) {
    Buffer &buffer = buffers_[view(writes_.back().destination).buffer];
    buffer.current = writes_.back().before;
    buffer.lastWrite = SIZE_MAX;
  }
  auto truncate = [](auto &list, size_t size) { list.resize(std::min(list.size(), size)); };
  truncate(graph_.nodes, mark.nodes);
  truncate(views_, mark.tensors);
  truncate(buffers_, mark.buffers);
  truncate(outputs_, mark.outputs);
  truncate(graph_.checks, mark.checks);
  truncate(graph_.kept, mark.kept);
  inputCount_ = mark.inputs;
  scalarCount_ = mark.scalars;
}

namespace {

bool rounds(const Graph &graph, const Node &node) {
  auto takes = [&](double size) {
    return llvm::any_of(node.operands, [&](NodeId id) {
      const std::optional<int64_t> literal = fillingLiteral(graph, id);
      return literal && std::abs(literalAsFloat(*literal)) == size;
    });
  };
  if (node.op == Op::Add || node.op == Op::Sub) return !takes(0);
  return node.op == Op::Mul ? !takes(1) : node.op == Op::Div || node.op == Op::Sqrt;
}

/// Whether `node` adds up a mask, and few enough ones for any float to hold their number.
bool counts(const Graph &graph, const Node &node, Assumptions &assumptions) {
  if (node.op != Op::ReduceSum) return false;
  const Node *terms = &graph[node.operands[0]];
  const Dim count = elementCount(terms->shape);
  while (terms->is(OpInfo::View) || terms->op == Op::CustomGradient || terms->op == Op::Cast)
    terms = &graph[terms->operands[0]];
  return terms->dtype == DType::Bool && assumptions.less(count, int64_t{1} << 24);
}

} // namespace

bool Builder::isExactSince(const Mark &mark) const {
  std::vector<bool> isRounded(graph_.nodes.size() - mark.nodes);
  for (auto [position, node] : llvm::enumerate(llvm::drop_begin(graph_.nodes, mark.nodes))) {
    if (!isFloat(node.dtype) || counts(graph_, node, *assumptions_)) continue;
    const bool wasRounded = llvm::any_of(
        node.operands, [&](NodeId id) { return id >= mark.nodes && isRounded[id - mark.nodes]; });
    if (roundingOf(graph_, node).isApproximate || (wasRounded && rounds(graph_, node)))
      return false;
    isRounded[position] = wasRounded || rounds(graph_, node);
  }
  return approximationCount_ == mark.approximations;
}

Graph Builder::finish() {
  const Mark end = mark();
  graph_.hints = assumptions_->hints();
  graph_.outputs.clear();
  graph_.stores.clear();
  for (const auto &[tensor, strides] : outputs_) graph_.outputs.push_back({read(tensor), strides});
  std::vector<std::vector<const Write *>> writesByBuffer(buffers_.size());
  for (const Write &write : writes_)
    writesByBuffer[view(write.destination).buffer].push_back(&write);
  for (auto [buffer, writes] : llvm::zip(buffers_, writesByBuffer))
    if (buffer.isInput && !writes.empty()) addStores(buffer, writes);
  Graph result = graph_;
  rollback(end);
  return result;
}

} // namespace sot::graph
