#include "sot/csrc/graph_draft.h"

#include "graph/passes/passes.h"
#include "sot/csrc/builder_bindings.h"

#include <fmt/format.h>
#include <pybind11/stl.h>

namespace py = pybind11;

namespace sot {
namespace {

class GraphDraft {
public:
  explicit GraphDraft(const std::vector<int64_t> &hints)
      : session(std::make_shared<GraphSession>(hints)) {}

  py::object builder(py::object results) const {
    session->results = std::move(results);
    return wrapBuilder(session);
  }

  py::object symbol(unsigned number) const { return wrapSize(session, graph::Dim::symbol(number)); }
  py::object number() const { return wrapNumber(session, session->builder.scalar()); }

  /// `shape` is text, such as "[s0, 3]".
  py::object input(const std::string &dtype, const std::string &shape) const {
    const std::optional<graph::DType> type = graph::parseLongName(dtype);
    if (!type) throw py::type_error("the graph has no dtype " + dtype);
    const std::string text = fmt::format("hints {{{0}}}\n%0: f32{1} = input {{0}} {1}",
                                         fmt::join(session->assumptions.hints(), ", "), shape);
    const graph::Shape sizes = graph::parse(text)[0].shape;
    return wrapTensor(session, session->builder.input(*type, sizes, graph::rowMajorStrides(sizes)));
  }

  /// The graph of the outputs' final values, without its stores and checks, and what it assumes.
  std::pair<std::string, std::vector<std::string>> finish(const py::list &outputs) const {
    graph::Builder &builder = session->builder;
    for (py::handle output : outputs) {
      const std::optional<graph::Tensor> tensor = unwrapTensor(output);
      if (!tensor) throw py::type_error("an output must be a tensor of the graph");
      builder.output(*tensor, graph::rowMajorStrides(builder.shape(*tensor)));
    }
    graph::Graph graph = builder.finish();
    graph.stores.clear();
    graph.checks.clear();
    graph.kept.clear();
    for (auto *pass : {graph::dropCustomGradients, graph::simplifyViews, graph::mergeDuplicates,
                       graph::removeDeadNodes})
      pass(graph);
    std::vector<std::string> conditions;
    for (const graph::Condition &condition : session->assumptions.conditions())
      conditions.push_back(condition.str());
    return {graph::print(graph), conditions};
  }

private:
  std::shared_ptr<GraphSession> session;
};

} // namespace

void bindGraphDraft(py::module_ &module) {
  py::class_<GraphDraft>(module, "GraphDraft")
      .def(py::init<const std::vector<int64_t> &>())
      .def("builder", &GraphDraft::builder)
      .def("symbol", &GraphDraft::symbol)
      .def("number", &GraphDraft::number)
      .def("input", &GraphDraft::input)
      .def("finish", &GraphDraft::finish);
}

} // namespace sot
