// Both sides do the same arithmetic, so a price leaves that out, except where only ours has
// vectors. It counts calls, and passes over memory. `tools/dev bench sweep` holds the resulting
// choices against measurements.

#include "opcode/native/cost_model.h"

#include "opcode/cpython/operators.h"
#include "opcode/native/data_flow.h"

namespace sot {

namespace {

/// In nanoseconds.
constexpr double perByte = 0.04, perRow = 5, perInstruction = 10;
/// How much longer a framework takes to read across the order in which it writes.
constexpr double transposing = 3;

double estimate(const graph::Dim &size, const Segment &segment) {
  return graph::estimate(size, segment.hints);
}

double elementsOf(const Layout &layout, const Segment &segment) {
  double elements = 1;
  for (auto [size, stride] : llvm::zip(layout.sizes, layout.strides))
    if (stride.value != 0) elements *= estimate(size.value, segment);
  return elements;
}

std::optional<size_t> innermostAxis(const Layout &layout) {
  for (auto [axis, size, stride] : llvm::enumerate(layout.sizes, layout.strides))
    if (stride.value == 1 && size.value != 1) return axis;
  return std::nullopt;
}

bool isNumber(const Operand &operand) {
  return operand.kind == Operand::Size ||
         (operand.kind == Operand::Constant &&
          (PyFloat_Check(operand.object) || PyComplex_Check(operand.object) ||
           PyLong_CheckExact(operand.object)));
}

const Layout *registerLayout(const Operand &operand, const Segment &segment) {
  return operand.kind == Operand::Register ? segment.layouts[operand.index] : nullptr;
}

/// What calling the framework costs, however small the tensors are.
double overheadOf(const Step &step, const Segment &segment) {
  constexpr double onTensor = 2000, onScalars = 50, forView = 130, inC = 200, forUfunc = 450,
                   forNumber = 250, inPython = 800, forReduction = 1100;
  if (step.kind != Step::Tensor) return 0;
  const Layout *read =
      step.arguments.empty() ? nullptr : registerLayout(step.arguments[0], segment);
  // A Python number is first made into a tensor.
  const bool wraps = computes(step) && llvm::any_of(step.arguments, isNumber) &&
                     llvm::any_of(step.arguments, [&](const Operand &argument) {
                       return registerLayout(argument, segment) != nullptr;
                     });
  if (step.framework->exchangeTable) return wraps ? 2 * onTensor : onTensor;
  if (isOnScalars(step, segment)) return onScalars;
  if (!computes(step)) return forView;
  const std::optional<Operator> op = operatorOf(step.callable);
  if (op == Operator::SetItem) return inC;
  if (op == Operator::MatMul ||
      (read && step.result.layout && step.result.layout->sizes.size() < read->sizes.size()))
    return forReduction;
  if (op || llvm::StringRef(Py_TYPE(step.callable)->tp_name) == "numpy.ufunc")
    return forUfunc + (wraps ? forNumber : 0);
  return PyCFunction_Check(step.callable) || Py_IS_TYPE(step.callable, &PyMethodDescr_Type)
             ? inC
             : inPython;
}

/// What a framework spends on reading `read` for a result like `written`.
double priceOfReading(const Layout &read, const Layout &written, const Segment &segment) {
  const double elements = elementsOf(read, segment);
  const double price = elements * read.signature.bits / 8 * perByte;
  const std::optional<size_t> axis = innermostAxis(read);
  if (!axis || written.sizes.empty()) return price;
  if (read.shape() == written.shape())
    return axis == innermostAxis(written) ? price : transposing * price;
  // It reduces or broadcasts, with a call of its inner loop for each row.
  const double rows = std::max(elements, elementsOf(written, segment)) /
                      std::max(estimate(read.sizes[*axis].value, segment), 1.0);
  return price + rows * perRow;
}

double bytesMovedBy(const Region &region, const Segment &segment) {
  double bytes = 0;
  for (const std::optional<int64_t> &moved : region.code->traffic(segment.hints))
    bytes += static_cast<double>(moved.value_or(0));
  return bytes;
}

double priceInFramework(const Region &region, const Segment &segment) {
  // The region reads all that a step needs of an input, which of a large table may be little.
  const double mostForInput = transposing * bytesMovedBy(region, segment) * perByte;
  constexpr double perScalarWork = 0.15;
  double price = region.charges + region.scalarWork * perScalarWork;
  for (const Step &step : stepsOf(region, segment)) {
    price += overheadOf(step, segment);
    if (!computes(step) || isOnScalars(step, segment)) continue;
    // An assignment touches as much of its target as it has values.
    if (const Layout *values = operatorOf(step.callable) == Operator::SetItem
                                   ? registerLayout(step.arguments.back(), segment)
                                   : nullptr;
        values && !values->sizes.empty()) {
      // The one that ends `a[i:j] += b` finds them in place.
      const bool areThere = &step != segment.steps.data() &&
                            llvm::is_contained((&step - 1)->written, step.arguments.back().index);
      const Layout &target = *registerLayout(step.arguments.front(), segment);
      const Layout &like = target.shape() == values->shape() ? target : *values;
      if (!areThere) price += 3 * priceOfReading(*values, like, segment);
      continue;
    }
    const Layout *written = step.written.empty() ? nullptr : segment.layouts[step.written.front()];
    forEachNewTensor(step, [&](const ValueCheck &leaf) {
      written = leaf.layout;
      price += priceOfReading(*written, *written, segment);
    });
    forEachRegister(step, [&](uint32_t index) {
      const Layout *read = segment.layouts[index];
      if (!read || !written) return;
      const double reading = priceOfReading(*read, *written, segment);
      const bool isInput = llvm::any_of(
          region.inputs, [&](const Region::Input &input) { return input.operand.index == index; });
      const double touched =
          isInput && priceOfReading(*read, *read, segment) > mostForInput ? 0 : reading;
      price += llvm::is_contained(step.written, index) ? 2 * touched : touched;
    });
  }
  return price;
}

double priceNatively(const Region &region, const Segment &segment) {
  // The last two go through a framework's Python interface.
  constexpr double perRegion = 150, perInput = 150, perOutput = 800;
  // With symbols, each launch works out its kernels' sizes anew.
  const double perKernel = region.fixedWork ? 50 : 250;
  const double price = perRegion + bytesMovedBy(region, segment) * perByte +
                       perKernel * static_cast<double>(region.code->kernelIds().size());
  if (!region.framework->exchangeTable) return price;
  return price + perInput * static_cast<double>(region.inputs.size()) +
         perOutput * static_cast<double>(region.outputs.size());
}

} // namespace

bool isBetterLeftToFramework(const Region &region, const Segment &segment) {
  // What a small region costs is the business of the function's account.
  constexpr int64_t smallWork = 1 << 16;
  constexpr double leastGain = 1.1, workPerByte = 12;
  const int64_t work = region.code->work(segment.hints);
  if (work < smallWork) return false;
  // Our loops and library kernels are measured to keep up where arithmetic is the limit, and the
  // lowerings decline the matmuls in which they do not. Only NumPy's matrix-vector loop is ahead.
  const double bytes = bytesMovedBy(region, segment);
  const auto multiplications = static_cast<double>(region.code->multiplications(segment.hints));
  if (static_cast<double>(work) >= workPerByte * bytes ||
      multiplications > (region.framework->exchangeTable ? 0 : bytes / sizeof(float)))
    return false;
  return priceInFramework(region, segment) < leastGain * priceNatively(region, segment);
}

int64_t savingsOf(const Plan &plan, const Segment &segment) {
  constexpr double perStep = 200, perQuery = 120, most = 1e15;
  auto asks = [](const Guard &guard) { return guard.read == Guard::Call; };
  double savings = -perStep * static_cast<double>(segment.steps.size()) -
                   perQuery * static_cast<double>(llvm::count_if(segment.guards, asks));
  for (const Region &region : plan.regions)
    savings += priceInFramework(region, segment) - priceNatively(region, segment) +
               perStep * static_cast<double>(region.end - region.begin);
  return static_cast<int64_t>(std::clamp(savings, -most, most) / perInstruction);
}

} // namespace sot
