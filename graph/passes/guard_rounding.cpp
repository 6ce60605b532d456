#include "graph/ir/emit.h"
#include "graph/ir/literal.h"
#include "graph/ops/library_op.h"
#include "graph/passes/passes.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <limits>

namespace sot::graph {
namespace {

/// How far two ways of computing a value may differ, in units in the last place.
constexpr double kDoubtfulUnits = 16;
/// No sum has this many terms.
constexpr double kHeadroom = 0x1p32;

struct Limits {
  double epsilon, leastNormal, greatest;
};

template <typename T>
constexpr Limits kLimits{std::numeric_limits<T>::epsilon(), std::numeric_limits<T>::min(),
                         std::numeric_limits<T>::max()};

/// What holds for all elements of a value that are not NaN.
struct Facts {
  /// Another implementation may give other bits.
  bool isRounded = false;
  bool isNonNegative = false;
  /// It is a sum other than a contraction, or a multiple, the root or the size of one.
  bool isStatistic = false;
  /// It is a measure of the size of values that may have cancelled.
  bool mayVanish = false;
};

class RoundingGuard {
public:
  explicit RoundingGuard(const Graph &graph)
      : old_(graph), facts_(graph.nodes.size()), nearsEdge_(graph.nodes.size()) {
    for (NodeId id = 0; id < facts_.size(); ++id)
      facts_[id] = {isRounded(old_[id]), isNonNegative(old_[id]), isStatistic(old_[id]),
                    mayVanish(old_[id])};
    for (auto id = static_cast<NodeId>(facts_.size()); id-- > 0;) {
      const Node &node = old_[id];
      if (const auto operand = doubtfulOperand(node); operand && edgeIsZero(node.op))
        nearsEdge_[node.operands[*operand]] = true;
      if (nearsEdge_[id] && scalesFirst(node))
        for (const NodeId operand : node.operands) nearsEdge_[operand] = true;
    }
  }

  NodeId visit(Graph &result, Node node, NodeId id) {
    graph_ = &result;
    return translated_.emplace_back(guarded(std::move(node), id));
  }

private:
  NodeId guarded(Node node, NodeId id) {
    Graph &result = *graph_;
    if (isOrdering(node.op) && !node.isEmpty()) requireNoTie(node, old_[id]);
    if (!isFloat(node.dtype) || node.isEmpty()) return result.add(std::move(node));
    if (node.op == Op::Library) libraryOp(node).guardRounding(node);
    if (node.op == Op::ReduceSum) return sum(std::move(node), old_[id]);
    if (node.op == Op::ReduceProd) return product(node);
    if (const auto operand = doubtfulOperand(old_[id]))
      node.operands[*operand] = insideDomain(node.op, node.operands[*operand]);
    const bool mayCancel = (node.op == Op::Add || node.op == Op::Sub) && isDoubtful(id);
    const NodeId value = result.add(node);
    if (!mayCancel || !nearsEdge_[id]) return value;
    const NodeId noise = scaled(call(Op::Abs, node.operands[0]), doubt(value));
    return unless(call(Op::Less, {call(Op::Abs, value), noise}), value);
  }

  bool isRounded(const Node &node) const {
    if (!isFloat(node.dtype) && !isHalf(node.dtype)) return false;
    return roundingOf(old_, node).isApproximate ||
           llvm::any_of(node.operands, [&](NodeId id) { return facts_[id].isRounded; });
  }

