#include "opcode/global/budget.h"

#include "opcode/cpython/watch.h"
#include "opcode/replay/translation.h"
#include "opcode/tensors/access.h"

namespace sot {

namespace {

constexpr int64_t costOfRecording = 30'000, costOfProgram = 250'000, costOfOp = 50'000;
/// About a tenth of a second.
constexpr int64_t toleratedDebt = 6'000'000;
/// This fraction of a profit may be risked on other functions.
constexpr int64_t profitPerRisk = 4;
constexpr int64_t elementsPerInstruction = 30;

/// The elements of the largest tensor that is close to a new frame's arguments and globals.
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
  for (PyObject *name : itemsOf(frame.code()->co_names))
    add(PyDict_GetItem(frame.globals(), name), &queue);

  int64_t largest = 0;
  TensorView view;
  for (size_t next = 0; next < queue.size(); ++next) {
    const Object object = queue[next];
    if (const Framework *framework = frameworkOf(object)) {
      if (!readTensor(*framework, object, view)) continue;
      int64_t elements = 1;
      for (auto [size, stride] : llvm::zip(view.sizes, view.strides)) elements *= stride ? size : 1;
      largest = std::max(largest, elements);
    } else if (queue.size() < mostObjects && PyObject_IS_GC(object)) {
      Py_TYPE(object.get())->tp_traverse(object, add, &queue);
    }
  }
  return largest;
}

} // namespace

void Budget::count(Profile &profile, int64_t tensors, int64_t overhead) {
  ++profile.calls;
  profile.tensorsPerCall = tensors;
  profile.lost += overhead + tensors * (profile.elements / elementsPerInstruction);
}

bool Budget::isHot(Profile &profile, Frame frame) const {
  constexpr int64_t fewestCalls = 4;
  if (settings.translateAll) return profile.streak.calls > 0;
  // One whose callees are translated has little left to gain, and would record them all again.
  if (profile.streak.calls < fewestCalls * (1 + profile.streak.translatedCalls)) return false;
  if (debt < toleratedDebt || profile.lost > costOfProgram + profile.tensorsPerCall * costOfOp)
    return true;
  if (profile.calls < profile.looksAt) return false;
  profile.looksAt = 4 * profile.calls;
  const Unwatched unwatched;
  SavedError saved;
  try {
    profile.elements = largestTensorNear(frame);
  } catch (...) {
    profile.elements = 0;
  }
  return false;
}

bool Budget::keeps(Profile &profile, PyCodeObject *code) {
  constexpr int64_t toleratedMisses = 16;
  Translation &translation = *profile.translation;
  const Counts &counts = translation.counts;
  if (std::exchange(profile.recordings, counts.translations) != counts.translations) {
    profile.cost = counts.translations * costOfRecording;
    translation.cache.forEachSegment([&](const Segment &segment) {
      if (segment.tensorCalls) profile.cost += costOfProgram + segment.tensorCalls * costOfOp;
    });
  }
  const int64_t loss = profile.cost - translation.account.gain();
  const int64_t owed = loss > 0 ? loss : loss / profitPerRisk;
  debt += owed - std::exchange(profile.debt, owed);

  const bool mostlyMisses =
      counts.calls - counts.cacheHits > std::max(toleratedMisses, counts.cacheHits);
  if (!translation.gainsNothing() && (loss <= 0 || !mostlyMisses || settings.translateAll))
    return true;
  ++translation.counts.fallbacks;
  const char *why = mostlyMisses ? "the cache serves few calls" : "too little tensor work";
  translation.note(
      {Event::Fallback, {Category::NoGain, why}, {{share(code), code->co_firstlineno}}}, &profile);
  return false;
}

} // namespace sot
