// A graph builder as the lowerings see it. The bindings define the functions.
#pragma once

#include "graph/ops/builder.h"
#include "opcode/cpython/python.h"
#include "opcode/native/call_context.h"

#include <memory>
#include <optional>

namespace sot {

/// A graph under construction. Python objects share it, so one that outlives its lowering is safe.
struct GraphSession {
  explicit GraphSession(llvm::ArrayRef<int64_t> hints) : assumptions(hints), builder(assumptions) {}
  GraphSession(const GraphSession &) = delete;
  GraphSession &operator=(const GraphSession &) = delete;

  graph::Assumptions assumptions;
  graph::Builder builder;
  /// `(dtype name, shape)` for each recorded result of the call being lowered.
  Object results;
  /// Null between lowerings.
  CallContext *context = nullptr;
  /// The graph is for another runtime, and so for no processor in particular.
  bool isExported = false;
  /// It is for CUDA; and the call being lowered records a gradient.
  bool isCuda = false, givesGradient = false;
};

Object wrapBuilder(std::shared_ptr<GraphSession> session, PyObject *results);
Object wrapTensor(std::shared_ptr<GraphSession> session, graph::Tensor x);
/// A plain int if `size` is constant.
Object wrapSize(std::shared_ptr<GraphSession> session, graph::Dim size);
/// A Python float that is known only at run time, held in an f64 of rank 0.
Object wrapNumber(std::shared_ptr<GraphSession> session, graph::Tensor x);
std::optional<graph::Tensor> unwrapTensor(PyObject *object);

} // namespace sot
