#include "graph/autodiff/differentiate.h"
#include "graph/ir/emit.h"
#include "graph/ir/literal.h"

#include <stdexcept>

namespace sot::graph {
namespace {

/// A node with operators, so that the rules read as algebra.
struct Term {
  Graph *graph;
  NodeId id;

  Term filled(double value) const {
    const Node &node = (*graph)[id];
    return {graph, addFilled(*graph, node.dtype, node.shape, floatLiteral(node.dtype, value))};
  }
  Term to(DType dtype) const { return {graph, addCast(*graph, id, dtype)}; }
};

template <typename... Terms> Term call(Op op, Term first, Terms... rest) {
  return {first.graph, addElementwise(*first.graph, op, {first.id, rest.id...})};
}

Term operator-(Term a) { return call(Op::Neg, a); }
Term operator+(Term a, Term b) { return call(Op::Add, a, b); }
Term operator-(Term a, Term b) { return call(Op::Sub, a, b); }
Term operator*(Term a, Term b) { return call(Op::Mul, a, b); }
Term operator/(Term a, Term b) { return call(Op::Div, a, b); }
Term operator+(Term a, double b) { return a + a.filled(b); }
Term operator-(double a, Term b) { return b.filled(a) - b; }
Term operator*(Term a, double b) { return a * a.filled(b); }

Term onlyIf(Term condition, Term a) { return call(Op::Select, condition, a, a.filled(0)); }
Term unless(Term condition, Term a) { return call(Op::Select, condition, a.filled(0), a); }
Term isZero(Term a) { return call(Op::Equal, a, a.filled(0)); }

/// Unlike Op::Sign, this is 0 for NaN.
Term sign(Term a) {
  const Term zero = a.filled(0), one = a.filled(1);
  return onlyIf(call(Op::Greater, a, zero), one) - onlyIf(call(Op::Less, a, zero), one);
}

[[noreturn]] void noRule(Op op) {
  throw std::invalid_argument(info(op).name.str() + " has no gradient rule");
}

/// For `y = op(x)`, whose gradient is `g`.
Term unary(Op op, Term x, Term y, Term g) {
  using namespace std::numbers;
  switch (op) {
  case Op::Neg: return -g;
  case Op::Abs: return g * sign(x);
  case Op::Sign:
  case Op::Floor:
  case Op::Ceil:
  case Op::Trunc:
  case Op::Rint: return g.filled(0);
  case Op::Sqrt: return g / (y * 2);
  case Op::Cbrt: return g / (y * y * 3);
  case Op::Exp: return g * y;
  case Op::Exp2: return g * y * ln2;
  case Op::Expm1: return g * (y + 1);
  case Op::Log: return g / x;
  case Op::Log2: return g / (x * ln2);
  case Op::Log10: return g / (x * ln10);
  case Op::Log1p: return g / (x + 1);
  case Op::Sin: return g * call(Op::Cos, x);
  case Op::Cos: return g * -call(Op::Sin, x);
  case Op::Tan: return g * (y * y + 1);
  case Op::Asin: return g / call(Op::Sqrt, 1 - x * x);
  case Op::Acos: return -g / call(Op::Sqrt, 1 - x * x);
  case Op::Atan: return g / (x * x + 1);
  case Op::Sinh: return g * call(Op::Cosh, x);
  case Op::Cosh: return g * call(Op::Sinh, x);
  case Op::Tanh: return g * (1 - y * y);
  case Op::Asinh: return g / call(Op::Sqrt, x * x + 1);
  case Op::Acosh: return g / call(Op::Sqrt, x * x + -1);
  case Op::Atanh: return g / (1 - x * x);
  case Op::Erf: return call(Op::Exp, -(x * x)) * (2 * inv_sqrtpi) * g;
  case Op::Erfc: return call(Op::Exp, -(x * x)) * (-2 * inv_sqrtpi) * g;
  default: noRule(op);
  }
}

/// For `a` if `first`, and otherwise for `b`, where `y = op(a, b)` has the gradient `g`.
Term binary(Op op, bool first, Term a, Term b, Term y, Term g) {
  const Term own = first ? a : b, other = first ? b : a;
  switch (op) {
  case Op::Add: return g;
  case Op::Sub: return first ? g : -g;
  case Op::Mul: return g * other;
  case Op::Div: return first ? g / b : -g * (y / b);
  case Op::FloorDiv:
  case Op::TruncDiv: return g.filled(0);
  case Op::FloorMod: return first ? g : -g * call(Op::FloorDiv, a, b);
  case Op::TruncMod: return first ? g : -g * call(Op::TruncDiv, a, b);
  case Op::Pow:
    if (first) return unless(isZero(b), g * (b * call(Op::Pow, a, b + -1)));
    return g * unless(call(Op::And, isZero(a), call(Op::GreaterEqual, b, b.filled(0))),
                      y * call(Op::Log, a));
  case Op::Minimum:
  case Op::Maximum:
    return unless(call(op == Op::Maximum ? Op::Less : Op::Greater, own, other),
                  call(Op::Select, call(Op::Equal, a, b), g * 0.5, g));
  case Op::FMin:
  case Op::FMax: {
    const Term wins = call(op == Op::FMax ? Op::GreaterEqual : Op::LessEqual, a, b);
    const Term chosen = call(Op::Or, wins, call(Op::IsNan, b));
    return first ? onlyIf(chosen, g) : unless(chosen, g);
  }
  case Op::CopySign: return first ? g * unless(isZero(a), y / a) : g.filled(0);
  case Op::Atan2: return g * (first ? b : -a) / (a * a + b * b);
  case Op::Hypot: return g * (own / y);
  default: noRule(op);
  }
}

Term reduction(const Node &node, Term x, Term y, Term g) {
  Graph &graph = *x.graph;
  auto spread = [&](Term a) { return Term{&graph, addBroadcast(graph, a.id, graph[x.id].shape)}; };
  if (node.op == Op::ReduceSum) return spread(g);
  if (node.op == Op::ReduceProd) noRule(node.op);
  // The elements that tie for the extreme share its gradient.
  const Term ties = call(Op::Equal, x, spread(y)).to(node.dtype);
  return spread(g / Term{&graph, addReduce(graph, Op::ReduceSum, ties.id, node.ints)}) * ties;
}

} // namespace

NodeId addOperandGradient(Graph &graph, NodeId id, size_t operand, NodeId gradient) {
  // A copy, since adding a node may move the others.
  const Node node = graph[id]; // NOLINT(performance-unnecessary-copy-initialization)
  const Term x{&graph, node.operands[0]}, y{&graph, id}, g{&graph, gradient};
  if (node.is(OpInfo::Reduces)) return reduction(node, x, y, g).id;
  if (!node.is(OpInfo::Elementwise)) noRule(node.op);
  if (node.op == Op::Cast) return g.to(graph[x.id].dtype).id;
  if (node.op == Op::Select) return (operand == 1 ? onlyIf(x, g) : unless(x, g)).id;
  if (node.op == Op::MulAdd)
    return operand == 2 ? gradient : (g * Term{&graph, node.operands[1 - operand]}).id;
  if (node.operands.size() == 1) return unary(node.op, x, y, g).id;
  return binary(node.op, operand == 0, x, {&graph, node.operands[1]}, y, g).id;
}

} // namespace sot::graph
