#include "graph/fusion/nest.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/STLExtras.h>

#include <unordered_map>

namespace sot::graph {
namespace {

/// A value that costs more than this goes into a row buffer rather than being computed again.
constexpr int kRecomputeBudget = 8;
constexpr double kMaxRowBufferBytes = 256 << 10;

struct ExprHash {
  size_t operator()(const Expr &expr) const {
    return llvm::hash_combine(expr.kind, expr.dtype, expr.op, llvm::ArrayRef(expr.operands),
                              expr.literal, expr.buffer.index, expr.affine.hash());
  }
};

/// A statement, and the loops around it that are still to be entered.
struct Pending {
  const Statement *statement;
  llvm::ArrayRef<VarId> path;
};

/// Whether `second` stores right after `first` in memory, in each pass of a loop.
bool precedes(const Statement &first, const Statement &second) {
  return first.kind == Operation::Store && second.kind == Operation::Store &&
         first.buffer == second.buffer && !first.address.terms.empty() &&
         first.address.terms == second.address.terms &&
         first.address.offset + 1 == second.address.offset;
}

/// Puts neighbouring stores side by side and in order, so that a back end can make them one.
void groupNeighbours(std::vector<Pending> &pending) {
  std::vector<Pending> left = std::exchange(pending, {});
  while (!left.empty()) {
    auto next = left.begin();
    auto findBefore = [&](const Pending &a) { return precedes(*a.statement, *next->statement); };
    for (auto earlier = next; (earlier = llvm::find_if(left, findBefore)) != left.end();)
      next = earlier;
    while (next != left.end()) {
      pending.push_back(*next);
      left.erase(next);
      next = llvm::find_if(left, [&](const Pending &other) {
        return precedes(*pending.back().statement, *other.statement);
      });
    }
  }
}

class Arranger {
public:
  Arranger(const Nest &nest, const Graph &graph)
      : graph_(graph), drafts_(nest.exprs), statements_(nest.statements),
        interned_(nest.exprs.size()), blocks_(nest.loops.size()) {
    const LoopTree &loops = nest.loops;
    for (VarId var = 0; var < loops.size(); ++var) {
      extents_.push_back(loops.extent(var));
      depths_.push_back(loops.path(var).size());
    }
    for (Expr &expr : drafts_) {
      expr.affine = loops.resolve(expr.affine);
      for (VarId var : std::exchange(expr.vars, {})) expr.vars.append(loops.parts(var));
    }
    for (Statement &statement : statements_) {
      statement.address = loops.resolve(statement.address);
      paths_.push_back(loops.path(statement.loop));
    }
  }

  Callee run() && {
    collapseLoops();
    std::vector<Pending> pending;
    for (auto [statement, path] : llvm::zip(statements_, paths_)) {
      statement.value = intern(statement.value);
      pending.push_back({&statement, path});
    }
    groupNeighbours(pending);
    values_.resize(exprs_.size());
    function_.operations.reserve(exprs_.size() + 2 * pending.size() + extents_.size());
    Siblings none;
    fillBlock(kNoVar, {}, pending, none);
    return std::move(callee_);
  }

private:
  /// The loops of one block so far, and which of them first computed each expression.
  struct Siblings {
    struct Computed {
      BlockId loop;
      ValueId value;
      std::optional<ValueId> rowBuffer;
    };
    BlockId parent = 0;
    llvm::DenseMap<ExprId, Computed> computed;
  };

  void collapseLoops() {
    std::vector<VarList *> chains;
    std::vector<Affine *> affines;
    for (auto [statement, path] : llvm::zip(statements_, paths_)) {
      chains.push_back(&path);
      affines.push_back(&statement.address);
    }
    for (Expr &expr : drafts_) {
      if (!expr.vars.empty()) chains.push_back(&expr.vars);
      if (!expr.affine.terms.empty()) affines.push_back(&expr.affine);
    }
    for (const VarList *chain : chains)
      for (size_t i = 0; i + 1 < chain->size();)
        if (!collapse((*chain)[i], (*chain)[i + 1], chains, affines)) ++i;
  }

  /// Lets `inner` do the iterations of `outer` too, if nothing tells the two apart.
  bool collapse(VarId outer, VarId inner, llvm::ArrayRef<VarList *> chains,
                llvm::ArrayRef<Affine *> affines) {
    Dim &extent = extents_[inner];
    for (const VarList *chain : chains)
      if (llvm::is_contained(*chain, outer) != llvm::is_contained(*chain, inner)) return false;
    for (const Affine *affine : affines)
      if (affine->coefficient(outer) != affine->coefficient(inner) * extent) return false;
    for (VarList *chain : chains) llvm::erase(*chain, outer);
    for (Affine *affine : affines) affine->add(outer, -affine->coefficient(outer));
    extent *= extents_[outer];
    return true;
  }

