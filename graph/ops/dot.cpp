// dot(a, b) {finite, whole}
//
// The matmul of `[batch..., M, K]` and `[batch..., K, N]`. A batch size of 1 is broadcast. The
// terms may be added in any order, and need not be rounded. With `finite`, the library kernel fails
// the run if a result is not finite. With `whole`, that kernel computes it, whatever its sizes.
//
// Halves give an f32 result, whose gradient is rounded to their dtype. Some processors take a
// subnormal bf16 operand, or such a sum, for zero. Beside f32 or halves, `b` may be i8: quantised
// weights that are cast only to be multiplied are read where they lie.

#include "graph/ir/emit.h"
#include "graph/ops/builder.h"
#include "graph/ops/library_op.h"

#include <llvm/ADT/STLExtras.h>

#include <numeric>
#include <stdexcept>

namespace sot::graph {
namespace {

/// Smaller, narrower or shallower matmuls are better off as loops, fused with their neighbours.
constexpr double kMaxFusedMultiplications = 1 << 16, kMinSide = 2, kMinLongSide = 8, kMinK = 5;
/// The elements of a matrix that no core's own cache holds for long, and of a row that is worth
/// streaming.
constexpr double kMinStreamed = 1 << 17, kMinStreamedRow = 256;
/// The hardware prefetcher follows fewer rows than this at once.
constexpr double kMinStreamedRows = 16;

Dim rowCount(const Node &matrices) { return matrices.shape[matrices.rank() - 2]; }

/// Adds an axis of size 1 that `after` others follow.
NodeId insertAxis(Graph &graph, NodeId id, size_t after) {
  Shape shape = graph[id].shape;
  shape.insert(shape.end() - after, 1);
  return addReshape(graph, id, std::move(shape));
}

NodeId transposeMatrices(Graph &graph, NodeId id) {
  llvm::SmallVector<int64_t, 4> order(graph[id].rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-1], order.end()[-2]);
  return addPermute(graph, id, order);
}

/// Each read of a view makes nodes of its own, which the passes merge only later.
bool isSameView(const Graph &graph, NodeId a, NodeId b) {
  if (a == b || !graph[a].is(OpInfo::View)) return a == b;
  Node view = graph[a];
  view.operands = graph[b].operands;
  return view == graph[b] && isSameView(graph, graph[a].operands[0], graph[b].operands[0]);
}

/// The i8 tensor that `id` is a cast of, beneath any views. Every float dtype holds those exactly.
std::optional<NodeId> beforeWidening(Graph &graph, NodeId id) {
  const Node node = graph[id];
  if (node.op == Op::Cast && graph[node.operands[0]].dtype == DType::I8) return node.operands[0];
  if (!node.is(OpInfo::View)) return std::nullopt;
  const std::optional<NodeId> source = beforeWidening(graph, node.operands[0]);
  return source ? std::optional(addView(graph, *source, node)) : std::nullopt;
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

/// The matmul of `rows` transposed and `columns`, yet to be added. Both are `[batch..., K, size]`.
struct PendingDot {
  NodeId rows, columns;

  /// The gradient of one operand. Batch axes along which that is broadcast become part of K.
  static PendingDot gradientOf(Graph &graph, const Use &use) {
    const auto operands = graph[use.node].operands;
    const Shape all(llvm::ArrayRef(graph[use.node].shape).drop_back(2));
    const Shape kept(llvm::ArrayRef(graph[operands[use.operand]].shape).drop_back(2));
    NodeId rows = operands[0];
    NodeId columns = addCast(graph, use.gradients[0].value(), graph[rows].dtype);
    if (use.operand == 0) {
      rows = transposeMatrices(graph, columns);
      columns = transposeMatrices(graph, operands[1]);
    }
    return {foldBatch(graph, rows, all, kept), foldBatch(graph, columns, all, kept)};
  }

  /// Whether copying the operands moves fewer elements than adding the result to another would.
  bool isShallow(const Graph &graph) const {
    const double m = graph.estimate(graph[rows].shape.back());
    const double n = graph.estimate(graph[columns].shape.back());
    return graph.estimate(rowCount(graph[rows])) * (m + n) <= 2 * m * n;
  }
};

class Dot final : public LibraryOp {
public:
  Dot() : LibraryOp("dot", 2, AnyType, Raises | MayFail | TakesEpilogue, {{"finite"}, {"whole"}}) {
    kernel = "matmul";
  }

  ResultTypes infer(const Checker &checker, const Node &node) const override {
    const Node &a = checker.at(node.operands[0]), &b = checker.at(node.operands[1]);
    checker.check(a.dtype == b.dtype || (b.dtype == DType::I8 && widened(a.dtype) == DType::F32),
                  "the operands' dtypes do not match");
    checker.check(a.dtype != DType::Bool, "does not take bool");
    checker.check(a.rank() >= 2 && a.rank() == b.rank(), "wrong rank");
    checker.sameShape(a.shape.back(), rowCount(b));
    Shape shape = a.shape;
    shape.back() = b.shape.back();
    for (auto [size, other] : llvm::zip(shape, llvm::ArrayRef(b.shape).drop_back(2))) {
      if (other == 1) continue;
      checker.check(size == 1 || checker.equal(size, other), "the batch sizes differ");
      if (size == 1 || other.isConstant()) size = other;
    }
    return {{widened(a.dtype), shape}};
  }

  Cost costOf(const Graph &graph, const Node &node) const override {
    const Dim count = elementCount(node.shape) * kOf(graph, node);
    if (!isFloat(node.dtype)) return {.multiplications = count, .parallelSize = count};
    const bool isSerial = rowCount(node) == 1 || prefersLoops(graph, node);
    return {.multiplications = count,
            .parallelSize = isSerial ? 0 : floorDiv(count, kMultiplicationsPerElement)};
  }

  /// A BLAS packs both operands, and the kernel only the smaller, or none if that has a few rows.
  /// With a short K it is the results that count, each of which the kernel also checks.
  double leadOf(const Graph &graph, const Node &node, const Contest &contest) const override {
    constexpr double kFewRows = 6, kLongK = 64, kLargeLead = 30'000;
    constexpr double kPerResult = 0.06, kPerPacked = 0.05, kPerTransposed = 0.15,
                     kPerMirrored = 0.5;
    const double multiplying = LibraryOp::leadOf(graph, node, contest);
    const double m = graph.estimate(rowCount(node)), n = graph.estimate(node.shape.back());
    const double k = graph.estimate(kOf(graph, node));
    const double matrices = graph.estimate(elementCount(node.shape)) / (m * n);
    auto liesAlongK = [&](size_t operand) {
      const auto *strides = contest.layouts[node.operands[operand]].strides.end();
      return (strides[-1] < strides[-2]) == (operand == 0);
    };
    const size_t larger = m > n ? 0 : 1;
    const double shortSide = std::min(m, n), longSide = std::max(m, n);
    // The libraries first convert other dtypes, or have only plain loops for them.
    if (graph[node.operands[1]].dtype != node.dtype)
      return multiplying + matrices * k * longSide * kPerTransposed;

    // A band of a symmetric product, which a BLAS computes whole or mirrors one element at a time.
    if (node.integer("whole") != 0) return multiplying + m * n * kPerMirrored;

    double lead = -m * n * kPerResult;
    if (shortSide > kFewRows) {
      if (k >= kLongK && liesAlongK(larger)) lead += k * longSide * kPerPacked;
      if (liesAlongK(1 - larger)) lead -= k * shortSide * kPerPacked;
    } else if (larger == 0 && !contest.rivalHasNarrowLoops) {
      lead += k * longSide * kPerTransposed;
    } else if (k >= kLongK && (larger == 1 || liesAlongK(0))) {
      // Rows that lie across K are streamed, which pays only if they are long.
      lead += k * (longSide - (liesAlongK(larger) ? 0 : kMinStreamedRow)) * kPerPacked;
    } else {
      const double lag = k >= kLongK ? kPerPacked : kPerTransposed;
      lead += k * longSide * (larger == 1 && !liesAlongK(1) ? kPerPacked : -lag);
    }
    return matrices * lead +
           (contest.hasWideVectors ? multiplying : std::max(multiplying - kLargeLead, 0.0));
  }

  Rounding rounding(const Graph &graph, const Node &node) const override {
    return {.operations = 2, .terms = kOf(graph, node), .isApproximate = true, .keepsSign = true};
  }

  void guardRounding(Node &node) const override { node.setAttributes({{"finite", {1}}}); }

  /// Shallow matmuls are joined along K, so that a weight that every step of a loop uses gets its
  /// gradient from one.
  NodeId addGradients(Graph &graph, llvm::ArrayRef<Use> uses) const override {
    llvm::SmallVector<PendingDot, 2> separate;
    llvm::SmallVector<NodeId, 8> rows, columns;
    for (const Use &use : llvm::reverse(uses)) {
      const PendingDot dot = PendingDot::gradientOf(graph, use);
      if (dot.isShallow(graph)) {
        rows.push_back(dot.rows);
        columns.push_back(dot.columns);
      } else {
        separate.push_back(dot);
      }
    }
    if (!rows.empty()) {
      const size_t k = graph[rows[0]].rank() - 2;
      separate.push_back({addConcat(graph, rows, k), addConcat(graph, columns, k)});
    }
    std::optional<NodeId> total;
    for (const PendingDot &dot : separate)
      addTo(graph, total,
            addLibraryOp(graph, *this, {transposeMatrices(graph, dot.rows), dot.columns}));
    return addCast(graph, total.value(), graph[separate[0].rows].dtype);
  }

  bool prefersLoops(const Graph &graph, const Node &node) const override {
    if (node.integer("whole") != 0) return false;
    if (!isFloat(node.dtype) || isLargeGram(graph, node)) return true;
    const double m = graph.estimate(rowCount(node)), n = graph.estimate(node.shape.back());
    const double k = graph.estimate(kOf(graph, node));
    // Loops would walk down the columns of a matrix that one row multiplies.
    auto streamsMatrix = [&] {
      if (rowCount(node) != 1 || node.dtype != DType::F32 || k * n < kMinStreamed ||
          n < kMinStreamedRow || k < kMinStreamedRows)
        return false;
      const auto matrix = memRefInInput(graph, node.operands[1]);
      return matrix && matrix->strides.back() == 1;
    };
    return n < kMinSide || k < kMinK || std::max(m, n) < kMinLongSide ||
           graph.estimate(elementCount(node.shape)) * k <= kMaxFusedMultiplications ||
           (m < kMinSide && !streamsMatrix());
  }

  /// The terms have the axes `[batch..., M, K, N]`.
  NodeId addLoops(Graph &graph, const Node &node) const override {
    if (isLargeGram(graph, node)) return addTriangle(graph, node);
    Shape shape = node.shape;
    shape.insert(shape.end() - 1, kOf(graph, node));
    auto spread = [&](NodeId operand, size_t after) {
      if (node.dtype == DType::F32) operand = beforeWidening(graph, operand).value_or(operand);
      const NodeId factor = addCast(graph, operand, node.dtype);
      return addBroadcast(graph, insertAxis(graph, factor, after), shape);
    };
    const NodeId terms =
        addElementwise(graph, Op::Mul, {spread(node.operands[0], 0), spread(node.operands[1], 2)});
    return addReshape(graph, addReduce(graph, Op::ReduceSum, terms, std::ssize(shape) - 2),
                      node.shape);
  }

  std::optional<NodeId> simplify(Graph &graph, const Node &node) const override {
    if (node.dtype != DType::F32) return std::nullopt;
    const std::optional<NodeId> weights = beforeWidening(graph, node.operands[1]);
    if (!weights) return std::nullopt;
    Node simpler = node;
    simpler.operands[1] = *weights;
    return graph.add(std::move(simpler));
  }

  void plan(const Graph &graph, const Node &node, PlaceOperand place,
            LibraryCall &call) const override {
    for (const NodeId id : node.operands) {
      ShapedRef &operand = call.operands.emplace_back(place(id, 0));
      for (size_t axis = 0; axis < node.rank(); ++axis) {
        if (operand.shape[axis] == 1) operand.memRef.strides[axis] = 0;
        if (axis + 2 < node.rank()) operand.shape[axis] = node.shape[axis];
      }
    }
    call.attributes = {node.attribute("finite")};
    // With a short side, reading and writing is most of the work.
    call.work = floorDiv(costOf(graph, node).multiplications, kMultiplicationsPerOperation) +
                elementCount(call.operands[0].shape) + elementCount(call.operands[1].shape) +
                elementCount(node.shape);
  }

private:
  /// A matrix times its own transpose.
  static bool isLargeGram(const Graph &graph, const Node &node) {
    constexpr double kMinGramSide = 192, kMinGramK = 64;
    auto transposes = [&](NodeId a, NodeId b) {
      return graph[a].op == Op::Permute && isSameView(graph, graph[a].operands[0], b);
    };
    const NodeId a = node.operands[0], b = node.operands[1];
    return node.dtype == DType::F32 && node.rank() == 2 && (transposes(a, b) || transposes(b, a)) &&
           graph.estimate(node.shape[0]) >= kMinGramSide &&
           graph.estimate(kOf(graph, node)) >= kMinGramK;
  }

  /// Computes bands of rows from the diagonal on, and mirrors them.
  NodeId addTriangle(Graph &graph, const Node &node) const {
    constexpr int64_t kBands = 4, kAlignment = 16;
    const Dim &size = node.shape[0];
    const Dim height = floorDiv(size, kBands * kAlignment) * kAlignment;
    llvm::SmallVector<NodeId, kBands> bands, rows;
    for (int64_t band = 0; band < kBands; ++band) {
      const Dim start = height * band, count = band + 1 < kBands ? height : size - start;
      llvm::SmallVector<NodeId, kBands> parts;
      for (int64_t above = 0; above < band; ++above)
        parts.push_back(transposeMatrices(
            graph, addSlice(graph, bands[above], 1, start - height * above, count)));
      parts.push_back(bands.emplace_back(
          addLibraryOp(graph, *this,
                       {addSlice(graph, node.operands[0], 0, start, count),
                        addSlice(graph, node.operands[1], 1, start, size - start)},
                       {{"finite", {node.attribute("finite")}}, {"whole", {1}}})));
      rows.push_back(addConcat(graph, parts, 1));
    }
    return addConcat(graph, rows, 0);
  }

  static Dim kOf(const Graph &graph, const Node &node) {
    const Dim &left = graph[node.operands[0]].shape.back();
    return left.isConstant() ? left : rowCount(graph[node.operands[1]]);
  }
};

const Dot kDot;

} // namespace

Tensor Builder::matmul(Tensor a, Tensor b) {
  Shape left = shape(a), right = shape(b);
  if (left.empty() || right.empty()) throw std::invalid_argument("matmul: an operand has rank 0");
  if (!assumptions_->equal(left.back(), right[right.size() == 1 ? 0 : right.size() - 2]))
    throw std::invalid_argument("matmul: cannot multiply " + str(left) + " by " + str(right));
  if (dtype(a) == DType::Bool) {
    // The terms have the axes [..., M, K, N], and a vector has no axis of its own.
    const bool hasColumns = right.size() > 1;
    if (hasColumns && left.size() > 1) right.insert(right.end() - 2, 1);
    if (hasColumns) left.push_back(1);
    const Tensor terms = apply(Op::And, {reshape(a, left), reshape(b, right)});
    return reduce(Reduction::Any, terms, hasColumns ? -2 : -1, false);
  }
  // No kernel beats the loops for a vector on the right.
  if (right.size() == 1) {
    const Tensor terms = apply(Op::Mul, {cast(a, widened(dtype(a))), cast(b, widened(dtype(b)))});
    return reduce(Reduction::Sum, terms, -1, false);
  }

  const bool isVector = left.size() == 1;
  const size_t rank = std::max(left.size(), right.size());
  for (Shape *sizes : {&left, &right}) sizes->insert(sizes->begin(), rank - sizes->size(), 1);
  // A Dot broadcasts only the sizes that are written as 1.
  for (size_t axis = 0; axis + 2 < rank; ++axis)
    if (assumptions_->hint(left[axis]) != assumptions_->hint(right[axis]))
      for (Dim *size : {&left[axis], &right[axis]})
        if (assumptions_->hint(*size) == 1 && assumptions_->equal(*size, 1)) *size = 1;
  const Tensor result = call(kDot.name, {reshape(a, left), reshape(b, right)})[0];
  if (!isVector) return result;
  Shape sizes = shape(result);
  sizes.erase(sizes.end() - 2);
  return copy(reshape(result, std::move(sizes)));
}

} // namespace sot::graph