  bool isNonNegative(const Node &node) const {
    auto holds = [&](NodeId id) { return facts_[id].isNonNegative; };
    const llvm::ArrayRef<NodeId> operands = node.operands;
    if (node.dtype == DType::Bool) return true;
    switch (node.op) {
    case Op::Constant:
      return isFloat(node.dtype) ? literalAsFloat(node.ints[0]) >= 0 : node.ints[0] >= 0;
    case Op::Size: return old_.estimate(node.dims[0]) > 0;
    case Op::Abs:
    case Op::Sqrt:
    case Op::Exp:
    case Op::Exp2:
    case Op::Cosh:
    case Op::Erfc:
    case Op::Hypot: return true;
    case Op::Maximum: return llvm::any_of(operands, holds);
    case Op::Mul: return isSquare(node) || llvm::all_of(operands, holds);
    case Op::MulAdd: return operands[0] == operands[1] && holds(operands[2]);
    case Op::Library: return keepsSign(node) && llvm::all_of(operands, holds);
    case Op::Select: return holds(operands[1]) && (holds(operands[2]) || isLowerBound(node));
    case Op::Add:
    case Op::Div:
    case Op::Minimum:
    case Op::Concat: return llvm::all_of(operands, holds);
    case Op::Cast:
    case Op::Pow:
    case Op::Log1p:
    case Op::Tanh: return holds(operands[0]);
    default: return (node.is(OpInfo::View) || node.is(OpInfo::Reduces)) && holds(operands[0]);
    }
  }

  bool isStatistic(const Node &node) const {
    if (!isFloat(node.dtype)) return false;
    if (node.op == Op::ReduceSum) {
      const Node &terms = old_[node.operands[0]];
      const bool counts = terms.op == Op::Cast && old_[terms.operands[0]].dtype == DType::Bool;
      return !counts && !isContraction(terms);
    }
    auto holds = [&](NodeId id) { return facts_[id].isStatistic; };
    const llvm::ArrayRef<NodeId> operands = node.operands;
    // The size of a complex number comes of both its parts.
    if (node.op == Op::Hypot) return llvm::any_of(operands, holds);
    if (node.op == Op::Select)
      return holds(operands[2]) && (holds(operands[1]) || fillingLiteral(old_, operands[1]));
    return (scalesFirst(node) || node.op == Op::Abs) && holds(operands[0]);
  }

  bool mayVanish(const Node &node) const {
    if (node.op == Op::Abs || isSquare(node)) return isDoubtful(node.operands[0]);
    return (scalesFirst(node) || node.is(OpInfo::Reduces) || keepsSign(node)) &&
           facts_[node.operands[0]].mayVanish;
  }

  bool keepsSign(const Node &node) const {
    return node.op == Op::Library && roundingOf(old_, node).keepsSign;
  }

  static bool isSquare(const Node &node) {
    return node.op == Op::Mul && node.operands[0] == node.operands[1];
  }

  /// Whether the result is zero if the first operand is.
  static bool scalesFirst(const Node &node) {
    return node.is(OpInfo::View) ||
           llvm::is_contained({Op::Cast, Op::Neg, Op::Mul, Op::Div, Op::Sqrt}, node.op);
  }

  /// Whether loops sum these terms as those of a matmul, be it a Dot's or written out.
  bool isContraction(const Node &terms) const {
    return terms.op == Op::Mul && llvm::any_of(terms.operands, [&](NodeId id) {
             return old_[id].op == Op::Broadcast && !fillingLiteral(old_, id);
           });
  }

  static bool isOrdering(Op op) {
    return llvm::is_contained({Op::Less, Op::LessEqual, Op::Greater, Op::GreaterEqual}, op);
  }

  /// Ties with a statistic are no accident: each element of a constant row equals its mean.
  void requireNoTie(Node &comparison, const Node &before) {
    const size_t side = facts_[before.operands[0]].isStatistic ? 0 : 1;
    if (!facts_[before.operands[side]].isStatistic ||
        fillingLiteral(old_, before.operands[1 - side]) == 0)
      return;
    NodeId &statistic = comparison.operands[side];
    const NodeId gap = call(Op::Abs, call(Op::Sub, comparison.operands));
    const NodeId noise = scaled(call(Op::Abs, statistic), doubt(statistic));
    statistic = unless(call(Op::Less, {gap, noise}), statistic);
  }

