#include "opcode/native/region.h"

#include "graph/runtime/cuda/driver.h"
#include "graph/runtime/library/kernels.h"
#include "opcode/cpython/activity.h"
#include "opcode/cpython/fault.h"
#include "opcode/cpython/hook.h"
#include "opcode/cpython/operators.h"
#include "opcode/native/autograd.h"
#include "opcode/native/cuda.h"
#include "opcode/native/launch.h"

#include <cmath>
#include <limits>

namespace sot {

namespace {

bool refuse(Region &region, const char *reason) {
  region.refusal = reason;
  return false;
}

struct Span {
  const char *begin, *end;
  bool written;
};

/// Whether a written span shares a byte with any other.
bool writesOverlap(llvm::MutableArrayRef<Span> spans) {
  llvm::sort(spans, [](const Span &a, const Span &b) { return a.begin < b.begin; });
  const char *anyEnd = nullptr, *writtenEnd = nullptr;
  for (const Span &span : spans) {
    if (span.begin < (span.written ? anyEnd : writtenEnd)) return true;
    anyEnd = std::max(anyEnd, span.end);
    if (span.written) writtenEnd = std::max(writtenEnd, span.end);
  }
  return false;
}

/// Most calls raise for a number that overflows their dtype, or treat infinity and NaN their own
/// way.
bool isOrdinary(double number) { return std::abs(number) <= std::numeric_limits<float>::max(); }

bool readScalars(Region &region, const Registers &registers,
                 llvm::SmallVectorImpl<double> &values) {
  for (const Operand &scalar : region.scalars)
    if (PyObject *number = peek(scalar, registers); PyComplex_CheckExact(number))
      values.append({PyComplex_RealAsDouble(number), PyComplex_ImagAsDouble(number)});
    else if (region.cudaDevice && isTensor(number))
      values.push_back(readHostScalar(number).value_or(NAN));
    else
      values.push_back(PyFloat_AS_DOUBLE(number));
  return llvm::all_of(values, isOrdinary) ||
         refuse(region, "a float is infinite, NaN or beyond the range of float32");
}

/// Winds the random stream back, unless it is released.
class Draws {
public:
  Draws() = default;
  Draws(const Draws &) = delete;
  Draws &operator=(const Draws &) = delete;
  ~Draws() {
    if (!rewind) return;
    const SavedError pending;
    Py_XDECREF(PyObject_CallNoArgs(rewind));
  }

  bool make(Region &region, llvm::ArrayRef<int64_t> symbols, Computed &computed) {
    for (Region::Draw &draw : region.draws) {
      const Object &mask =
          computed.masks.emplace_back(makeOutput(draw.mask, symbols, addresses.emplace_back()));
      if (!mask) return false;
      const Unobserved unobserved;
      if (!rewind) rewind = callObject(attribute(draw.source, SOT_NAME("rewinder")));
      callObject(attribute(draw.source, SOT_NAME("draw")), {{mask.get()}});
    }
    return true;
  }
  void release() { rewind = {}; }