  ExprId intern(ExprId draft) {
    if (const auto known = interned_[draft]) return *known;
    Expr expr = drafts_[draft];
    for (ExprId &operand : expr.operands) operand = intern(operand);
    while (expr.vars.size() > 1) {
      Expr inner = expr;
      inner.vars = {expr.vars.pop_back_val()};
      expr.operands = {add(inner)};
    }
    const ExprId id = expr.isAlias ? expr.operands[0] : add(expr);
    interned_[draft] = id;
    return id;
  }

  ExprId add(const Expr &expr) {
    const auto [entry, isNew] = known_.try_emplace(expr, exprs_.size());
    if (!isNew) return entry->second;
    VarList uses;
    for (const Affine::Term &term : expr.affine.terms) uses.push_back(term.var);
    for (ExprId operand : expr.operands)
      for (VarId var : uses_[operand])
        if (!llvm::is_contained(uses, var) && !llvm::is_contained(expr.vars, var))
          uses.push_back(var);
    llvm::sort(uses, [&](VarId a, VarId b) { return depths_[a] < depths_[b]; });
    uses_.push_back(std::move(uses));
    exprs_.push_back(expr);
    return entry->second;
  }

  size_t depthOf(ExprId id) const { return uses_[id].empty() ? 0 : depths_[uses_[id].back()]; }

  /// The expressions of one loop's body. Phase n holds what needs n reduction loops in a row.
  struct Body {
    VarId var;
    size_t depth;
    Siblings &earlier;
    llvm::DenseMap<ExprId, unsigned> phases;
    /// Each with the row buffer that holds it, unless it is computed.
    std::vector<std::pair<ExprId, std::optional<ValueId>>> own;
    unsigned lastPhase = 0;
  };

  bool exceedsBudget(ExprId id, size_t depth, int &budget) const {
    if (depthOf(id) < depth) return false;
    const Expr &expr = exprs_[id];
    const bool saved = saved_.contains(id);
    budget -= !saved && expr.kind == Operation::Apply ? info(expr.op).cost : 1;
    if (budget < 0 || (expr.kind == Operation::Reduce && !saved)) return true;
    return !saved && llvm::any_of(expr.operands, [&](ExprId operand) {
      return exceedsBudget(operand, depth, budget);
    });
  }

  /// Has an earlier loop over the same counter save `id`, if that beats computing it again.
  std::optional<ValueId> rowBufferFor(ExprId id, const Body &body) {
    const auto found = body.earlier.computed.find(id);
    // CUDA's back end keeps a row in registers where it can, and otherwise does best to recompute.
    if (found == body.earlier.computed.end() || graph_.device == Device::Cuda) return std::nullopt;
    const DType dtype = exprs_[id].dtype;
    if (!saved_.contains(id)) {
      int budget = kRecomputeBudget;
      if (graph_.estimate(extents_[body.var]) * itemSize(dtype) > kMaxRowBufferBytes ||
          !exceedsBudget(id, body.depth, budget))
        return std::nullopt;
      saved_.insert(id);
    }
    auto &[loop, value, rowBuffer] = found->second;
    if (rowBuffer) return rowBuffer;
    rowBuffer =
        function_.add({.kind = Operation::Local, .dtype = dtype, .size = extents_[body.var]});
    std::vector<ValueId> &around = function_.blocks[body.earlier.parent].operations;
    around.insert(around.begin(), *rowBuffer);
    function_.append(loop, {.kind = Operation::Store,
                            .dtype = dtype,
                            .operands = {value},
                            .buffer = *rowBuffer,
                            .address = Affine::of(loop)});
    return rowBuffer;
  }

  /// Adds what `id` needs from this loop to `body`, and returns the phase from which it has that.
  unsigned collect(ExprId id, Body &body) {
    if (depthOf(id) < body.depth) return 0;
    if (const auto found = body.phases.find(id); found != body.phases.end()) return found->second;
    const bool isOwn = depthOf(id) == body.depth;
    const auto rowBuffer = isOwn ? rowBufferFor(id, body) : std::nullopt;
    unsigned phase = 0;
    if (!rowBuffer) {
      for (ExprId operand : exprs_[id].operands) phase = std::max(phase, collect(operand, body));
      if (isOwn && exprs_[id].kind == Operation::Reduce) ++phase;
    }
    if (isOwn) body.own.emplace_back(id, rowBuffer);
    body.lastPhase = std::max(body.lastPhase, phase);
    return body.phases[id] = phase;
  }

  ValueId parameterFor(BufferRef buffer, DType dtype) {
    for (auto [argument, parameter] : llvm::zip(callee_.arguments, function_.parameters))
      if (argument.buffer == buffer) return parameter;
    return callee_.addParameter({buffer}, dtype);
  }

  Affine inBlocks(const Affine &affine) const {
    Affine result{{}, affine.offset};
    for (const Affine::Term &term : affine.terms) result.add(blocks_[term.var], term.coefficient);
    return result;
  }