  /// Whether a Select is `x < bound ? bound : x`.
  bool isLowerBound(const Node &select) const {
    const Node &test = old_[select.operands[0]];
    return test.op == Op::Less && test.operands[0] == select.operands[2] &&
           test.operands[1] == select.operands[1];
  }

  /// Whether rounding may decide the sign.
  bool isDoubtful(NodeId id) const { return facts_[id].isRounded && !facts_[id].isNonNegative; }

  static bool edgeIsZero(Op op) {
    return llvm::is_contained({Op::Div, Op::Sqrt, Op::Pow, Op::Log, Op::Log2, Op::Log10}, op);
  }

  /// The position of an operand that rounding may move out of the operation's domain, or into it.
  std::optional<size_t> doubtfulOperand(const Node &node) const {
    if (llvm::is_contained({Op::Asin, Op::Acos, Op::Acosh, Op::Atanh}, node.op))
      return facts_[node.operands[0]].isRounded ? std::optional(0) : std::nullopt;
    if (!edgeIsZero(node.op) && node.op != Op::Log1p) return std::nullopt;
    if (node.op == Op::Pow) {
      const auto exponent = fillingLiteral(old_, node.operands[1]);
      if (exponent && literalAsFloat(*exponent) == std::trunc(std::abs(literalAsFloat(*exponent))))
        return std::nullopt;
    }
    const size_t position = node.op == Op::Div ? 1 : 0;
    const NodeId x = node.operands[position];
    const bool hasPole = node.op != Op::Sqrt && node.op != Op::Log1p;
    return isDoubtful(x) || (hasPole && facts_[x].mayVanish) ? std::optional(position)
                                                             : std::nullopt;
  }

  NodeId insideDomain(Op op, NodeId x) {
    auto test = [&](Op comparison, NodeId value, double bound) {
      return unless(call(comparison, {value, filled(x, bound)}), x);
    };
    switch (op) {
    case Op::Div: return test(Op::Equal, x, 0);
    case Op::Sqrt:
    case Op::Pow: return test(Op::Less, x, 0);
    case Op::Log1p: return test(Op::Less, x, doubt(x) - 1);
    case Op::Acosh: return test(Op::Less, x, 1 + doubt(x));
    case Op::Asin:
    case Op::Acos:
    case Op::Atanh: return test(Op::Greater, call(Op::Abs, x), 1 - doubt(x));
    default: return test(Op::LessEqual, x, 0);
    }
  }

  /// `before` is the node as it was.
  NodeId sum(Node node, const Node &before) {
    const Node &terms = old_[before.operands[0]];
    if (const Node *centred = deviations(before); centred && facts_[centred->operands[1]].isRounded)
      return sumOfSquares(node, *centred);
    const double count = old_.estimate(graph_->reducedCount(node));
    if (facts_[before.operands[0]].isNonNegative) {
      // Any order overflows alike, but the gradients of norms differ once it has. Points in space
      // have too few terms to pay for the check.
      const bool isNorm = isSquare(terms) && count > 3;
      const NodeId total = graph_->add(std::move(node));
      return isNorm ? finite(total) : total;
    }
    if (count <= 2) return graph_->add(std::move(node));

    // Terms that could overflow in some order do so at once if they are scaled, which changes no
    // bit of the others' sum. Contractions cannot afford that.
    const bool scales = !isContraction(terms);
    if (scales) node.operands[0] = scaled(node.operands[0], kHeadroom);
    const NodeId total = graph_->add(std::move(node));
    return finite(scales ? scaled(total, 1 / kHeadroom) : total);
  }

  /// For a sum of `(x - centre)^2` with one centre for each result, that difference.
  const Node *deviations(const Node &sum) const {
    const Node &terms = old_[sum.operands[0]];
    if (!isSquare(terms)) return nullptr;
    const Node *centred = &old_[terms.operands[0]];
    if (centred->op == Op::Abs) centred = &old_[centred->operands[0]];
    if (centred->op != Op::Sub || old_[centred->operands[1]].op != Op::Broadcast) return nullptr;
    const Shape &centres = old_[old_[centred->operands[1]].operands[0]].shape;
    return llvm::all_of(sum.ints, [&](int64_t axis) { return centres[axis] == 1; }) ? centred
                                                                                    : nullptr;
  }

