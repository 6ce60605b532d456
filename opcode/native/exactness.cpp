#include "opcode/native/exactness.h"

#include "opcode/cpython/instruction.h"
#include "opcode/native/data_flow.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/IntEqClasses.h>

#include <cmath>

namespace sot {

namespace {

/// Mirrors `Use` in `sot/_frameworks/lowering/discontinuities.py`.
enum Use : uint8_t { Jumps = 1, Orders = 2, SkipsFirst = 4, SkipsOthers = 8, Classifies = 16 };

/// An infinity is never the result of rounding, and `x != x` only looks for NaN.
bool comparesSpecialValues(const Step &step) {
  auto isInfinite = [](const Operand &operand) {
    return operand.kind == Operand::Constant && PyFloat_Check(operand.object) &&
           std::isinf(PyFloat_AS_DOUBLE(operand.object));
  };
  return step.arguments.size() == 2 && !step.writes &&
         (step.arguments[0] == step.arguments[1] || llvm::any_of(step.arguments, isInfinite));
}

/// Whether an instruction tests a truth, or gives a number to a discontinuous operator.
bool instructionJumps(llvm::ArrayRef<Instruction> rest) {
  constexpr size_t operandAndOperator = 2;
  if (llvm::is_contained({Op::JumpIf, Op::JumpIfOrPop, Op::Not, Op::Truth}, rest[0].op))
    return true;
  return llvm::any_of(rest.drop_front().take_front(operandAndOperator), [](const auto &next) {
    using enum Operator;
    return next.op == Op::Binary && llvm::is_contained({Equal, NotEqual, FloorDivide, Modulo},
                                                       static_cast<Operator>(next.arg));
  });
}

class ExactnessAnalysis {
public:
  explicit ExactnessAnalysis(const Segment &segment)
      : segment(segment), memories(segment.layouts.size()), needed(segment.layouts.size()) {
    for (const Step &step : segment.steps)
      forEachNewTensor(step, [&](const ValueCheck &leaf) {
        if (leaf.isView)
          forEachRead(step, [&](uint32_t index) { memories.join(index, leaf.target); });
      });
    memories.compress();
  }

  llvm::BitVector run() {
    if (!segment.exits.empty() && segment.exits.back().kind == Exit::Break)
      visitBreak(segment.exits.back());
    llvm::BitVector exact(segment.steps.size());
    for (size_t position = exact.size(); position-- > 0;) {
      const Step &step = segment.steps[position];
      if (step.kind != Step::Tensor) continue;
      bool givesFloats = false, givesOthers = false, isNeeded = false;
      auto visitResult = [&](uint32_t index, const Layout *layout) {
        (holdsFloats(layout) ? givesFloats : givesOthers) = true;
        isNeeded |= holdsFloats(layout) && needed[memories[index]];
      };
      forEachNewTensor(step, [&](const auto &leaf) { visitResult(leaf.target, leaf.layout); });
      for (const uint32_t index : step.written) visitResult(index, segment.layouts[index]);

      const unsigned use = useOf(step);
      const bool isTolerant = (use & Classifies) || ((use & Orders) && !readsComplex(step));
      const bool dropsFraction =
          givesOthers && !givesFloats && !isTolerant && !step.draws && !comparesSpecialValues(step);
      exact[position] = isNeeded;
      if (isNeeded || dropsFraction || (use & Jumps))
        forEachRead(step, [&](uint32_t index) { need(index); });
    }
    return exact;
  }

private:
  /// Complex numbers count too.
  static bool holdsFloats(const Layout *layout) {
    if (!layout) return false;
    const std::optional<graph::DType> dtype = layout->signature.nativeType();
    return !dtype || isFloat(*dtype) || isHalf(*dtype);
  }

  bool readsComplex(const Step &step) const {
    return anyRegister(step, [&](uint32_t index) {
      return segment.layouts[index] && segment.layouts[index]->signature.partType();
    });
  }

  void need(uint32_t index) {
    if (holdsFloats(segment.layouts[index])) needed.set(memories[index]);
  }

  unsigned useOf(const Step &step) {
    if (step.kind != Step::Tensor) return 0;
    const auto [entry, isNew] = uses.try_emplace({step.callable, step.names});
    if (isNew)
      entry->second =
          PyLong_AsLong(callObject(SOT_IMPORT("sot._frameworks.lowering.discontinuities", "use_of"),
                                   {{step.callable, step.names ? step.names : Py_None}}));
    return entry->second;
  }