  llvm::SmallVector<void *, 2> addresses;

private:
  Object rewind;
};

bool readInputs(Region &region, Registers &registers, llvm::ArrayRef<void *> masks,
                llvm::SmallVectorImpl<void *> &data) {
  llvm::SmallVector<Span, 8> spans;
  TensorView view;
  for (const Region::Input &input : region.inputs) {
    if (input.isDrawn) {
      data.push_back(masks.front());
      masks = masks.drop_front();
      continue;
    }
    // The guards have asked the probes of these tensors already, but their memory may have moved.
    // A write may also have given one a gradient, which matters only to a differentiable region.
    PyObject *tensor = peek(input.operand, registers);
    if (region.backward ? !input.layout.accepts(tensor, view, registers.symbols)
                        : !input.layout.acceptsStorage(tensor, view, registers.symbols))
      return refuse(region, "an input has another layout than was recorded");
    if (input.written && !isWritable(*region.framework, peek(input.operand, registers)))
      return refuse(region, "an input cannot be written");
    data.push_back(view.data);
    if (region.writes) spans.push_back({view.span().first, view.span().second, input.written});
  }
  return !region.writes || !writesOverlap(spans) ||
         refuse(region, "a written input may overlap another");
}

bool evaluateAll(llvm::ArrayRef<Extent> extents, llvm::ArrayRef<int64_t> symbols, Sizes &values) {
  values.clear();
  for (const Extent &extent : extents) {
    std::optional<int64_t> value = extent.value.evaluate(symbols);
    if (!value || *value < 0) return false;
    values.push_back(*value);
  }
  return true;
}

bool countMask(const Region::Mask &mask, const Framework &framework, Registers &registers) {
  TensorView view;
  if (!readStorage(framework, peek(mask.operand, registers), view)) return false;
  // `readInputs` goes on to check that it still has the recorded layout, which is dense.
  const auto [begin, end] = view.span();
  return mask.count.accepts(
      graph::library::countTrue(reinterpret_cast<const uint8_t *>(begin), end - begin),
      registers.symbols);
}

bool makeOutputs(Region &region, Registers &registers, llvm::SmallVectorImpl<void *> &data) {
  for (Region::Output &output : region.outputs) {
    registers.values[output.target] = makeOutput(output, registers.symbols, data.emplace_back());
    if (!registers.values[output.target]) return false;
  }
  return true;
}

/// Running out of memory is left to the framework, which raises its own error in the right place.
bool tryCompute(Region &region, Registers &registers, llvm::function_ref<bool()> mayStart,
                bool needsOnlyNode) {
  bool hasWritten = false;
  try {
    Computed computed{.needsOnlyNode = needsOnlyNode};
    if (region.backward && !mayAttach(*region.backward))
      return refuse(region, "autograd must see each call at present");
    if (!runRegionCode(region, registers, computed, mayStart)) return false;
    hasWritten = region.writes;
    if (region.backward) attachBackward(region, registers, computed);
    return true;
  } catch (const graph::cuda::DriverError &error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    throw PythonError{};
  } catch (const std::bad_alloc &) {
    if (hasWritten) throw;
    return refuse(region, "memory ran short");
  } catch (const PythonError &) {
    if (hasWritten || isInterruption()) throw;
    PyErr_Clear();
    return refuse(region, "making a result raised an error");
  }
}

void bumpVersions(const Region &region, const Registers &registers) {
  ObjectList written;
  for (const Region::Input &input : region.inputs)
    if (input.written && !input.keepsVersion) written.push_back(peek(input.operand, registers));
  if (!written.empty()) callObject(region.framework->bumpVersions, {{makeTuple(written).get()}});
}

/// Such as `counts[k] += 1`, throughout which NumPy keeps the GIL.
bool isSmallUpdate(const Step &step, const Segment &segment) {
  constexpr int64_t mostElements = 500;
  if (!step.writesLiveIn || step.framework->exchangeTable) return false;
  const Operand &moved = step.callable == infoOf(Operator::SetItem).function
                             ? step.arguments.back()
                             : Operand{Operand::Register, step.written.front()};
  const Layout *layout = layoutIn(moved, segment);
  return layout &&
         graph::elementCount(layout->shape()).evaluate(segment.hints).value_or(0) <= mostElements;
}

/// Whether the program stores to Python objects at a position, or reads from one for the last time.
bool sharesStateAt(const Segment &segment, size_t position) {
  const bool isEnd = position == segment.steps.size();
  return firstStoringExit(segment, segment.steps[position - 1].exitBefore,
                          exitAt(segment, position)) != noExit ||
         (isEnd && llvm::any_of(segment.rereads, [&](const Reread &read) {
            return read.last == static_cast<int64_t>(position);
          }));
}

} // namespace

std::vector<Declined> stepsLeftToFramework(const Segment &segment) {
  if (!segment.plan) return {};
  std::vector<Declined> left = segment.plan->declined;
  for (const Region &region : segment.plan->regions) {
    if (!segment.plan->isIdle(region)) continue;
    const std::string reason =
        region.keepsRefusing() ? std::string("its region keeps being refused: ") + region.refusal
                               : "eager code was faster when both were timed";
    for (size_t step = region.begin; step < region.end; ++step)
      if (segment.steps[step].kind == Step::Tensor) left.push_back({step, reason});
  }
  std::ranges::sort(left, {}, &Declined::step);
  return left;
}

TensorMaker makerOf(const Layout &layout) {
  Signature signature = layout.signature;
  signature.needsGradient = false;
  return {*layout.framework, layout.type, signature};
}

Object makeOutput(Region::Output &output, llvm::ArrayRef<int64_t> symbols, void *&data) {
  Sizes sizes, strides;
  if (!evaluateAll(output.layout.sizes, symbols, sizes) ||
      !evaluateAll(output.layout.strides, symbols, strides))
    return {};
  return output.maker.make(sizes, strides, data);
}

ObjectList Computed::inputsOf(const Region &region, const Registers &registers) const {
  ObjectList tensors;
  size_t drawn = 0;
  for (const Region::Input &input : region.inputs)
    tensors.push_back(input.isDrawn ? masks[drawn++].get() : peek(input.operand, registers));
  return tensors;
}

bool prepareRegion(const Region &region, Registers &registers) {
  for (const Region::Preparation &preparation : region.preparations) {
    if (preparation.step) {
      const StepStatus status = runStep(*preparation.step, registers);
      if (status == StepStatus::Raised && isInterruption()) throw PythonError{};
      PyErr_Clear();
      if (status != StepStatus::Done) return false;
    } else if (preparation.mask) {
      if (!countMask(*preparation.mask, *region.framework, registers)) return false;
    } else if (std::optional<int64_t> value = preparation.value.evaluate(registers.symbols)) {
      registers.symbols[preparation.symbol] = *value;
    } else {
      return false;
    }
  }
  return llvm::all_of(region.conditions, [&](const graph::Condition &condition) {
    return condition.holds(registers.symbols);
  });
}

bool runRegionCode(Region &region, Registers &registers, Computed &computed,
                   llvm::function_ref<bool()> mayStart) {
  llvm::SmallVector<void *, 8> inputs, outputs;
  constexpr const char *otherSizes = "the sizes or scalars are not those that it was compiled for";
  if (region.cudaDevice && !settings.cudaKernels) return refuse(region, "CUDA kernels are off");
  if (!prepareRegion(region, registers) || !makeOutputs(region, registers, outputs))
    return refuse(region, otherSizes);
  std::optional<CudaRun> onCuda;
  if (region.cudaDevice)
    onCuda.emplace(*region.framework, *region.code, *region.cudaDevice, registers.symbols);
  if (!readScalars(region, registers, computed.scalars)) return false;
  Draws draws;
  if (!draws.make(region, registers.symbols, computed)) return refuse(region, otherSizes);
  if (!readInputs(region, registers, draws.addresses, inputs)) return false;
  if (region.backward) {
    computed.workspace = makeWorkspace(*region.backward, registers.symbols, outputs);
    if (!computed.workspace) return refuse(region, otherSizes);
  }
  graph::Arguments arguments{inputs, outputs, computed.scalars, registers.symbols};
  arguments.needsNoResult = computed.needsOnlyNode && region.backward &&
                            !llvm::is_contained(region.backward->saved, region.inputs.size());
  if (mayStart) {
    if (!mayStart()) return refuse(region, "other code has changed what it reads");
    arguments.cancelled = signalsPending;
  }
  if (onCuda) {
    const char *obstacle = onCuda->enqueue(arguments, region.atomic);
    return !obstacle || refuse(region, obstacle);
  }
  // Finding the launch takes a look at the floating-point flags after each.
  std::optional<size_t> failed;
  if (region.refusal) arguments.failedLaunch = &failed;
  if (launch(*region.framework, *region.code, region.fixedWork, arguments, region.atomic)) {
    draws.release();
    return true;
  }
  region.failedLaunch = failed;
  return refuse(region, failed ? "its values fail a check, or raise a floating-point exception"
                               : otherSizes);
}

bool isAtomic(const Region &region, const Segment &segment) {
  const llvm::ArrayRef<Step> steps = stepsOf(region, segment);
  const bool passesStores =
      firstStoringExit(segment, steps.front().exitBefore, steps.back().exitBefore) != noExit;
  // A write cannot be taken back if what follows it turns out to have read a stale value.
  const bool isRelied = region.writes && sharesStateAt(segment, region.end);
  const bool updates =
      llvm::any_of(steps, [&](const Step &step) { return isSmallUpdate(step, segment); });
  return passesStores || isRelied || updates;
}

RegionStatus runRegion(Region &region, Registers &registers, llvm::function_ref<bool()> mayStart,
                       bool needsOnlyNode) {
  // A region that mostly refuses only wastes its attempts; one in 64 notices a change.
  constexpr int64_t retry = 64;
  region.failedLaunch.reset();
  if (++region.runs % retry != 0 && region.refusals > toleratedRefusals)
    return RegionStatus::Refused;
  if (!tryCompute(region, registers, mayStart, needsOnlyNode)) {
    // The steps may need that memory.
    for (const Region::Output &output : region.outputs) registers.values[output.target] = {};
    if (signalsPending()) return RegionStatus::Cancelled;
    ++region.refusals;
    return RegionStatus::Refused;
  }
  region.refusals = 0;
  ++region.completions;
  for (const Region::Output &output : region.outputs)
    output.maker.settle(registers.values[output.target]);
  if (region.writes && region.framework->bumpVersions) bumpVersions(region, registers);
  // Their sizes were proved when the region was planned; whoever reads them checks their strides.
  for (const Step *view : region.views)
    view->result.take(
        own(tryCallWith(view->callable, view->arguments, view->names, registers).release()),
        registers);
  return RegionStatus::Done;
}

} // namespace sot
