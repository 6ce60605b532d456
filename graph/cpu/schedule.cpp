#include "graph/cpu/kernel.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/Hashing.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/STLExtras.h>

#include <unordered_map>

namespace sot::graph {

llvm::SmallVector<LoopId, 4> Loop::children() const {
  llvm::SmallVector<LoopId, 4> list;
  for (const Step &step : steps)
    if (step.kind == Step::Nested) list.push_back(step.id);
  return list;
}

int costOf(const Expr &expr) {
  return expr.kind == Expr::Apply || expr.kind == Expr::Reduce ? info(expr.op).cost : 1;
}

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

class Scheduler {
public:
  Scheduler(const Nest &nest, const Graph &graph)
      : graph_(graph), exprs_(nest.exprs), statements_(nest.statements),
        interned_(nest.exprs.size()) {
    const LoopTree &loops = nest.loops;
    for (VarId var = 0; var < loops.size(); ++var) {
      kernel_.extents.push_back(loops.extent(var));
      depths_.push_back(loops.path(var).size());
    }
    for (Expr &expr : exprs_) {
      expr.affine = loops.resolve(expr.affine);
      for (VarId var : std::exchange(expr.vars, {})) expr.vars.append(loops.parts(var));
    }
    for (Statement &statement : statements_) {
      statement.address = loops.resolve(statement.address);
      paths_.push_back(loops.path(statement.loop));
    }
  }

  Kernel run() && {
    collapseLoops();
    std::vector<Pending> pending;
    for (auto [statement, path] : llvm::zip(statements_, paths_)) {
      statement.value = intern(statement.value);
      pending.push_back({&statement, path});
    }
    Computed none;
    addLoop(kNoVar, {}, pending, none);
    return std::move(kernel_);
  }

private:
  /// The loop that first computed each expression, among the loops of one body.
  using Computed = llvm::DenseMap<ExprId, LoopId>;