  /// Visits the registers whose values the step reads, rather than just their dtypes or sizes.
  void forEachRead(const Step &step, llvm::function_ref<void(uint32_t)> visit) {
    const unsigned use = useOf(step);
    for (auto [position, argument] : llvm::enumerate(step.arguments))
      if (!(use & (position == 0 ? SkipsFirst : SkipsOthers)))
        argument.walk([&](const Operand &part) {
          if (part.kind == Operand::Register) visit(part.index);
        });
  }

  /// The constant that the guards require an operand to equal, or the code of a function; or null.
  PyObject *knownValue(const Operand &operand) const {
    if (operand.kind != Operand::Register)
      return operand.kind == Operand::Constant ? operand.object : nullptr;
    for (const Guard &guard : segment.guards) {
      const ValueCheck &expected = guard.expected;
      if (expected.target != static_cast<int>(operand.index) &&
          !(guard.read == Guard::Holder && guard.holder == operand))
        continue;
      if (expected.kind == ValueCheck::Function) return expected.operand.items->front().object;
      const bool isFixed = llvm::is_contained(
          {ValueCheck::Identical, ValueCheck::Equal, ValueCheck::Method}, expected.kind);
      if (isFixed && expected.operand.kind == Operand::Constant) return expected.operand.object;
    }
    return nullptr;
  }

  /// Null if the segment made the frame's function.
  PyCodeObject *innermostCode(const Exit &exit) const {
    if (exit.frames.size() == 1) return segment.code;
    PyObject *known = knownValue(exit.frames.back().function);
    if (known && PyFunction_Check(known)) known = PyFunction_GET_CODE(known);
    return known && PyCode_Check(known) ? reinterpret_cast<PyCodeObject *>(known) : nullptr;
  }

  /// The value stack also holds the calls that wait for the break, as `int` in `int(x.item())`.
  void visitBreak(const Exit &exit) {
    if (exit.frames.empty()) return;
    const FrameState &frame = exit.frames.back();
    llvm::ArrayRef<Operand> stack = frame.slots;
    bool jumps = false;
    if (PyCodeObject *code = innermostCode(exit)) {
      const DecodedCode &decoded = decode(code);
      stack = stack.drop_front(decoded.localCount);
      jumps = instructionJumps(llvm::ArrayRef(decoded.instructions).drop_front(frame.index));
    }
    OwnedList constants;
    for (const Operand &slot : stack)
      if (PyObject *known = knownValue(slot)) constants.add(share(known));
    jumps |= callObject(SOT_IMPORT("sot._frameworks.lowering.discontinuities", "calls_jump"),
                        {{makeTuple(constants).get()}}) == Py_True;
    if (!jumps) return;
    for (const Operand &slot : stack) needWithin(slot, exit);
  }

  /// A bound method, such as `x.item`, is an object that the exit makes.
  void needWithin(const Operand &operand, const Exit &exit) {
    auto visit = [&](const Operand &part) {
      if (part.kind == Operand::Register) need(part.index);
    };
    operand.walk(visit);
    if (operand.kind == Operand::Made)
      for (const Operand &part : exit.actions[operand.index].operands) part.walk(visit);
  }

  const Segment &segment;
  /// Views share a class, since a write to one reaches the others.
  llvm::IntEqClasses memories;
  /// By class, whether a later step needs the framework's bits there.
  llvm::BitVector needed;
  llvm::DenseMap<std::pair<PyObject *, PyObject *>, unsigned> uses;
};

} // namespace

llvm::BitVector findExactSteps(const Segment &segment) { return ExactnessAnalysis(segment).run(); }

bool keepsSigns(const graph::Graph &graph, llvm::ArrayRef<uint32_t> vouched) {
  using enum graph::Op;
  // Of two zeros, either may be the extreme. A comparison does not tell them apart.
  std::vector<bool> mayBeTie(graph.nodes.size());
  for (auto [id, node] : llvm::enumerate(graph.nodes)) {
    const bool isReal = isFloat(node.dtype) || isHalf(node.dtype);
    const bool isTaken = llvm::is_contained(vouched, node.origin.number);
    // A NaN depends on the order of the operands, which compilers choose.
    if (isReal && !isTaken && (node.op == Library || node.is(graph::OpInfo::Raises))) return false;
    const bool usesTie =
        llvm::any_of(node.operands, [&](graph::NodeId of) { return mayBeTie[of]; });
    const bool isExtreme =
        llvm::is_contained({Minimum, Maximum, FMin, FMax, ReduceMin, ReduceMax}, node.op);
    mayBeTie[id] = (isReal && isExtreme && !isTaken) ||
                   (usesTie && (node.op == SignBit || !node.is(graph::OpInfo::Tests)));
  }
  auto isTie = [&](const auto &root) { return mayBeTie[root.value]; };
  return llvm::none_of(graph.outputs, isTie) && llvm::none_of(graph.stores, isTie);
}

} // namespace sot
