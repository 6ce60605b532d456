#pragma once

#include "graph/ir/graph.h"

namespace sot::graph {

struct TensorType;

/// These throw std::invalid_argument for what is malformed.
void verify(const Graph &graph);
void verify(const Graph &graph, const Node &node);

std::string print(const Graph &graph);

/// Checks rules about one subject, and throws std::invalid_argument for the first that is broken.
///
/// Sizes may be written differently and still be equal by assumption, so the hints decide. While a
/// graph is being built, `assumptions` records what each answer rests on.
class Checker {
public:
  Checker(const Graph &graph, llvm::StringRef subject, Assumptions *assumptions = nullptr)
      : graph_(graph), subject_(subject), assumptions_(assumptions) {}

  void check(bool ok, llvm::StringRef problem) const;
  /// A value that is defined by now.
  const Node &at(NodeId id) const;
  /// Records nothing.
  int64_t value(const Dim &size) const;
  bool equal(llvm::ArrayRef<Dim> a, llvm::ArrayRef<Dim> b) const;
  void sameShape(llvm::ArrayRef<Dim> a, llvm::ArrayRef<Dim> b) const;

  /// Checks an Op::Library but for its own type, and gives the types of its results.
  llvm::SmallVector<TensorType, 1> infer(const Node &node) const;

protected:
  void arity(const Node &node) const;

  const Graph &graph_;

private:
  llvm::StringRef subject_;
  Assumptions *assumptions_;
};

} // namespace sot::graph
