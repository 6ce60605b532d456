#include "graph/ir/emit.h"
#include "graph/ir/literal.h"
#include "graph/ops/library_op.h"
#include "graph/passes/passes.h"

#include <cmath>

namespace sot::graph {
namespace {

/// Each multiplication adds half a unit in the last place, which bounds the useful exponents.
constexpr int kLowestPower = -3, kHighestPower = 8;

/// A result in the normal range has raised no exception that matters.
std::optional<int64_t> ifNormal(DType dtype, double value) {
  const bool normal =
      dtype == DType::F32 ? std::isnormal(static_cast<float>(value)) : std::isnormal(value);
  return normal ? std::optional(floatLiteral(dtype, value)) : std::nullopt;
}

std::optional<int64_t> foldCast(DType from, DType to, int64_t literal) {
  if (!isFloat(from)) return convertInteger(to, literal, from != DType::U64);
  const double value = literalAsFloat(literal);
  if (isFloat(to) && std::isfinite(value) && value != 0) return ifNormal(to, value);
  return convertFloat(to, value);
}

std::optional<int64_t> foldArithmetic(Op op, DType dtype, int64_t left, int64_t right) {
  if (isFloat(dtype)) {
    // For these operations, rounding to f64 and then to f32 equals rounding once.
    const double a = literalAsFloat(left), b = literalAsFloat(right);
    switch (op) {
    case Op::Add: return ifNormal(dtype, a + b);
    case Op::Sub: return ifNormal(dtype, a - b);
    case Op::Mul: return ifNormal(dtype, a * b);
    case Op::Div: return b == 0 ? std::nullopt : ifNormal(dtype, a / b);
    case Op::Neg: return floatLiteral(dtype, -a);
    default: return std::nullopt;
    }
  }
  const auto a = static_cast<uint64_t>(left), b = static_cast<uint64_t>(right);
  switch (op) {
  case Op::Add: return integerLiteral(dtype, a + b);
  case Op::Sub: return integerLiteral(dtype, a - b);
  case Op::Mul: return integerLiteral(dtype, a * b);
  case Op::Neg: return integerLiteral(dtype, -a);
  case Op::Equal: return a == b;
  case Op::NotEqual: return a != b;
  default: return std::nullopt;
  }
}

NodeId positivePower(Graph &graph, NodeId base, int exponent) {
  if (exponent == 1) return base;
  const NodeId root = positivePower(graph, base, exponent / 2);
  const NodeId square = addElementwise(graph, Op::Mul, {root, root});
  return exponent % 2 == 0 ? square : addElementwise(graph, Op::Mul, {square, base});
}

std::optional<NodeId> reducePower(Graph &graph, const Node &node, double exponent) {
  NodeId base = node.operands[0];
  auto filled = [&](double value) {
    return addFilled(graph, node.dtype, node.shape, convertFloat(node.dtype, value).value_or(0));
  };
  if (exponent == 0) return filled(1);
  const int lowest = isFloat(node.dtype) ? kLowestPower : 1;
  const bool isWhole = exponent == std::trunc(exponent);
  // The reciprocal of a subnormal number may overflow, though its root would not.
  if (2 * exponent != std::trunc(2 * exponent) || exponent < lowest || exponent > kHighestPower ||
      exponent == -0.5)
    return std::nullopt;
  if (exponent < 0) base = addElementwise(graph, Op::Div, {filled(1), base});
  const auto whole = static_cast<int>(std::abs(exponent));
  if (isWhole) return positivePower(graph, base, whole);

  // Unlike sqrt, pow gives +inf for -inf and +0 for -0.
  const NodeId isLowest = addElementwise(graph, Op::Equal, {base, filled(-HUGE_VAL)});
  const NodeId square = addElementwise(graph, Op::Select, {isLowest, filled(HUGE_VAL), base});
  NodeId power = addElementwise(graph, Op::Sqrt, square);
  if (whole > 0) power = addElementwise(graph, Op::Mul, {positivePower(graph, base, whole), power});
  return addElementwise(graph, Op::Abs, power);
}

/// Simplifies `x op right`.
std::optional<NodeId> reduceStrength(Graph &graph, const Node &node, NodeId x, int64_t right) {
  const bool real = isFloat(node.dtype);
  const double value = real ? literalAsFloat(right)
                       : node.dtype == DType::U64
                           ? static_cast<double>(static_cast<uint64_t>(right))
                           : static_cast<double>(right);
  switch (node.op) {
  // Adding +0 turns -0 into +0, so only -0 is neutral.
  case Op::Add: return value == 0 && std::signbit(value) == real ? std::optional(x) : std::nullopt;
  case Op::Sub: return value == 0 && !std::signbit(value) ? std::optional(x) : std::nullopt;
  case Op::Mul: return value == 1 ? std::optional(x) : std::nullopt;
  case Op::Pow: return reducePower(graph, node, value);
  case Op::Div: {
    if (value == 1) return x;
    int exponent = 0;
    if (std::abs(std::frexp(value, &exponent)) != 0.5) return std::nullopt;
    const auto reciprocal = ifNormal(node.dtype, 1 / value);
    if (!reciprocal) return std::nullopt;
    return addElementwise(graph, Op::Mul,
                          {x, addFilled(graph, node.dtype, node.shape, *reciprocal)});
  }
  default: return std::nullopt;
  }
}

std::optional<NodeId> fold(Graph &graph, const Node &node) {
  const NodeId first = node.operands[0], last = node.operands.back();
  const auto left = fillingLiteral(graph, first), right = fillingLiteral(graph, last);
  const DType from = graph[first].dtype;
  if (node.op == Op::Cast && from == node.dtype) return first;
  // Widening a half is exact, so rounding it again gives it back.
  if (const Node &wide = graph[first]; node.op == Op::Cast && isHalf(node.dtype) &&
                                       wide.op == Op::Cast && isFloat(from) &&
                                       graph[wide.operands[0]].dtype == node.dtype)
    return wide.operands[0];
  if (hasCondition(node.op) || isHalf(node.dtype)) return std::nullopt;
  if (left && right) {
    const auto result = node.op == Op::Cast ? foldCast(from, node.dtype, *left)
                                            : foldArithmetic(node.op, from, *left, *right);
    if (result) return addFilled(graph, node.dtype, node.shape, *result);
  }
  if (node.operands.size() != 2) return std::nullopt;
  if (right) return reduceStrength(graph, node, first, *right);
  if (left && node.op == Op::Pow && isFloat(from) && literalAsFloat(*left) == 1) return first;
  if (left && node.is(OpInfo::Commutative)) return reduceStrength(graph, node, last, *left);
  return std::nullopt;
}

} // namespace

void foldConstants(Graph &graph) {
  rewrite(graph, [](Graph &result, Node node, NodeId) {
    if (node.is(OpInfo::Elementwise))
      if (auto simpler = fold(result, node)) return *simpler;
    if (node.library)
      if (auto simpler = libraryOp(node).simplify(result, node)) return *simpler;
    return result.add(std::move(node));
  });
  std::erase_if(graph.checks, [&](NodeId check) { return fillingLiteral(graph, check) == 1; });
}

} // namespace sot::graph