  /// `centred` is in the old graph.
  NodeId sumOfSquares(const Node &node, const Node &centred) {
    const NodeId total = graph_->add(node);
    const Limits &limits = limitsOf(total);
    // Running sums of squares, as in Welford's method, may overflow a little earlier.
    NodeId holds = call(Op::Less, {total, filled(total, limits.greatest / kDoubtfulUnits)});
    const NodeId centres = translated_[old_[centred.operands[1]].operands[0]];
    const NodeId centre = addBroadcast(*graph_, centres, node.shape);
    const NodeId count =
        graph_->add({Op::Size, DType::I64, {}, {}, {}, {graph_->reducedCount(node)}});
    const NodeId share =
        call(Op::Sqrt, scaled(graph_->add({Op::Cast, node.dtype, {}, {count}}), doubt(total)));
    // This is the error of a framework that takes the mean square less the squared mean.
    const NodeId noise =
        call(Op::Mul, {call(Op::Abs, centre), addBroadcast(*graph_, share, node.shape)});
    holds = call(Op::And, {holds, call(Op::GreaterEqual, {call(Op::Sqrt, total), noise})});
    return call(Op::Assert, {holds, total});
  }

  /// No order overflows or underflows if neither the large factors do so together, nor the small.
  NodeId product(const Node &node) {
    const NodeId size = call(Op::Abs, node.operands[0]), one = filled(size, 1);
    auto ofAll = [&](NodeId chosen) {
      return addReduce(*graph_, Op::ReduceProd, call(Op::Select, {chosen, size, one}), node.ints);
    };
    const NodeId isSmall =
        call(Op::And, {call(Op::Less, {size, one}), call(Op::Greater, {size, filled(size, 0)})});
    const NodeId most = ofAll(call(Op::Greater, {size, one})), least = ofAll(isSmall);
    const NodeId isNormal = call(Op::Greater, {least, filled(least, limitsOf(least).leastNormal)});
    return call(Op::Assert,
                {call(Op::And, {call(Op::IsFinite, most), isNormal}), graph_->add(node)});
  }

  const Limits &limitsOf(NodeId id) const {
    return (*graph_)[id].dtype == DType::F32 ? kLimits<float> : kLimits<double>;
  }
  double doubt(NodeId id) const { return kDoubtfulUnits * limitsOf(id).epsilon; }

  NodeId call(Op op, llvm::ArrayRef<NodeId> operands) {
    return addElementwise(*graph_, op, operands);
  }
  NodeId filled(NodeId like, double value) {
    const Node &model = (*graph_)[like];
    return addFilled(*graph_, model.dtype, model.shape, floatLiteral(model.dtype, value));
  }
  NodeId scaled(NodeId x, double factor) { return call(Op::Mul, {x, filled(x, factor)}); }
  NodeId finite(NodeId x) { return call(Op::Assert, {call(Op::IsFinite, x), x}); }
  NodeId unless(NodeId condition, NodeId value) {
    return call(Op::Assert, {call(Op::Not, condition), value});
  }

  const Graph &old_;
  Graph *graph_ = nullptr;
  /// By old node.
  std::vector<NodeId> translated_;
  std::vector<Facts> facts_;
  /// Whether the value, or a multiple of it, goes to an operation whose domain ends at zero.
  std::vector<bool> nearsEdge_;
};

} // namespace

void guardRounding(Graph &graph) {
  for (auto *pass : {dropCustomGradients, removeDeadNodes, expandLibraryOps, foldConstants,
                     simplifyViews, mergeDuplicates})
    pass(graph);
  RoundingGuard guard(graph);
  rewrite(graph, [&](Graph &result, Node node, NodeId old) {
    return guard.visit(result, std::move(node), old);
  });
}

} // namespace sot::graph
