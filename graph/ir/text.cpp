// The text form of a graph has one statement a line:
//
//   hints {5}
//   %0: f32[s0] = input {0} [1]        (operands, {ints}, [dims])
//   %1: f32[] = constant 2.5
//   output %0 [1]
//   store %0, %3
//   check %4
//   keep %5

#include "graph/ir/graph.h"
#include "graph/ir/literal.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/SaveAndRestore.h>

#include <stdexcept>

namespace sot::graph {

std::string print(const Graph &graph) {
  std::string text;
  if (!graph.hints.empty()) text += fmt::format("hints {{{}}}\n", fmt::join(graph.hints, ", "));
  for (auto [id, node] : llvm::enumerate(graph.nodes)) {
    text += fmt::format("%{}: {}{} = {}", id, dtypeName(node.dtype).str(), str(node.shape),
                        info(node.op).name.str());
    if (!node.operands.empty()) text += fmt::format(" %{}", fmt::join(node.operands, ", %"));
    if (node.op == Op::Constant)
      text += " " + literalText(node.dtype, node.ints[0]);
    else if (!node.ints.empty())
      text += fmt::format(" {{{}}}", fmt::join(node.ints, ", "));
    if (!node.dims.empty()) text += " " + str(node.dims);
    text += '\n';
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

class Parser {
public:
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
  [[noreturn]] void fail(llvm::StringRef expected) const {
    throw std::invalid_argument(fmt::format("expected {} at '{}'", expected.str(), rest_.str()));
  }

  template <typename T> T known(std::optional<T> result, llvm::StringRef expected) const {
    if (!result) fail(expected);
    return *result;
  }

  bool accept(llvm::StringRef token) {
    if (!rest_.consume_front(token)) return false;
    rest_ = rest_.ltrim();
    return true;
  }

  void expect(llvm::StringRef token) {
    if (!accept(token)) fail("'" + token.str() + "'");
  }

  llvm::StringRef word() {
    const llvm::StringRef text =
        rest_.take_while([](char c) { return llvm::isAlnum(c) || c == '_'; });
    if (text.empty()) fail("a name");
    accept(text);
    return text;
  }

  int64_t integer() {
    int64_t number = 0;
    if (rest_.consumeInteger(10, number)) fail("an integer");
    rest_ = rest_.ltrim();
    return number;
  }

  void list(llvm::StringRef close, llvm::function_ref<void()> item) {
    if (accept(close)) return;
    do item();
    while (accept(","));
    expect(close);
  }

  NodeId value() {
    expect("%");
    const auto found = names_.find(word());
    if (found == names_.end()) fail("a value that is defined above");
    return found->second;
  }

  Dim symbol() {
    unsigned number = 0;
    if (rest_.consumeInteger(10, number)) fail("the number of a symbol");
    rest_ = rest_.ltrim();
    return Dim::symbol(number);
  }

  Dim factor() {
    // More than a Dim can hold, and less than the stack can.
    constexpr int kMaxDepth = 512;
    const llvm::SaveAndRestore deeper(depth_, depth_ + 1);
    if (depth_ > kMaxDepth) throw std::invalid_argument("a size expression is nested too deeply");
    using Function = Dim (*)(const Dim &, const Dim &);
    constexpr std::pair<const char *, Function> kFunctions[] = {
        {"div(", floorDiv}, {"mod(", floorMod}, {"min(", minimum}, {"max(", maximum}};
    for (auto [name, function] : kFunctions) {
      if (!accept(name)) continue;
      const Dim left = sum();
      expect(",");
      const Dim right = sum();
      expect(")");
      return function(left, right);
    }
    if (accept("-")) return -factor();
    return accept("s") ? symbol() : Dim(integer());
  }

  Dim product() {
    const bool isNegative = accept("-");
    Dim result = isNegative ? -1 : 1;
    do {
      // The least int64 is the negative of no other.
      const bool isLeast = isNegative && accept("9223372036854775808");
      result = isLeast ? -result * INT64_MIN : result * factor();
    } while (accept("*"));
    return result;
  }

  Dim sum() {
    Dim result = product();
    while (accept("+") || rest_.starts_with("-")) result += product();
    return result;
  }

  Shape dims() {
    Shape result;
    expect("[");
    list("]", [&] { result.push_back(sum()); });
    return result;
  }

  void definition() {
    const llvm::StringRef name = word();
    Node node{};
    expect(":");
    node.dtype = known(parseDType(word()), "a dtype");
    node.shape = dims();
    expect("=");
    node.op = known(parseOp(word()), "an operation");
    if (node.op == Op::Constant) {
      node.ints = {known(parseLiteral(node.dtype, rest_), "a number")};
      rest_ = "";
    }
    for (bool more = rest_.starts_with("%"); more; more = accept(","))
      node.operands.push_back(value());
    if (accept("{")) list("}", [&] { node.ints.push_back(integer()); });
    if (rest_.starts_with("[")) node.dims = dims();
    verify(graph, node);
    if (!names_.try_emplace(name, graph.add(std::move(node))).second)
      throw std::invalid_argument("%" + name.str() + " is defined twice");
  }

  llvm::StringRef rest_;
  int depth_ = 0;
  llvm::StringMap<NodeId> names_;
};

} // namespace

Graph parse(llvm::StringRef text) {
  Parser parser;
  int number = 0;
  for (llvm::StringRef line : llvm::split(text, '\n')) {
    ++number;
    try {
      parser.statement(line);
    } catch (const std::exception &error) {
      throw std::invalid_argument(fmt::format("line {}: {}", number, error.what()));
    }
  }
  try {
    verify(parser.graph);
  } catch (const std::overflow_error &error) {
    throw std::invalid_argument(error.what());
  }
  return std::move(parser.graph);
}

} // namespace sot::graph
