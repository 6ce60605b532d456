// Lets the engine hand a graph builder to the lowerings, without knowing pybind11.
#include "opcode/native/lowering.h"
#include "sot/csrc/builder_bindings.h"

namespace sot {

namespace {

namespace py = pybind11;

Object fromPybind(py::object object) { return Object::steal(object.release().ptr()); }

class BoundPort final : public GraphPort {
public:
  explicit BoundPort(llvm::ArrayRef<int64_t> hints)
      : session(std::make_shared<GraphSession>(hints)) {}

  graph::Builder &builder() override { return session->builder; }
  Object wrapBuilder(PyObject *results) override {
    session->results = py::reinterpret_borrow<py::object>(results);
    return fromPybind(sot::wrapBuilder(session));
  }
  Object wrapTensor(graph::Tensor tensor) override {
    return fromPybind(sot::wrapTensor(session, tensor));
  }
  Object wrapSize(const graph::Dim &size) override {
    return fromPybind(sot::wrapSize(session, size));
  }
  Object wrapNumber(graph::Tensor scalar) override {
    return fromPybind(sot::wrapNumber(session, scalar));
  }
  std::optional<graph::Tensor> unwrap(PyObject *value) override { return unwrapTensor(value); }

private:
  std::shared_ptr<GraphSession> session;
};

} // namespace

std::unique_ptr<GraphPort> openGraphPort(llvm::ArrayRef<int64_t> hints) {
  return std::make_unique<BoundPort>(hints);
}

} // namespace sot