  void collapseLoops() {
    std::vector<VarList *> chains;
    std::vector<Affine *> affines;
    for (auto [statement, path] : llvm::zip(statements_, paths_)) {
      chains.push_back(&path);
      affines.push_back(&statement.address);
    }
    for (Expr &expr : exprs_) {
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
    Dim &extent = kernel_.extents[inner];
    for (const VarList *chain : chains)
      if (llvm::is_contained(*chain, outer) != llvm::is_contained(*chain, inner)) return false;
    for (const Affine *affine : affines)
      if (affine->coefficient(outer) != affine->coefficient(inner) * extent) return false;
    for (VarList *chain : chains) llvm::erase(*chain, outer);
    for (Affine *affine : affines) affine->add(outer, -affine->coefficient(outer));
    extent *= kernel_.extents[outer];
    return true;
  }

  ExprId intern(ExprId draft) {
    if (const auto known = interned_[draft]) return *known;
    Expr expr = exprs_[draft];
    for (ExprId &operand : expr.operands) operand = intern(operand);
    while (expr.vars.size() > 1) {
      Expr inner = expr;
      inner.vars = {expr.vars.pop_back_val()};
      expr.operands = {add(inner)};
    }
    const ExprId id = expr.kind == Expr::Alias ? expr.operands[0] : add(expr);
    interned_[draft] = id;
    return id;
  }

  ExprId add(const Expr &expr) {
    const auto [entry, isNew] = known_.try_emplace(expr, kernel_.exprs.size());
    if (!isNew) return entry->second;
    VarList uses;
    for (const Affine::Term &term : expr.affine.terms) uses.push_back(term.var);
    for (ExprId operand : expr.operands)
      for (VarId var : kernel_.uses[operand])
        if (!llvm::is_contained(uses, var) && !llvm::is_contained(expr.vars, var))
          uses.push_back(var);
    llvm::sort(uses, [&](VarId a, VarId b) { return depths_[a] < depths_[b]; });
    kernel_.uses.push_back(std::move(uses));
    kernel_.exprs.push_back(expr);
    return entry->second;
  }

  size_t depthOf(ExprId id) const {
    return kernel_.uses[id].empty() ? 0 : depths_[kernel_.uses[id].back()];
  }

  /// The expressions of one loop's body. Phase n holds what needs n reduction loops in a row.
  struct Body {
    VarId var;
    size_t depth;
    const Computed &earlier;
    llvm::DenseMap<ExprId, unsigned> phases;
    std::vector<Loop::Step> steps;
    unsigned lastPhase = 0;
  };

  bool exceedsBudget(ExprId id, size_t depth, int &budget) const {
    if (depthOf(id) < depth) return false;
    const Expr &expr = kernel_.exprs[id];
    const bool saved = hasRowBuffer(id);
    budget -= saved ? 1 : costOf(expr);
    if (budget < 0 || (expr.kind == Expr::Reduce && !saved)) return true;
    return !saved && llvm::any_of(expr.operands, [&](ExprId operand) {
      return exceedsBudget(operand, depth, budget);
    });
  }

  bool hasRowBuffer(ExprId id) const {
    return llvm::is_contained(llvm::make_first_range(kernel_.rowBuffers), id);
  }

  bool restoreFromEarlierLoop(ExprId id, const Body &body) {
    const auto source = body.earlier.find(id);
    if (source == body.earlier.end()) return false;
    if (!hasRowBuffer(id)) {
      const double bytes =
          graph_.estimate(kernel_.extents[body.var]) * itemSize(kernel_.exprs[id].dtype);
      int budget = kRecomputeBudget;
      if (bytes > kMaxRowBufferBytes || !exceedsBudget(id, body.depth, budget)) return false;
      kernel_.rowBuffers.emplace_back(id, 0);
    }
    std::vector<Loop::Step> &steps = kernel_.loops[source->second].steps;
    auto saves = [&](const Loop::Step &step) {
      return step.kind == Loop::Step::Save && step.id == id;
    };
    if (llvm::none_of(steps, saves)) steps.push_back({Loop::Step::Save, id});
    return true;
  }

  /// Adds what `id` needs from this loop to `body`, and returns the phase from which it has that.
  unsigned collect(ExprId id, Body &body) {
    if (depthOf(id) < body.depth) return 0;
    if (const auto found = body.phases.find(id); found != body.phases.end()) return found->second;
    const bool isOwn = depthOf(id) == body.depth;
    unsigned phase = 0;
    if (isOwn && restoreFromEarlierLoop(id, body)) {
      body.steps.push_back({Loop::Step::Restore, id});
    } else {
      const Expr &expr = kernel_.exprs[id];
      for (ExprId operand : expr.operands) phase = std::max(phase, collect(operand, body));
      if (isOwn) body.steps.push_back({Loop::Step::Compute, id});
      if (isOwn && expr.kind == Expr::Reduce) ++phase;
    }
    body.lastPhase = std::max(body.lastPhase, phase);
    return body.phases[id] = phase;
  }

  LoopId addLoop(VarId var, llvm::ArrayRef<ExprId> reductions, llvm::ArrayRef<Pending> pending,
                 Computed &siblings) {
    const auto id = static_cast<LoopId>(kernel_.loops.size());
    Loop &loop = kernel_.loops.emplace_back();
    loop.var = var;
    loop.reductions.assign(reductions.begin(), reductions.end());
    Body body{var, var == kNoVar ? 0 : depths_[var], siblings, llvm::DenseMap<ExprId, unsigned>()};
    for (ExprId reduction : reductions) collect(kernel_.exprs[reduction].operands[0], body);
    for (const Pending &entry : pending) collect(entry.statement->value, body);

    Computed children;
    auto nest = [&](VarId inner, llvm::ArrayRef<ExprId> sums, llvm::ArrayRef<Pending> effects) {
      loop.steps.push_back({Loop::Step::Nested, addLoop(inner, sums, effects, children)});
    };
    for (unsigned phase = 0; phase <= body.lastPhase; ++phase) {
      llvm::MapVector<VarId, llvm::SmallVector<ExprId, 2>> byCounter;
      std::vector<Loop::Step> plain;
      for (const Loop::Step &step : body.steps) {
        if (body.phases[step.id] != phase) continue;
        const Expr &expr = kernel_.exprs[step.id];
        if (step.kind == Loop::Step::Compute && expr.kind == Expr::Reduce)
          byCounter[expr.vars[0]].push_back(step.id);
        else
          plain.push_back(step);
      }
      for (const auto &[inner, sums] : byCounter) nest(inner, sums, {});
      llvm::append_range(loop.steps, plain);
    }

    llvm::MapVector<VarId, std::vector<Pending>> deeper;
    for (const Pending &entry : pending) {
      if (entry.path.empty())
        loop.statements.push_back(*entry.statement);
      else
        deeper[entry.path[0]].push_back({entry.statement, entry.path.drop_front()});
    }
    for (const auto &[inner, effects] : deeper) nest(inner, {}, effects);
    for (const Loop::Step &step : body.steps) siblings.try_emplace(step.id, id);
    return id;
  }

  const Graph &graph_;
  std::vector<Expr> exprs_;
  std::vector<Statement> statements_;
  std::vector<VarList> paths_;
  std::vector<size_t> depths_;
  std::vector<std::optional<ExprId>> interned_;
  std::unordered_map<Expr, ExprId, ExprHash> known_;
  Kernel kernel_;
};

} // namespace

Kernel schedule(const Nest &nest, const Graph &graph) { return Scheduler(nest, graph).run(); }

} // namespace sot::graph
