// Reads the text that graph/ops/text.cpp describes.

#include "graph/ops/library_op.h"
#include "tests/graph/text/parse.h"
#include "tests/graph/text/scanner.h"

#include <stdexcept>

namespace sot::graph::test {
namespace {

class Parser : Scanner {
public:
  using Scanner::Scanner;

  Graph run() && {
    readAll([&] { statement(); });
    return std::move(graph_);
  }

private:
  void statement() {
    if (rest_.starts_with("%")) {
      definition();
    } else if (accept("hints")) {
      expect("{");
      list("}", [&] { graph_.hints.push_back(integer()); });
    } else if (accept("output")) {
      const NodeId id = value();
      graph_.outputs.push_back({id, dims()});
    } else if (accept("store")) {
      const NodeId target = value();
      expect(",");
      graph_.stores.push_back({target, value()});
    } else if (accept("check")) {
      graph_.checks.push_back(value());
    } else {
      expect("keep");
      graph_.kept.push_back(value());
    }
    advance();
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
    const auto [name, dtype] = declaration();
    Node node{.dtype = dtype, .shape = dims()};
    expect("=");
    const llvm::StringRef opName = word();
    node.library = findLibraryOp(opName);
    node.op = node.library ? Op::Library : known(parseOp(opName), "an operation");
    if (node.op == Op::Constant) node.ints = {literal(dtype)};
    if (rest_.starts_with("%")) node.operands = values();
    if (node.library) {
      namedAttributes(node);
    } else {
      if (accept("{")) list("}", [&] { node.ints.push_back(integer()); });
      if (rest_.starts_with("[")) node.dims = dims();
    }
    verify(graph_, node);
    bind(name, graph_.add(std::move(node)));
  }

  Graph graph_;
};

} // namespace

Graph parse(llvm::StringRef text) try {
  Graph graph = Parser(text).run();
  verify(graph);
  return graph;
} catch (const std::overflow_error &error) {
  throw std::invalid_argument(error.what());
}

} // namespace sot::graph::test
