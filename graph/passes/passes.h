#pragma once

#include "graph/ops/verify.h"

namespace sot::graph {

/// Replaces each CustomGradient by its value. Nothing after this pass knows that operation.
void dropCustomGradients(Graph &graph);

/// Keeps only the nodes that an output, a store, a check or a kept value needs.
void removeDeadNodes(Graph &graph);

/// Replaces each library operation that prefers loops by those. Kernels compute all that remain.
void expandLibraryOps(Graph &graph);

/// Replaces each node by the first equal one, also if the operands of a commutative op are swapped.
void mergeDuplicates(Graph &graph);
/// The same for views alone. Gives the new position of each node.
std::vector<NodeId> mergeViews(Graph &graph);

/// Composes views, and lets a slice of a Concat read the part that it lies in.
void simplifyViews(Graph &graph);

/// Computes arithmetic on constants unless that would raise an exception, and replaces operations
/// with a constant operand by cheaper ones. Signed zeros, infinities and quiet NaNs are preserved;
/// only powers may round differently.
void foldConstants(Graph &graph);

/// Where a mask selects rows only for a reduction, or to put them back changed, computes all rows
/// and chooses among them, if the mask's typical count makes that cheaper. The caller sees to it
/// that each `nonzero` has its count. A run fails if rows are put back through an unequal mask.
void predicateSelections(Graph &graph);

/// Moves elementwise work on a Concat into its parts, so that the Concat is not stored twice.
void sinkConcats(Graph &graph);

/// Reduces long axes in two stages, so that threads can share them and memory is read in order.
/// The split depends on the sizes alone, never on the number of threads.
void splitReductions(Graph &graph);
/// Fewer blocks leave multiprocessors idle. That costs more than another launch if each block has
/// more elements than the second number.
inline constexpr double kEnoughCudaBlocks = 128, kLongCudaRow = 32768;

/// Makes a run fail where it meets a value for which the order of a sum or the last bits of a
/// function could decide more than the last bits of a result:
///
/// - a sum or product that is not finite, or could overflow in another order;
/// - deviations from a mean that are hardly greater than its rounding error, as in a constant row;
/// - a sum, mean or norm that nearly equals what it is compared with;
/// - a rounded value at the edge of a function's domain, or at a pole.
///
/// Results do not change. It is for callers that can compute them otherwise, so it is not in the
/// pipeline, and the graph cannot be differentiated afterwards.
void guardRounding(Graph &graph);

/// Computes f64 arithmetic in f32, which changes results, so it is not in the pipeline. Inputs,
/// outputs and stores keep their dtypes, and values that are only moved keep all their digits.
void narrowFloats(Graph &graph);

struct Pass {
  llvm::StringLiteral name;
  void (*run)(Graph &);
};

/// The passes that come before fusion, in order.
llvm::ArrayRef<Pass> pipeline();
void optimize(Graph &graph);

/// Rebuilds a graph in order. `rule` gets each node with its operands already translated, and its
/// old position, and returns the value that stands for it in the graph being built. Gives
/// those values.
std::vector<NodeId> rewrite(Graph &graph,
                            llvm::function_ref<NodeId(Graph &result, Node node, NodeId old)> rule);

} // namespace sot::graph
