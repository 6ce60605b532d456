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

#include "graph/ir/literal.h"
#include "graph/ops/verify.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/STLExtras.h>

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

} // namespace sot::graph
