#include "opcode/replay/policy.h"

#include <bit>

namespace sot {

namespace {

/// A sum of logarithms, so that a large tensor does not hide the growth of another.
int scaleOf(Objects values) {
  constexpr uint64_t fewElements = 256;
  int scale = 0;
  TensorView view;
  for (PyObject *value : values) {
    const Framework *framework = value ? frameworkOf(value) : nullptr;
    // PyTorch would show the questions of `readTensor` to a user's mode, and needs none for sizes.
    if (!framework ||
        !(framework->name == "torch" ? readStorage : readTensor)(*framework, value, view))
      continue;
    uint64_t elements = 1;
    for (int64_t size : view.sizes) elements *= size;
    scale += static_cast<int>(std::bit_width(elements / fewElements));
  }
  return scale;
}

/// Includes the attributes and items of the values, and the function's cells and globals.
int scaleNear(PyObject *function, Objects values) {
  constexpr size_t mostObjects = 64;
  const visitproc add = [](PyObject *object, void *raw) {
    auto &found = *static_cast<ObjectList *>(raw);
    if (object && (isTensor(object) || PyObject_IS_GC(object)) && !PyType_Check(object) &&
        !PyModule_Check(object) && !PyFunction_Check(object))
      found.push_back(object);
    return static_cast<int>(found.size() >= mostObjects);
  };
  ObjectList found;
  for (PyObject *value : values) add(value, &found);
  add(function, &found);
  if (PyMethod_Check(function)) function = PyMethod_GET_FUNCTION(function);
  if (PyFunction_Check(function)) {
    add(PyFunction_GET_CLOSURE(function), &found);
    for (PyObject *name : itemsOf(codeOfFunction(function)->co_names))
      add(PyDict_GetItem(PyFunction_GET_GLOBALS(function), name), &found);
  }
  for (size_t next = 0; next < found.size() && found.size() < mostObjects; ++next)
    if (PyObject *object = found[next]; !isTensor(object))
      Py_TYPE(object)->tp_traverse(object, add, &found);
  OwnedList held;
  for (PyObject *object : found) held.add(share(object));
  return scaleOf(held);
}

} // namespace

void Retrial::noteRecording(PyObject *function, Objects values) {
  if (retrials > 0) return;
  scale = scaleOf(values);
  nearbyScale = scaleNear(function, values);
}

bool Retrial::findsGrowth(PyObject *function, Objects values) {
  // The periods are primes, so as not to fall in step with a program that alternates its sizes.
  constexpr int firstLooks = 8, frequentLooks = 64, period = 13, longPeriod = 61, widePeriod = 37;
  constexpr int growth = 3, mostRetrials = 8;
  const bool isNew = ++looks <= firstLooks;
  untilLook = isNew ? 1 : looks <= frequentLooks ? period : longPeriod;
  if (retrials == mostRetrials) return false;
  if (scaleOf(values) < scale + growth &&
      !((isNew || looks % widePeriod == 0) && scaleNear(function, values) >= nearbyScale + growth))
    return false;
  scale = std::max(scale, scaleOf(values));
  nearbyScale = std::max(nearbyScale, scaleNear(function, values));
  ++retrials;
  looks = untilLook = 0;
  return true;
}

int64_t costOfReplay(const Segment &segment, const DeoptState &deopt) {
  constexpr int64_t perSegment = 15, perGuard = 3, forFrame = 25, perCallee = 100, forBreak = 70;
  const int64_t frames = std::ssize(deopt.frames);
  return perSegment + perGuard * std::ssize(segment.guards) +
         (frames > 0 ? forFrame + perCallee * (frames - 1) : 0) +
         (deopt.kind == Exit::Break ? forBreak : 0);
}

int64_t savingsOfReplay(const Segment &segment, bool isInLoop) {
  constexpr int64_t perStep = 25;
  // CPython specialises the instructions of a loop.
  const int64_t instructions = segment.instructionCount / (isInLoop ? 2 : 1);
  if (!segment.plan) {
    const bool waitsOrIsSlight = segment.plansFrom > 0 || segment.isSlight;
    return instructions + segment.promise - (waitsOrIsSlight ? perStep * segment.tensorCalls : 0);
  }
  int64_t savings = instructions + segment.plan->savings;
  for (const Region &region : regionsOf(segment))
    if (region.refusals > 0) savings -= std::max<int64_t>(region.savings, 0);
  return savings;
}

bool isSlightBody(const Segment &segment) {
  constexpr int64_t fewCalls = 16;
  return segment.tensorCalls < fewCalls && llvm::all_of(
                                               segment.steps,
                                               [&](const Step &step) {
                                                 return !isOfOtherTensors(step) &&
                                                        isOnScalars(step, segment);
                                               });
}

} // namespace sot
