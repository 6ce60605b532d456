// Lets the engine hand a graph builder to the lowerings, without knowing pybind11.
#include "opcode/native/lowering.h"
#include "sot/csrc/builder_bindings.h"

namespace sot {

namespace {
Object stolen(pybind11::object object) { return Object::steal(object.release().ptr()); }
} // namespace

GraphPort::GraphPort(llvm::ArrayRef<int64_t> hints)
    : session(std::make_shared<GraphSession>(hints)) {}

graph::Builder &GraphPort::builder() { return session->builder; }

Object GraphPort::wrapBuilder(PyObject *results) {
  session->results = pybind11::reinterpret_borrow<pybind11::object>(results);
  return stolen(sot::wrapBuilder(session));
}

void GraphPort::setContext(CallContext *context) { session->context = context; }

Object GraphPort::wrapTensor(graph::Tensor x) { return stolen(sot::wrapTensor(session, x)); }
Object GraphPort::wrapSize(const graph::Dim &size) { return stolen(sot::wrapSize(session, size)); }
Object GraphPort::wrapNumber(graph::Tensor x) { return stolen(sot::wrapNumber(session, x)); }
std::optional<graph::Tensor> GraphPort::unwrap(PyObject *value) { return unwrapTensor(value); }

} // namespace sot
