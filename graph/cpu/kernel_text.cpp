#include "graph/cpu/kernel.h"
#include "graph/ir/literal.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <cmath>

namespace sot::graph {
namespace {

std::string text(const Dim &value) {
  const auto parameter = value.asSymbol();
  return parameter ? fmt::format("p{}", *parameter) : value.str();
}

std::string text(const Affine &affine) {
  std::vector<std::string> parts;
  for (const Affine::Term &term : affine.terms)
    parts.push_back(term.coefficient == 1
                        ? fmt::format("i{}", term.var)
                        : fmt::format("i{}*{}", term.var, text(term.coefficient)));
  if (affine.offset != 0 || parts.empty()) parts.push_back(text(affine.offset));
  return fmt::to_string(fmt::join(parts, " + "));
}

std::string text(const Expr &expr) {
  switch (expr.kind) {
  case Expr::Load:
    if (expr.operands.empty()) return fmt::format("p{}[{}]", expr.buffer.index, text(expr.affine));
    return fmt::format("p{}[{} + %{}*{}]", expr.buffer.index, text(expr.affine), expr.operands[0],
                       text(expr.stride));
  case Expr::Scalar: return fmt::format("p{}", expr.literal);
  case Expr::Counter: return text(expr.affine);
  case Expr::Constant:
    if (isFloat(expr.dtype) && std::isnan(literalAsFloat(expr.literal)))
      return fmt::format("nan({:x})", static_cast<uint64_t>(expr.literal));
    return literalText(expr.dtype, expr.literal);
  default: return fmt::format("{} %{}", info(expr.op).name.str(), fmt::join(expr.operands, ", %"));
  }
}

void printLoop(const Kernel &kernel, LoopId id, size_t indent, std::string &out) {
  const Loop &loop = kernel.loops[id];
  auto line = [&](const std::string &content) { out += std::string(indent, ' ') + content + '\n'; };
  auto define = [&](ExprId value, const std::string &content) {
    line(fmt::format("%{}: {} = {}", value, dtypeName(kernel.exprs[value].dtype).str(), content));
  };
  auto rowBuffer = [&](ExprId value) {
    const auto found =
        llvm::find_if(kernel.rowBuffers, [&](auto &row) { return row.first == value; });
    return "row at " + text(found->second);
  };
  if (loop.var != kNoVar) {
    line(fmt::format("for i{} < {}{}{}:", loop.var, text(kernel.extents[loop.var]),
                     kernel.sharedLoop == id ? " shared" : "",
                     loop.lanes > 1 ? fmt::format(" vector {}x{}", loop.lanes, loop.unroll) : ""));
    indent += 2;
  }
  for (const Loop::Step &step : loop.steps) {
    switch (step.kind) {
    case Loop::Step::Compute: define(step.id, text(kernel.exprs[step.id])); break;
    case Loop::Step::Restore: define(step.id, rowBuffer(step.id)); break;
    case Loop::Step::Save: line(fmt::format("{} = %{}", rowBuffer(step.id), step.id)); break;
    case Loop::Step::Nested: printLoop(kernel, step.id, indent, out); break;
    }
  }
  for (ExprId reduction : loop.reductions) define(reduction, text(kernel.exprs[reduction]));
  for (const Statement &statement : loop.statements) {
    if (statement.kind == Statement::Store)
      line(fmt::format("p{}[{}] = %{}", statement.buffer.index, text(statement.address),
                       statement.value));
    else if (statement.kind == Statement::Prefetch)
      line(fmt::format("prefetch p{}[{}]", statement.buffer.index, text(statement.address)));
    else
      line(fmt::format("{} %{}", statement.kind == Statement::Check ? "check" : "keep",
                       statement.value));
  }
}

} // namespace

std::string print(const Kernel &kernel) {
  std::string out;
  if (kernel.tiling)
    out = fmt::format("tiles of {}x{} for %{}\n", Tiling::kRows, kernel.tiling->columns,
                      fmt::join(kernel.tiling->loads, ", %"));
  printLoop(kernel, 0, 0, out);
  return out;
}

} // namespace sot::graph