  ValueId compute(BlockId block, const Expr &expr) {
    if (expr.kind == Operation::Scalar) return parameterFor(expr.buffer, expr.dtype);
    Operation operation{expr.kind, expr.dtype, expr.op, {}, expr.literal};
    operation.address = inBlocks(expr.affine);
    operation.size = expr.stride;
    for (ExprId operand : expr.operands) operation.operands.push_back(values_[operand]);
    if (expr.kind == Operation::Load) operation.buffer = parameterFor(expr.buffer, expr.dtype);
    return function_.append(block, std::move(operation));
  }

  void perform(BlockId block, const Statement &statement) {
    const DType dtype = exprs_[statement.value].dtype;
    Operation effect{
        .kind = statement.kind, .dtype = dtype, .operands = {values_[statement.value]}};
    if (statement.kind == Operation::Store) {
      effect.buffer = parameterFor(statement.buffer, dtype);
      effect.address = inBlocks(statement.address);
    }
    function_.append(block, std::move(effect));
  }

  void addLoop(VarId var, llvm::ArrayRef<ExprId> reductions, llvm::ArrayRef<Pending> pending,
               Siblings &siblings) {
    blocks_[var] = static_cast<BlockId>(function_.blocks.size());
    function_.blocks.push_back({.extent = extents_[var], .isParallel = true});
    function_.append(siblings.parent, {.kind = Operation::Parallel, .block = blocks_[var]});
    fillBlock(var, reductions, pending, siblings);
  }

  void fillBlock(VarId var, llvm::ArrayRef<ExprId> reductions, llvm::ArrayRef<Pending> pending,
                 Siblings &siblings) {
    const BlockId block = var == kNoVar ? 0 : blocks_[var];
    Body body{var, var == kNoVar ? 0 : depths_[var], siblings, llvm::DenseMap<ExprId, unsigned>()};
    for (ExprId reduction : reductions) collect(exprs_[reduction].operands[0], body);
    for (const Pending &entry : pending) collect(entry.statement->value, body);

    Siblings children{block, llvm::DenseMap<ExprId, Siblings::Computed>()};
    for (unsigned phase = 0; phase <= body.lastPhase; ++phase) {
      llvm::MapVector<VarId, llvm::SmallVector<ExprId, 2>> byCounter;
      for (const auto &[id, rowBuffer] : body.own)
        if (body.phases[id] == phase && !rowBuffer && exprs_[id].kind == Operation::Reduce)
          byCounter[exprs_[id].vars[0]].push_back(id);
      for (const auto &[inner, sums] : byCounter) addLoop(inner, sums, {}, children);
      for (const auto &[id, rowBuffer] : body.own) {
        if (body.phases[id] != phase) continue;
        if (rowBuffer)
          values_[id] = function_.append(block, {.kind = Operation::Load,
                                                 .dtype = exprs_[id].dtype,
                                                 .buffer = *rowBuffer,
                                                 .address = Affine::of(block)});
        else if (exprs_[id].kind != Operation::Reduce)
          values_[id] = compute(block, exprs_[id]);
      }
    }

    llvm::MapVector<VarId, std::vector<Pending>> deeper;
    for (const Pending &entry : pending)
      if (!entry.path.empty())
        deeper[entry.path[0]].push_back({entry.statement, entry.path.drop_front()});
    for (const auto &[inner, effects] : deeper) addLoop(inner, {}, effects, children);
    for (const Pending &entry : pending)
      if (entry.path.empty()) perform(block, *entry.statement);
    for (ExprId id : llvm::make_first_range(body.own))
      siblings.computed.try_emplace(id, Siblings::Computed{block, values_[id]});
    for (ExprId id : reductions) {
      const Expr &expr = exprs_[id];
      values_[id] =
          function_.add({Operation::Reduce, expr.dtype, expr.op, {values_[expr.operands[0]]}});
      function_.blocks[block].results.push_back(values_[id]);
    }
  }

  const Graph &graph_;
  std::vector<Expr> drafts_;
  std::vector<Statement> statements_;
  std::vector<VarList> paths_;
  std::vector<Dim> extents_;
  std::vector<size_t> depths_;
  std::vector<std::optional<ExprId>> interned_;
  std::unordered_map<Expr, ExprId, ExprHash> known_;
  /// Distinct, with operands before their users. A Reduce has a single counter.
  std::vector<Expr> exprs_;
  /// The counters that each of them depends on, outermost first.
  std::vector<VarList> uses_;
  llvm::DenseSet<ExprId> saved_;
  /// The latest loop over each counter, and the latest value of each expression.
  std::vector<BlockId> blocks_;
  std::vector<ValueId> values_;
  Callee callee_;
  Function &function_ = callee_.function;
};

} // namespace

Callee arrange(const Nest &nest, const Graph &graph) { return Arranger(nest, graph).run(); }

} // namespace sot::graph
