#pragma once

#include "graph/ops/builder.h"
#include "opcode/native/call_context.h"

#include <pybind11/pybind11.h>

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
  pybind11::object results = pybind11::none();
  /// Null between lowerings.
  CallContext *context = nullptr;
};

pybind11::object wrapBuilder(std::shared_ptr<GraphSession> session);
pybind11::object wrapTensor(std::shared_ptr<GraphSession> session, graph::Tensor tensor);
/// A plain int if `size` is constant.
pybind11::object wrapSize(std::shared_ptr<GraphSession> session, graph::Dim size);
/// A Python float that is known only at run time, held in an f64 of rank 0.
pybind11::object wrapNumber(std::shared_ptr<GraphSession> session, graph::Tensor tensor);
std::optional<graph::Tensor> unwrapTensor(pybind11::handle object);

/// Defines the classes that lowerings use: Builder, Value, Size and Number.
void bindBuilder(pybind11::module_ &module);

} // namespace sot
