#include "opcode/native/region.h"

#include "opcode/fault.h"
#include "opcode/native/autograd.h"
#include "opcode/native/launch.h"
#include "opcode/segment/replay.h"

#include <cmath>
#include <limits>

namespace sot {

namespace {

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
bool isOrdinary(PyObject *number) {
  return std::abs(PyFloat_AS_DOUBLE(number)) <= std::numeric_limits<float>::max();
}

bool readInputs(const Region &region, Registers &registers, llvm::SmallVectorImpl<void *> &data) {
  for (const Operand &scalar : region.scalars)
    if (!isOrdinary(peek(scalar, registers))) return false;
  llvm::SmallVector<Span, 8> spans;
  TensorView view;
  for (const Region::Input &input : region.inputs) {
    // The guards have asked the probes of these tensors already, but their memory may have moved.
    // A write may also have given one a gradient, which matters only to a differentiable region.
    PyObject *tensor = peek(input.operand, registers);
    if (region.backward ? !input.layout.accepts(tensor, view, registers.symbols)
                        : !input.layout.acceptsStorage(tensor, view, registers.symbols))
      return false;
    if (input.written && !isWritable(*region.framework, peek(input.operand, registers)))
      return false;
    data.push_back(view.data);
    if (region.writes) spans.push_back({view.span().first, view.span().second, input.written});
  }
  return !region.writes || !writesOverlap(spans);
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

bool makeOutputs(Region &region, Registers &registers, llvm::SmallVectorImpl<void *> &data) {
  for (Region::Output &output : region.outputs) {
    registers.values[output.target] = makeOutput(output, registers.symbols, data.emplace_back());
    if (!registers.values[output.target]) return false;
  }
  return true;
}

/// Running out of memory is left to the framework, which raises its own error in the right place.
bool tryCompute(Region &region, Registers &registers) {
  bool hasWritten = false;
  try {
    Computed computed;
    if ((region.backward && !mayAttach(*region.backward)) ||
        !runRegionCode(region, registers, computed))
      return false;
    hasWritten = region.writes;
    if (region.backward) attachBackward(region, registers, computed.scalars, computed.workspace);
    return true;
  } catch (const std::bad_alloc &) {
    if (hasWritten) throw;
    return false;
  } catch (const PythonError &) {
    if (hasWritten || isInterruption()) throw;
    PyErr_Clear();
    return false;
  }
}

void bumpVersions(const Region &region, const Registers &registers) {
  ObjectList written;
  for (const Region::Input &input : region.inputs)
    if (input.written) written.push_back(peek(input.operand, registers));
  callObject(region.framework->bumpVersions, {{makeTuple(written).get()}});
}

} // namespace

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

bool prepareRegion(const Region &region, Registers &registers) {
  for (const Region::Preparation &preparation : region.preparations) {
    if (preparation.step) {
      const StepStatus status = runStep(*preparation.step, registers);
      if (status == StepStatus::Raised && isInterruption()) throw PythonError{};
      PyErr_Clear();
      if (status != StepStatus::Done) return false;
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

bool runRegionCode(Region &region, Registers &registers, Computed &computed) {
  llvm::SmallVector<void *, 8> inputs, outputs;
  if (!prepareRegion(region, registers) || !makeOutputs(region, registers, outputs) ||
      !readInputs(region, registers, inputs))
    return false;
  for (const Operand &scalar : region.scalars)
    computed.scalars.push_back(PyFloat_AS_DOUBLE(peek(scalar, registers)));
  if (region.backward) {
    computed.workspace = makeWorkspace(*region.backward, registers.symbols, outputs);
    if (!computed.workspace) return false;
  }
  graph::Arguments arguments{inputs, outputs, computed.scalars, registers.symbols};
  return launch(*region.framework, *region.code, region.fixedWork, arguments);
}

bool runRegion(Region &region, Registers &registers) {
  // A region that mostly refuses only wastes its attempts; one in 64 notices a change.
  constexpr int64_t tolerated = 8, retry = 64;
  if (++region.runs % retry != 0 && region.refusals > tolerated) return false;
  if (!tryCompute(region, registers)) {
    ++region.refusals;
    return false;
  }
  region.refusals = 0;
  ++region.completions;
  for (const Region::Output &output : region.outputs)
    output.maker.settle(registers.values[output.target]);
  if (region.writes && !region.backward && region.framework->bumpVersions)
    bumpVersions(region, registers);
  // Their sizes were proved when the region was planned; whoever reads them checks their strides.
  for (const Step *view : region.views)
    if (runStep(*view, registers) == StepStatus::Raised) throw PythonError{};
  for (uint32_t index : region.releases) registers.values[index] = {};
  return true;
}

} // namespace sot
