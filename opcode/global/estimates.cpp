#include "opcode/global/estimates.h"

#include "opcode/cpython/watch.h"
#include "opcode/global/allocations.h"
#include "opcode/native/data_flow.h"
#include "opcode/segment/transaction.h"
#include "opcode/tensors/access.h"

namespace sot {

namespace {

/// Before the first translation no framework is registered, so `readTensor` knows no array.
int64_t elementsOfBuffer(PyObject *object) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(object, &buffer, PyBUF_STRIDED_RO) < 0) {
    PyErr_Clear();
    return 0;
  }
  int64_t elements = 1;
  for (int axis = 0; axis < buffer.ndim; ++axis)
    elements *= buffer.strides[axis] ? buffer.shape[axis] : 1;
  PyBuffer_Release(&buffer);
  return elements;
}

int64_t largestTensorNear(Frame frame) {
  constexpr size_t mostObjects = 256;
  using Queue = std::vector<Object>;
  const visitproc add = [](PyObject *object, void *raw) {
    auto &queue = *static_cast<Queue *>(raw);
    if (object && !PyType_Check(object) && !PyModule_Check(object) && !PyFunction_Check(object))
      queue.push_back(share(object));
    return static_cast<int>(queue.size() >= mostObjects);
  };
  Queue queue;
  queue.reserve(mostObjects);
  for (int slot = 0; slot < frame.slotCount(); ++slot) add(frame.slot(slot), &queue);
  add(PyFunction_GET_CLOSURE(frame.function()), &queue);
  PyObject *names = frame.locals() && PyDict_Check(frame.locals()) ? frame.locals() : nullptr;
  for (PyObject *name : itemsOf(frame.code()->co_names)) {
    PyObject *own = names ? PyDict_GetItem(names, name) : nullptr;
    add(own ? own : PyDict_GetItem(frame.globals(), name), &queue);
  }

  int64_t largest = 0;
  TensorView view;
  for (size_t next = 0; next < queue.size(); ++next) {
    const Object object = queue[next];
    if (const Framework *framework = frameworkOf(object)) {
      if (!readTensor(*framework, object, view)) continue;
      int64_t elements = 1;
      for (auto [size, stride] : llvm::zip(view.sizes, view.strides)) elements *= stride ? size : 1;
      largest = std::max(largest, elements);
    } else if (isWatchedType(Py_TYPE(object.get()))) {
      largest = std::max(largest, elementsOfBuffer(object));
    } else if (queue.size() < mostObjects && PyObject_IS_GC(object)) {
      Py_TYPE(object.get())->tp_traverse(object, add, &queue);
    }
  }
  return largest;
}

/// For a step with a lowering, in a region that ends at `end`.
int64_t promiseOfStep(const Step &step, const Segment &segment, size_t end) {
  constexpr int64_t onTensor = 400, onArray = 70, onNumber = 35, onViewOrScalar = 20;
  constexpr int64_t temporariesPerUnit = 20, costOfKernel = 20;
  if (step.framework->exchangeTable)
    return onTensor +
           (computes(step) ? elementsTouchedBy(step, segment, segment.hints) / elementsPerUnit : 0);
  const Layout *result = step.result.layout;
  if (!computes(step) || (result && result->sizes.empty())) return onViewOrScalar;
  // NumPy first makes an array of a Python number.
  const bool hasNumber = llvm::any_of(step.arguments, [](const Operand &argument) {
    return argument.kind == Operand::Constant &&
           (PyFloat_Check(argument.object) || PyLong_CheckExact(argument.object));
  });
  const int64_t ofCall = onArray + (hasNumber && !step.writes ? onNumber : 0);
  // Beside the calls, fusion saves only the arrays that are then never written and read.
  if (!result || step.writes || segment.lastUse[step.result.target] >= end)
    return ofCall - costOfKernel;
  const graph::Dim elements = graph::elementCount(result->shape());
  return ofCall + elements.evaluate(segment.hints).value_or(0) / temporariesPerUnit;
}

} // namespace

int64_t opsOf(const Work &work, int64_t iterations) {
  constexpr int64_t mostOnScalars = 24;
  if (work.isOnElements()) return mostOnScalars;
  // One batch may have been all but full before.
  const int64_t scalars = std::max<int64_t>(work.scalarBatches - 1, 0) * scalarsPerBatch;
  return (work.tensors - work.scalarBatches + work.translatedTensors) / iterations +
         std::min(scalars / iterations, mostOnScalars);
}

int64_t elementsNear(Frame frame) {
  const Unwatched unwatched;
  const SavedError saved;
  try {
    return largestTensorNear(frame);
  } catch (...) {
    return 0;
  }
}

int64_t costOfCompiling(int64_t ops, int64_t kernels) {
  constexpr int64_t costOfPlan = 250'000, costOfKernel = 400'000;
  return std::max(costOfPlan, kernels * costOfKernel) + ops * costOfOp;
}

int64_t costOfCompiling(const Segment &segment) {
  // A long segment repeats its kernels.
  constexpr int64_t opsPerKernel = 6, mostKernels = 8;
  return costOfCompiling(segment.tensorCalls,
                         std::min(1 + segment.tensorCalls / opsPerKernel, mostKernels));
}

// Each operation brings checks and exits.
int64_t costOfLoop(int64_t operations) { return costOfCompiling(operations + operations / 2, 1); }

int64_t promiseOf(const Segment &segment) {
  constexpr int64_t costOfLaunch = 15;
  const std::vector<Step> &steps = segment.steps;
  int64_t promise = 0;
  for (size_t begin = 0, end = 0; begin < steps.size(); begin = ++end) {
    while (end < steps.size() && (steps[end].kind != Step::Tensor || steps[end].lower)) ++end;
    int64_t ofRegion = -costOfLaunch;
    for (const Step &step : llvm::ArrayRef(steps).slice(begin, end - begin))
      if (step.kind == Step::Tensor) ofRegion += promiseOfStep(step, segment, end);
    promise += std::max<int64_t>(ofRegion, 0);
  }
  return promise;
}

} // namespace sot
