// Both sides do the same arithmetic, so a price leaves that out, except where one is known to be
// faster. It counts calls, and passes over memory. `tools/dev bench sweep` and
// `tools/dev fuzz --timing` hold the resulting choices against measurements.

#include "opcode/native/cost_model.h"

#include "graph/ir/emit.h"
#include "graph/ops/library_op.h"
#include "graph/runtime/blocks.h"
#include "opcode/cpython/operators.h"
#include "opcode/native/autograd.h"
#include "opcode/native/cuda.h"
#include "opcode/native/cuda_costs.h"
#include "opcode/native/data_flow.h"

#include <llvm/ADT/DenseSet.h>

namespace sot {

namespace {

/// What things cost however small the tensors are.
struct Prices {
  /// The framework's calls. A Python number is first made into a tensor.
  double call, view, write, reduction, number;
  /// Replay: making a call, and checking a tensor that it gives or that a guard reads.
  double step, check;
  /// A region. A large output takes a kept block.
  double input, writtenInput, output, largeOutput;
  /// In both passes: the framework's calls that record a gradient, and a region's node and each
  /// gradient that it gives.
  double recordedCall = 0, recordedView = 0, node = 0, edge = 0;
};

const Prices &pricesOf(const Framework &framework) {
  static constexpr Prices numpy{350, 110, 200, 1100, 350, 150, 20, 0, 0, 0, 400},
      torch{1100, 1000, 700, 2000, 1700, 200, 250, 70, 800, 800, 5000, 4000, 3000, 9500, 700},
      paddle{1600, 1700, 1500, 1900, 0, 200, 180, 100, 900, 1600, 8000, 5100, 3000, 36'000, 10'000};
  return !framework.exchangeTable ? numpy : framework.name == "torch" ? torch : paddle;
}

constexpr double perRow = 5, perInstruction = 10;
/// How much longer a framework takes to read across the order in which it writes.
constexpr double transposing = 3;

/// A pass takes less time while a cache holds all that a region moves.
double pricePerByte(double bytes) {
  constexpr double smallCache = 1 << 20, largeCache = 16 << 20;
  return bytes <= smallCache ? 0.015 : bytes <= largeCache ? 0.02 : 0.04;
}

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

bool isNumber(const Operand &operand, const Segment &segment) {
  return operand.kind == Operand::Size ||
         (operand.kind == Operand::Register && !segment.layouts[operand.index]) ||
         (operand.kind == Operand::Constant &&
          (PyFloat_Check(operand.object) || PyComplex_Check(operand.object) ||
           PyLong_CheckExact(operand.object)));
}

/// Empty unless it is a function or method in C.
llvm::StringRef builtinName(PyObject *callable) {
  const PyMethodDef *method = PyCFunction_Check(callable)
                                  ? reinterpret_cast<PyCFunctionObject *>(callable)->m_ml
                              : Py_IS_TYPE(callable, &PyMethodDescr_Type)
                                  ? reinterpret_cast<PyMethodDescrObject *>(callable)->d_method
                                  : nullptr;
  return method ? method->ml_name : "";
}

/// Whether it is an operator, a ufunc, or a function or method for an operator, such as `mul_`.
bool isArithmetic(PyObject *callable) {
  return operatorOf(callable) || llvm::StringRef(Py_TYPE(callable)->tp_name) == "numpy.ufunc" ||
         llvm::is_contained({"add", "sub", "mul", "div"}, builtinName(callable).trim('_'));
}

/// A call that writes may not read, as a copy, a fill or one with `out` does not.
bool readsWhatItWrites(PyObject *callable) {
  const llvm::StringRef name = builtinName(callable);
  return operatorOf(callable) || (name.ends_with("_") && !name.ends_with("copy_") &&
                                  !name.ends_with("zero_") && name != "fill_");
}

double resultsOf(const Step &step) {
  double count = 0;
  step.result.forEachLeaf([&](const ValueCheck &leaf) { count += leaf.layout ? 1 : 0; });
  return count;
}

/// What calling the framework costs, however small the tensors are.
double overheadOf(const Step &step, const Segment &segment) {
  constexpr double onScalars = 50, inC = 200, inPython = 800;
  if (step.kind != Step::Tensor) return 0;
  const Prices &prices = pricesOf(*step.framework);
  const bool isNumPy = !step.framework->exchangeTable;
  if (isNumPy && isOnScalars(step, segment)) return onScalars;
  // One with no result gives back its argument, as a cast to the same dtype does.
  if (!computes(step)) return resultsOf(step) > 0 ? prices.view * resultsOf(step) : inC;
  const std::optional<Operator> op = operatorOf(step.callable);
  if (op == Operator::SetItem) return prices.write + (isNumPy ? 0 : prices.view);
  const Layout *read = step.arguments.empty() ? nullptr : layoutIn(step.arguments[0], segment);
  if (op == Operator::MatMul ||
      (read && step.result.layout && step.result.layout->sizes.size() < read->sizes.size()))
    return prices.reduction;
  // A call on lists of tensors, as in an optimiser, makes one call for each item.
  const double items =
      isNumPy || read ? 1
                      : std::max({resultsOf(step), static_cast<double>(step.written.size()), 1.0});
  if (items > 1 || isArithmetic(step.callable)) {
    const bool wraps = llvm::any_of(llvm::ArrayRef(step.arguments).take_front(2),
                                    [&](const Operand &each) { return isNumber(each, segment); });
    return items * (prices.call + (wraps ? prices.number : 0));
  }
  // A write from no other tensor has nothing to broadcast.
  auto isTensor = [&](const Operand &each) { return layoutIn(each, segment) != nullptr; };
  if (!isNumPy)
    return step.writes && llvm::count_if(step.arguments, isTensor) < 2 ? prices.write : prices.call;
  return PyCFunction_Check(step.callable) || Py_IS_TYPE(step.callable, &PyMethodDescr_Type)
             ? inC
             : inPython;
}

/// The same in both passes, among calls that record gradients.
double recordedOverheadOf(const Step &step, const Segment &segment) {
  if (step.kind != Step::Tensor || !givesGradient(step)) return overheadOf(step, segment);
  const Prices &prices = pricesOf(*step.framework);
  return computesWithGradient(step) ? prices.recordedCall : prices.recordedView;
}

/// What replay adds to a step.
double priceOfReplaying(const Step &step) {
  constexpr double onHost = 200;
  if (step.kind != Step::Tensor) return onHost;
  const Prices &prices = pricesOf(*step.framework);
  return prices.step + prices.check * std::max(resultsOf(step), 1.0);
}

double bytesOf(const Layout &layout, const Segment &segment) {
  return elementsOf(layout, segment) * layout.signature.bits / 8;
}

/// Those of the last axes that both have. A framework takes them in one loop.
double sharedElements(const Layout &a, const Layout &b, const Segment &segment) {
  double elements = 1;
  for (auto [first, second] : llvm::zip(llvm::reverse(a.sizes), llvm::reverse(b.sizes))) {
    if (first.value != second.value) break;
    elements *= estimate(first.value, segment);
  }
  return elements;
}

/// What a framework spends on reading `read` for a result like `written`.
double priceOfReading(const Layout &read, const Layout &written, const Segment &segment,
                      double perByte) {
  const double price = bytesOf(read, segment) * perByte;
  const std::optional<size_t> axis = innermostAxis(read);
  if (!axis || written.sizes.empty()) return price;
  if (read.shape() == written.shape()) {
    // It moves a complex number as one. Our tiles make up for that only with longer rows.
    constexpr double fewPairs = 16;
    const bool keepsUp =
        read.signature.partType() && estimate(read.sizes[*axis].value, segment) < fewPairs;
    return axis == innermostAxis(written) || keepsUp ? price : transposing * price;
  }
  // It reduces or broadcasts, with a call of its inner loop for each row of the larger.
  const Layout &larger = elementsOf(read, segment) < elementsOf(written, segment) ? written : read;
  const double columns =
      std::max({estimate(larger.sizes[innermostAxis(larger).value_or(0)].value, segment),
                *axis + 1 == read.sizes.size() ? sharedElements(read, written, segment) : 1, 1.0});
  return price + elementsOf(larger, segment) / columns * perRow;
}

double bytesMovedBy(const graph::Executable &code, const Segment &segment) {
  double bytes = 0;
  bool savesForUndoing = false;
  for (const std::optional<int64_t> &moved : code.traffic(segment.hints)) {
    bytes += static_cast<double>(moved.value_or(0));
    savesForUndoing |= !moved;
  }
  return bytes + (savesForUndoing ? static_cast<double>(code.arenaBytes(segment.hints)) : 0);
}

/// Whether NumPy's BLAS multiplies a matrix by a vector, and is ahead because it takes several
/// short rows at once. The shortest rows we write out.
bool multipliesShortRows(const Step &step, const Segment &segment) {
  constexpr double mostWrittenOut = 4, leastLong = 32;
  if (step.framework->exchangeTable || step.arguments.size() < 2) return false;
  const Layout *matrix = layoutIn(step.arguments[0], segment),
               *vector = layoutIn(step.arguments[1], segment);
  if (!matrix || !vector || matrix->sizes.size() != 2 || innermostAxis(*matrix) != 1) return false;
  const double columns = estimate(matrix->sizes[1].value, segment);
  return columns > mostWrittenOut && columns < leastLong &&
         elementsOf(*vector, segment) == columns &&
         (operatorOf(step.callable) == Operator::MatMul ||
          llvm::is_contained({SOT_IMPORT("numpy", "matmul"), SOT_IMPORT("numpy", "dot"),
                              SOT_IMPORT("numpy", "ndarray.dot"), SOT_IMPORT("numpy", "inner")},
                             step.callable));
}

/// The framework's passes over memory for one step of a region that moves this many bytes.
double priceOfPasses(const Step &step, const Region &region, const Segment &segment, double bytes) {
  if (!computes(step) || (!isOfOtherTensors(step) && isOnScalars(step, segment))) return 0;
  const bool hasShortRows = multipliesShortRows(step, segment);
  const bool isOnePass =
      hasShortRows || region.leads.libraryCalls.contains(&step - segment.steps.data());
  auto reading = [&](const Layout &read, const Layout &written) {
    return priceOfReading(read, isOnePass ? read : written, segment, pricePerByte(bytes));
  };
  // An assignment touches as much of its target as it has values.
  if (const Layout *values = operatorOf(step.callable) == Operator::SetItem
                                 ? layoutIn(step.arguments.back(), segment)
                                 : nullptr;
      values && !values->sizes.empty()) {
    // The one that ends `a[i:j] += b` finds them in place.
    const bool areThere = &step != segment.steps.data() &&
                          llvm::is_contained((&step - 1)->written, step.arguments.back().index);
    const Layout &target = *layoutIn(step.arguments.front(), segment);
    return areThere ? 0
                    : 2 * reading(*values, target.shape() == values->shape() ? target : *values);
  }
  double price = 0;
  const Layout *written = step.written.empty() ? nullptr : segment.layouts[step.written.front()];
  forEachNewTensor(step, [&](const ValueCheck &leaf) {
    written = leaf.layout;
    constexpr double leadPerRow = 1;
    price += reading(*written, *written);
    if (hasShortRows) price -= elementsOf(*written, segment) * leadPerRow;
  });
  // Such a call asks only for its argument's layout.
  if (const llvm::StringRef name = builtinName(step.callable);
      name.ends_with("_like") || name.starts_with("new_"))
    return price;
  llvm::SmallDenseSet<uint32_t, 4> seen;
  forEachRegister(step, [&](uint32_t index) {
    const Layout *read = segment.layouts[index];
    if (!read || !written || !seen.insert(index).second) return;
    // The region reads all that a step needs of an input, which of a large table may be little.
    auto isIt = [&](const Region::Input &input) { return input.operand.index == index; };
    if (bytesOf(*read, segment) > transposing * bytes && llvm::any_of(region.inputs, isIt)) return;
    const bool updates =
        llvm::is_contained(step.written, index) && readsWhatItWrites(step.callable);
    price += (updates ? 2 : 1) * reading(*read, *written);
  });
  return price;
}

double priceInFramework(const Region &region, const Segment &segment) {
  if (region.cudaDevice) return priceOfCudaSteps(stepsOf(region, segment), segment);
  const double bytes = bytesMovedBy(*region.code, segment);
  double price = region.charges + region.leads.total;
  for (const Step &step : stepsOf(region, segment))
    // The frameworks too skip most writes that change nothing, such as `x[...] = x`.
    price +=
        overheadOf(step, segment) + (bytes > 0 ? priceOfPasses(step, region, segment, bytes) : 0);
  return price;
}

double priceNatively(const Region &region, const Segment &segment) {
  if (region.cudaDevice) return priceOfCudaCode(*region.code, region.outputs.size(), segment);
  constexpr double perRegion = 150;
  // With symbols, each launch works out its kernels' sizes anew.
  const double perKernel = region.fixedWork ? 50 : 250;
  const Prices &prices = pricesOf(*region.framework);
  const double bytes = bytesMovedBy(*region.code, segment);
  double price = perRegion + bytes * pricePerByte(bytes) +
                 perKernel * static_cast<double>(region.code->kernelIds().size());
  for (const Region::Input &input : region.inputs)
    price += input.written ? prices.writtenInput : prices.input;
  for (const Region::Output &output : region.outputs)
    price += bytesOf(output.layout, segment) < graph::kMinKeptBlockBytes ? prices.output
                                                                         : prices.largeOutput;
  for (const Step *view : region.views)
    price += overheadOf(*view, segment) + priceOfReplaying(*view);
  return price;
}

double multiplicationsOf(const Region &region, const Segment &segment) {
  return static_cast<double>(region.code->multiplications(segment.hints));
}

/// What a region saves against a replay of its steps.
double gainOf(const Region &region, const Segment &segment) {
  const llvm::ArrayRef<Step> steps = stepsOf(region, segment);
  if (region.backward)
    return grossGainOfNode(steps, segment, multiplicationsOf(region, segment)) -
           priceOfNodeEnds(region, 0);
  double gain = priceInFramework(region, segment) - priceNatively(region, segment);
  for (const Step &step : steps) gain += priceOfReplaying(step);
  return gain;
}

int64_t inInstructions(double price) {
  constexpr double most = 1e15;
  return static_cast<int64_t>(std::clamp(price, -most, most) / perInstruction);
}

/// Against its steps. A smaller region is all overhead, which the prices know well.
void scheduleRace(Region &region, const Segment &segment, double gain) {
  constexpr int64_t leastWork = 1 << 13, firstRun = 8;
  if (region.isExact && region.fixedWork.value_or(leastWork) >= leastWork)
    region.race.schedule(firstRun, gain, std::max<int64_t>(region.code->work(segment.hints), 1));
}

/// Against CPython, once the function's account has had time to give it up. CPython would call the
/// translations of the functions that the segment inlines, and so change their accounts.
void scheduleRace(Plan &plan, const Segment &segment, double gain) {
  constexpr int64_t firstRun = 128;
  if (segment.hints.empty() && segment.exits.back().kind == Exit::Return &&
      llvm::all_of(plan.regions, std::mem_fn(&Region::isExact)) &&
      llvm::none_of(segment.steps, [](const Step &step) { return step.location.caller; }))
    plan.race.schedule(firstRun, gain);
}

} // namespace

bool isBetterLeftToFramework(const Region &region, const Segment &segment) {
  // What a small region costs is the business of the function's account.
  constexpr int64_t smallWork = 1 << 16, tinyWork = 1 << 14;
  constexpr double leastGain = 1.1, workPerByte = 12;
  if (region.cudaDevice)
    return !settings.translateAll &&
           priceInFramework(region, segment) < leastGain * priceNatively(region, segment);
  const int64_t work = region.code->work(segment.hints);
  // Our loops are measured to keep up where arithmetic is the limit, but for a few functions.
  const bool keepsUp =
      static_cast<double>(work) >= workPerByte * bytesMovedBy(*region.code, segment) &&
      region.leads.total >= 0;
  if (work < (region.leads.total < 0 ? tinyWork : smallWork) || keepsUp) return false;
  return priceInFramework(region, segment) < leastGain * priceNatively(region, segment);
}

double elementsDifferentiated(llvm::ArrayRef<Step> steps, const Segment &segment) {
  double count = 0;
  auto add = [&](const Layout *layout) {
    if (layout) count += estimate(graph::elementCount(layout->shape()), segment);
  };
  for (const Step &step : steps) {
    if (!computesWithGradient(step)) continue;
    // A lookup reads as much of its table as it gives, and both sides clear the table's gradient.
    if (llvm::is_contained({"embedding", "gather", "index_select"}, builtinName(step.callable)))
      add(step.result.layout);
    else
      forEachRegister(step, [&](uint32_t index) { add(segment.layouts[index]); });
    forEachNewTensor(step, [&](const ValueCheck &leaf) { add(leaf.layout); });
  }
  return count;
}

double grossGainOfNode(llvm::ArrayRef<Step> steps, const Segment &segment, double multiplications) {
  constexpr double savedPerElement = 0.025;
  double gain =
      multiplications * graph::kLeadPerMultiplication - pricesOf(*steps.front().framework).node;
  for (const Step &step : steps)
    if (step.kind == Step::Tensor)
      gain += recordedOverheadOf(step, segment) + priceOfReplaying(step);
  const auto calls = static_cast<double>(llvm::count_if(steps, computesWithGradient));
  const bool savesPasses = calls > 1;
  // About one of the calls' kernels remains, in each pass.
  if (savesPasses && cudaDeviceOf(steps.front(), segment))
    return gain + 3 * priceOfCudaSteps(steps, segment) * (calls - 1) / calls;
  return gain + (savesPasses ? elementsDifferentiated(steps, segment) * savedPerElement : 0);
}

double priceOfNodeEnds(const Region &region, size_t copies) {
  const Prices &prices = pricesOf(*region.framework);
  double price = prices.output * static_cast<double>(region.outputs.size()) +
                 prices.call * static_cast<double>(copies);
  for (const Region::Input &input : region.inputs)
    price += prices.input + (input.layout.signature.needsGradient ? prices.edge : 0);
  return price;
}

bool keepsUpWithFramework(const Region &region, const Segment &segment, double gain) {
  if (region.cudaDevice)
    return priceNatively(region, segment) + priceOfCudaCode(*region.backward->code,
                                                            region.backward->gradients.size(),
                                                            segment) <=
           3 * priceInFramework(region, segment);
  // The second is what eager spends, in both passes, on one element of an argument or a result.
  constexpr double perWork = 0.0125, perElement = 0.3;
  const int64_t work =
      region.code->work(segment.hints) + region.backward->code->work(segment.hints);
  // A kernel that is behind in the forward pass is so in the backward one too.
  return gain + 2 * region.leads.total > 0 &&
         (static_cast<double>(work) - multiplicationsOf(region, segment)) * perWork <=
             gain + elementsDifferentiated(stepsOf(region, segment), segment) * perElement;
}

void estimateSavings(Plan &plan, const Segment &segment) {
  constexpr double perQuery = 120;
  double savings = 0;
  for (const Guard &guard : segment.guards) {
    if (guard.read == Guard::Call) savings -= perQuery;
    if (const Layout *layout = guard.expected.layout) savings -= pricesOf(*layout->framework).check;
  }
  for (const Step &step : segment.steps) savings -= priceOfReplaying(step);
  // The prices of nodes are only good to within half of one, and eager wins ties.
  const auto node =
      llvm::find_if(plan.regions, [](const Region &each) { return each.backward != nullptr; });
  if (node != plan.regions.end()) savings -= pricesOf(*node->framework).node / 2;
  for (Region &region : plan.regions) {
    const double gain = gainOf(region, segment);
    region.savings = inInstructions(gain);
    scheduleRace(region, segment, gain);
    savings += gain;
  }
  plan.savings = inInstructions(savings);
  scheduleRace(plan, segment, savings);
}

} // namespace sot
