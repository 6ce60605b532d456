#include "graph/ir/literal.h"
#include "graph/passes/passes.h"
#include "opcode/native/graph_session.h"
#include "sot/csrc/bindings.h"

#include <map>
#include <variant>

namespace py = pybind11;

namespace sot {
namespace {

using graph::Dim;

/// Python knows it as a GraphDraft.
using Session = std::shared_ptr<GraphSession>;

Object addInput(const Session &session, const std::string &dtype,
                const std::vector<std::variant<int64_t, Dim>> &shape) {
  const std::optional<graph::DType> type = graph::parseLongName(dtype);
  if (!type) throw py::type_error("the graph has no dtype " + dtype);
  graph::Shape sizes;
  for (const auto &size : shape) sizes.push_back(std::visit<Dim>(std::identity(), size));
  return wrapTensor(session, session->builder.input(*type, sizes, graph::rowMajorStrides(sizes)));
}

/// The graph of the outputs' final values, without its stores and checks, and what it assumes.
py::tuple finishDraft(GraphSession &session, const py::list &outputs) {
  graph::Builder &builder = session.builder;
  for (py::handle output : outputs) {
    const std::optional<graph::Tensor> tensor = unwrapTensor(output.ptr());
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
  return py::make_tuple(std::move(graph), session.assumptions.conditions().vec());
}

std::vector<Dim> symbolsIn(const Dim &size) {
  std::vector<Dim> symbols;
  size.forEachSymbol([&](unsigned number) { symbols.push_back(Dim::symbol(number)); });
  return symbols;
}

py::object foldSize(const Dim &size, const py::dict &symbols, const py::function &combine) {
  using graph::Formula;
  static constexpr const char *names[] = {"div", "mod", "min", "max", "add", "mul"};
  std::vector<py::object> values;
  const int64_t last = size.fold([&](Formula::Operator op, int64_t left, int64_t right) {
    if (op == Formula::Constant)
      values.push_back(py::int_(left));
    else if (op == Formula::Symbol)
      values.push_back(symbols[py::cast(Dim::symbol(left))]);
    else
      values.push_back(combine(names[op - Formula::Div], values[left], values[right]));
    return std::ssize(values) - 1;
  });
  return values[last];
}

py::object foldCondition(const graph::Condition &condition, const py::dict &symbols,
                         const py::function &combine) {
  static constexpr const char *relations[] = {"eq", "ne", "ge"};
  return combine(relations[condition.relation], foldSize(condition.value, symbols, combine), 0);
}

py::object literalOf(const graph::Node &node) {
  if (node.op != graph::Op::Constant) return py::none();
  const int64_t bits = node.ints[0];
  if (isFloat(node.dtype)) return py::cast(graph::literalAsFloat(bits));
  if (node.dtype == graph::DType::Bool) return py::cast(bits != 0);
  return isSignedInteger(node.dtype) ? py::cast(bits) : py::cast(static_cast<uint64_t>(bits));
}

std::map<std::string, graph::Shape> attributesByName(const graph::Node &node) {
  std::map<std::string, graph::Shape> attributes;
  for (const auto &[name, values] : node.attributes()) attributes[name.str()] = values;
  return attributes;
}

std::vector<graph::NodeId> outputNodesOf(const graph::Graph &graph) {
  std::vector<graph::NodeId> nodes;
  for (const graph::Graph::Output &output : graph.outputs) nodes.push_back(output.value);
  return nodes;
}

} // namespace

void bindGraph(py::module_ &module) {
  using graph::Node;
  py::class_<Dim>(module, "Dim")
      .def_static("symbol", &Dim::symbol)
      .def_property_readonly("number", &Dim::asSymbol)
      .def("fold", foldSize)
      .def_property_readonly("symbols", symbolsIn)
      .def("__add__", [](const Dim &a, int64_t b) { return a + Dim(b); })
      .def("__floordiv__", [](const Dim &a, int64_t b) { return floorDiv(a, Dim(b)); })
      .def("__eq__",
           [](const Dim &a, py::handle b) { return py::isinstance<Dim>(b) && a == b.cast<Dim>(); })
      .def("__hash__", &Dim::hash)
      .def("__repr__", &Dim::str);
  py::class_<graph::Condition>(module, "Condition")
      .def("fold", foldCondition)
      .def("__repr__", &graph::Condition::str);
  py::class_<Node>(module, "Node")
      .def_property_readonly("op", [](const Node &node) { return node.info().name.str(); })
      .def_property_readonly("dtype", [](const Node &node) { return longName(node.dtype).str(); })
      .def_readonly("shape", &Node::shape)
      .def_readonly("operands", &Node::operands)
      .def_readonly("ints", &Node::ints)
      .def_readonly("dims", &Node::dims)
      .def_property_readonly("origin", [](const Node &node) { return node.origin.number; })
      .def_property_readonly("attributes", attributesByName)
      .def_property_readonly("literal", literalOf);
  py::class_<graph::Graph>(module, "Graph")
      .def_readonly("nodes", &graph::Graph::nodes)
      .def_property_readonly("outputs", outputNodesOf);
  py::class_<GraphSession, Session>(module, "GraphDraft")
      .def(py::init<const std::vector<int64_t> &>())
      .def_readwrite("is_exported", &GraphSession::isExported)
      .def("set_origin", [](GraphSession &self, uint32_t step) { self.builder.setOrigin(step); })
      .def("builder", wrapBuilder)
      .def("size", wrapSize)
      .def("number", [](const Session &self) { return wrapNumber(self, self->builder.scalar()); })
      .def("input", addInput)
      .def("finish", finishDraft);
}

} // namespace sot
