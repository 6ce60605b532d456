// Turns consecutive steps into one graph, by calling the lowerings of the Python tables.
#pragma once

#include "opcode/native/autograd.h"
#include "opcode/native/graph_session.h"
#include "opcode/native/planning.h"
#include "opcode/native/region.h"

namespace sot {

/// Bounds the time that one compilation takes.
constexpr int64_t mostCallsInRegion = 512;

class RegionBuilder final : CallContext {
public:
  /// With `autograd` the region is differentiable: its calls may record gradients. Without
  /// `planning`, the steps are those of a region that has been planned already.
  RegionBuilder(const Segment &segment, size_t begin, const Autograd *autograd,
                const Planning *planning = nullptr);

  /// Adds the next step. False, with nothing changed, if it cannot be part of this region.
  bool absorb();
  /// Why the lowering of the step at `end` has declined, if it has.
  const std::string &refusal() const { return reason; }
  /// Whether that is because it would copy a large tensor, to merge it with the region's writes.
  bool stoppedAtCopy() const { return wouldCopy; }
  size_t end() const { return region.end; }
  /// How many nodes of the graph the steps so far have made.
  size_t nodeCount() const { return builder.mark().nodes; }
  /// Ends the region. Gives its graph, or nothing if no machine code is called for.
  std::optional<graph::Graph> close();
  /// As `close`, but a copy of each view that outlives the region is an output too.
  graph::Graph closeWithViews();
  /// Of a closed region: the steps that make NumPy's zeros, whose pages the code would touch though
  /// the program does not.
  llvm::SmallVector<size_t> untouchedZeros() const;
  /// The closed region, still without code.
  const Region &draft() const { return region; }
  Region compile(graph::Graph graph);

private:
  /// One tensor of the graph; or for complex numbers, their real and their imaginary parts.
  using Parts = llvm::SmallVector<graph::Tensor, 2>;
  /// A tensor or run-time number that the graph knows.
  struct Known {
    Operand operand;
    Parts parts;
    const Step *maker = nullptr; ///< Null for an input.
    const ValueCheck *result = nullptr;
  };

  // call_context.cpp
  bool needsExactBits() const override;
  void roundsAsFramework(bool keepsNan) override;
  bool isRowMajor(graph::Tensor tensor) const override;
  bool shareBase(graph::Tensor first, graph::Tensor second) const override;
  graph::Dim countSelected(graph::Tensor mask, size_t axis) override;
  std::optional<graph::Dim> knownCount(graph::Tensor mask) const override;
  graph::Tensor draw(PyObject *source, const graph::Shape &shape,
                     std::optional<graph::Tensor> like) override;
  void charge(double nanoseconds) override { region.charges += nanoseconds; }
  const Known *findArgument(graph::Tensor tensor) const;

  bool canDifferentiateWrite(const Step &step) const;
  Object loweringOf(const Step &step) const;
  bool tryLowering(const Step &step);
  void lowerCall(const Step &step);
  Parts addInput(const Operand &operand);
  Object present(const Operand &operand);
  const Known *find(const Operand &operand) const;
  void bindResult(const Step &step, const ValueCheck &expected, PyObject *lowered);
  void bindTensor(const Step &step, const ValueCheck &expected, Parts parts);
  bool aliases(const Known &entry, graph::Tensor tensor) const;
  bool aliasesArgument(const Step &step, graph::Tensor tensor) const;
  void addOutput(uint32_t target, const Parts &parts, const Layout &layout);
  void addOutputs();

  const Segment &segment;
  const Autograd *autograd;
  std::shared_ptr<GraphSession> session;
  graph::Builder &builder = session->builder;
  const Planning *planning;
  std::string reason;
  Region region;
  std::vector<Known> known;
  int64_t computations = 0;
  /// A view without a gradient is a copy in the graph, so it would miss a later write.
  bool hasDetachedView = false;
  bool wouldCopy = false;
  bool isVouchedFor = false; ///< The step being lowered has said `roundsAsFramework`.
  std::vector<uint32_t> stepsKeepingNan;
};

} // namespace sot
