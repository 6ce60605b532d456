#include "graph/cpu/kernel.h"

#include <llvm/ADT/STLExtras.h>

namespace sot::graph {
namespace {

constexpr int64_t kCacheLine = 64;

Dim workOf(const Kernel &kernel, const Loop &loop) {
  auto isEffect = [](const Statement &statement) { return statement.kind != Statement::Prefetch; };
  Dim work = llvm::count_if(loop.statements, isEffect) + std::ssize(loop.reductions);
  for (const Loop::Step &step : loop.steps) {
    if (step.kind == Loop::Step::Nested)
      work += workOf(kernel, kernel.loops[step.id]);
    else
      work += step.kind == Loop::Step::Compute ? costOf(kernel.exprs[step.id]) : 1;
  }
  return loop.var == kNoVar ? work : work * kernel.extents[loop.var];
}

/// The most values that one iteration saves for `id`: a whole vector inside a vector loop.
unsigned savedWidth(const Kernel &kernel, const Loop &loop, ExprId id, unsigned outerWidth) {
  unsigned width = 0;
  for (const Loop::Step &step : loop.steps) {
    if (step.kind == Loop::Step::Save && step.id == id) width = std::max(width, outerWidth);
    if (step.kind == Loop::Step::Nested)
      width =
          std::max(width, savedWidth(kernel, kernel.loops[step.id], id, outerWidth * loop.width()));
  }
  return width;
}

class Binder {
public:
  explicit Binder(std::vector<Parameter> &parameters) : parameters_(parameters) {}

  void bind(Dim &value) {
    if (!value.isConstant()) value = Dim::symbol(number({Parameter::Integer, {}, value}));
  }

  void bind(Affine &affine) {
    bind(affine.offset);
    for (Affine::Term &term : affine.terms) bind(term.coefficient);
  }

  /// The first offset goes into the pointer, so that the rows of an unrolled loop share a kernel.
  void bind(BufferRef &buffer, Affine &address, DType dtype) {
    const unsigned pointer = number({Parameter::Pointer, buffer, address.offset * itemSize(dtype)});
    address.offset -= floorDiv(parameters_[pointer].value, itemSize(dtype));
    buffer = {BufferRef::Input, pointer};
    bind(address);
  }

  void bind(Expr &expr) {
    if (expr.kind == Expr::Load)
      bind(expr.buffer, expr.affine, expr.dtype);
    else
      bind(expr.affine);
    bind(expr.stride);
    if (expr.kind == Expr::Scalar)
      expr.literal =
          number({Parameter::Scalar, {BufferRef::Input, static_cast<unsigned>(expr.literal)}});
  }

private:
  unsigned number(const Parameter &wanted) {
    for (auto [position, other] : llvm::enumerate(parameters_))
      if (other.kind == wanted.kind && other.buffer == wanted.buffer &&
          (other.kind == Parameter::Pointer || other.value == wanted.value))
        return position;
    parameters_.push_back(wanted);
    return parameters_.size() - 1;
  }

  std::vector<Parameter> &parameters_;
};

} // namespace

Call bindParameters(Kernel &kernel) {
  Call call;
  Binder binder(call.parameters);
  call.work = workOf(kernel, kernel.loops[0]);
  if (kernel.sharedLoop) {
    const Loop &shared = kernel.loops[*kernel.sharedLoop];
    call.extent = kernel.extents[shared.var];
    call.granule = kernel.granule(*kernel.sharedLoop);
  }
  if (kernel.tiling) call.scratchBytes = std::ssize(kernel.tiling->loads) * Tiling::kBytes;
  for (auto &[id, offset] : kernel.rowBuffers) {
    const Dim bytes = kernel.extents[kernel.uses[id].back()] * itemSize(kernel.exprs[id].dtype) *
                      savedWidth(kernel, kernel.loops[0], id, 1);
    offset = call.scratchBytes;
    call.scratchBytes += floorDiv(bytes + (kCacheLine - 1), kCacheLine) * kCacheLine;
    binder.bind(offset);
  }

  std::vector<bool> isUsed(kernel.extents.size());
  for (Expr &expr : kernel.exprs) binder.bind(expr);
  for (Loop &loop : kernel.loops) {
    if (loop.var != kNoVar) isUsed[loop.var] = true;
    for (Statement &statement : loop.statements)
      if (statement.kind == Statement::Store || statement.kind == Statement::Prefetch)
        binder.bind(statement.buffer, statement.address, kernel.exprs[statement.value].dtype);
  }
  for (auto [var, extent] : llvm::enumerate(kernel.extents))
    if (isUsed[var]) binder.bind(extent);
  return call;
}

} // namespace sot::graph
