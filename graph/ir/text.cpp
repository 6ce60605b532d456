// The text form of a graph has one statement a line:
//
//   hints {5}
//   %0: f32[s0] = input {0} [1]        (operands, {ints}, [dims])
//   %1: f32[] = constant 2.5
//   %2: f32[3, 3] = dot %a, %b {finite=0}
//   output %0 [1]
//   store %0, %3
//   check %4
//   keep %5

#include "graph/ir/graph.h"
#include "graph/ir/literal.h"
#include "graph/ir/scanner.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>

#include <stdexcept>

namespace sot::graph {
namespace {

/// What follows a node's operands.
std::string attributeText(const Node &node) {
  if (node.op == Op::Constant) return " " + literalText(node.dtype, node.ints[0]);
  std::vector<std::string> items;
  for (const auto &[name, values] : node.attributes())
    items.push_back(name.str() + "=" + (values.size() == 1 ? values[0].str() : str(values)));
  for (const int64_t value : node.ints) items.push_back(std::to_string(value));
  const std::string text = items.empty() ? "" : fmt::format(" {{{}}}", fmt::join(items, ", "));
  return node.library || node.dims.empty() ? text : text + " " + str(node.dims);
}

} // namespace

std::string print(const Graph &graph) {
  std::string text;
  if (!graph.hints.empty()) text += fmt::format("hints {{{}}}\n", fmt::join(graph.hints, ", "));
  for (auto [id, node] : llvm::enumerate(graph.nodes)) {
    text += fmt::format("%{}: {}{} = {}", id, dtypeName(node.dtype).str(), str(node.shape),
                        node.info().name.str());
    if (!node.operands.empty()) text += fmt::format(" %{}", fmt::join(node.operands, ", %"));
    text += attributeText(node) + '\n';
  }
  for (const Graph::Output &output : graph.outputs)
    text += fmt::format("output %{} {}\n", output.value, str(output.strides));
  for (const Graph::Store &store : graph.stores)
    text += fmt::format("store %{}, %{}\n", store.target, store.value);
  for (NodeId check : graph.checks) text += fmt::format("check %{}\n", check);
  for (NodeId value : graph.kept) text += fmt::format("keep %{}\n", value);
  return text;
}

namespace {

class Parser : Scanner {
public:
  explicit Parser(llvm::function_ref<void(const Graph &, const Node &)> check) : check_(check) {}

  Graph graph;

  void statement(llvm::StringRef line) {
    rest_ = line.trim();
    if (rest_.empty()) return;
    if (accept("%")) {
      definition();
    } else if (accept("hints")) {
      expect("{");
      list("}", [&] { graph.hints.push_back(integer()); });
    } else if (accept("output")) {
      const NodeId id = value();
      graph.outputs.push_back({id, dims()});
    } else if (accept("store")) {
      const NodeId target = value();
      expect(",");
      graph.stores.push_back({target, value()});
    } else if (accept("check")) {
      graph.checks.push_back(value());
    } else {
      expect("keep");
      graph.kept.push_back(value());
    }
    if (!rest_.empty()) fail("the end of the line");
  }

private:
  NodeId value() {
    expect("%");
    const auto found = names_.find(word());
    if (found == names_.end()) fail("a value that is defined above");
    return found->second;
  }

  void namedAttributes(Node &node) {
    std::vector<NamedAttribute> attributes;
    if (accept("{"))
      list("}", [&] {
        const llvm::StringRef name = word();
        expect("=");
        attributes.push_back({name, rest_.starts_with("[") ? dims() : Shape{sum()}});
      });
    node.setAttributes(attributes);
  }

  void definition() {
    const llvm::StringRef name = word();
    Node node{};
    expect(":");
    node.dtype = known(parseDType(word()), "a dtype");
    node.shape = dims();
    expect("=");
    const OpInfo *op = findOp(word());
    if (!op) fail("an operation");
    node.op = op->op;
    if (node.op == Op::Constant) {
      node.ints = {known(parseLiteral(node.dtype, rest_), "a number")};
      rest_ = "";
    }
    for (bool more = rest_.starts_with("%"); more; more = accept(","))
      node.operands.push_back(value());
    if (node.op == Op::Library) {
      node.library = op;
      namedAttributes(node);
    } else {
      if (accept("{")) list("}", [&] { node.ints.push_back(integer()); });
      if (rest_.starts_with("[")) node.dims = dims();
    }
    check_(graph, node);
    if (!names_.try_emplace(name, graph.add(std::move(node))).second)
      throw std::invalid_argument("%" + name.str() + " is defined twice");
  }

  llvm::function_ref<void(const Graph &, const Node &)> check_;
  llvm::StringMap<NodeId> names_;
};

} // namespace

Graph parse(llvm::StringRef text, llvm::function_ref<void(const Graph &, const Node &)> check) {
  Parser parser(check);
  int number = 0;
  for (llvm::StringRef line : llvm::split(text, '\n')) {
    ++number;
    try {
      parser.statement(line);
    } catch (const std::exception &error) {
      throw std::invalid_argument(fmt::format("line {}: {}", number, error.what()));
    }
  }
  return std::move(parser.graph);
}

} // namespace sot::graph
