#include "opcode/global/budget.h"

#include "opcode/cpython/watch.h"
#include "opcode/global/allocations.h"
#include "opcode/native/data_flow.h"
#include "opcode/replay/observer.h"
#include "opcode/tensors/access.h"

#include <llvm/Support/SaveAndRestore.h>

namespace sot {

namespace {

/// The account opens with a tenth of a second. Bets leave a part of that for the hook.
constexpr int64_t opening = 10'000'000, forBets = 7'000'000;
constexpr int64_t costOfRecording = 15'000, costOfInstruction = 60;
/// Only a compilation tells how many of its kernels are new.
constexpr int64_t costOfPlan = 250'000, costOfOp = 30'000, costOfKernel = 600'000;
/// A framework's tables. The account is not charged for them.
constexpr int64_t costOfLoading = 3'000'000;
constexpr int64_t costOfEntering = 40, costOfMiss = 200;
/// This fraction of a profit may be risked on other functions.
constexpr int64_t profitPerRisk = 4;
/// A bet may overdraw the account if this many calls would repay it, as those of a model do.
constexpr int64_t expectedCalls = 128;
constexpr int64_t elementsPerUnit = 30;
/// A loop is cut at about this length.
constexpr int64_t mostOps = 2048;
/// For recordings: what they may use before they find tensor work, and in all, in first estimates.
constexpr int64_t stake = 3'000'000, mostOverrun = 8;
/// A function whose callees are translated has only the way to them left to gain.
constexpr int64_t perTranslatedCall = 300;

/// How many calls a translation of one iteration would have. Many scalars come from a short loop.
int64_t opsOf(const Work &work, int64_t iterations = 1) {
  constexpr int64_t mostOnScalars = 24;
  if (work.isOnElements()) return mostOnScalars;
  // One batch may have been all but full before.
  const int64_t scalars = std::max<int64_t>(work.scalarBatches - 1, 0) * scalarsPerBatch;
  return (work.tensors - work.scalarBatches + work.translatedTensors) / iterations +
         std::min(scalars / iterations, mostOnScalars);
}

int64_t costOfCompiling(int64_t ops) { return costOfPlan + ops * costOfOp; }

/// Those that it has had in CPython, as if all were like the latest, and those that are foreseen.
int64_t callsOf(const Profile &profile) {
  return std::max<int64_t>(profile.tensors / profile.tensorsPerCall, 1) + profile.foreseen;
}

/// The most that machine code could save in one run.
int64_t promiseOf(const Segment &segment) {
  constexpr int64_t onTensor = 400, onArray = 50, onViewOrScalar = 15;
  int64_t promise = 0;
  for (const Step &step : segment.steps) {
    if (step.kind != Step::Tensor || !step.lower) continue;
    const bool isSmall =
        !computes(step) || (step.result.layout && step.result.layout->sizes.empty());
    promise += step.framework->exchangeTable ? onTensor : isSmall ? onViewOrScalar : onArray;
    if (computes(step))
      promise += elementsTouchedBy(step, segment, segment.hints) / elementsPerUnit;
  }
  return promise;
}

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

/// The elements of the largest tensor that is close to a frame's variables and globals.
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

int64_t elementsNear(Frame frame) {
  const Unwatched unwatched;
  const SavedError saved;
  try {
    return largestTensorNear(frame);
  } catch (...) {
    return 0;
  }
}

/// The translated call that this thread is in. The switch begins no other beneath it.
struct Call {
  Profile *profile = nullptr;
  Translation *translation = nullptr;
  int64_t gainBefore = 0;
  bool hasMissed = false, records = false;
  int64_t misses = 0;
  int64_t promised = 0; ///< By the segments that have run without machine code; not yet earned.

  int64_t gain() const {
    return translation->account.gain() - gainBefore - promised - misses * costOfMiss;
  }
};
thread_local Call running;

void giveUp(Translation &translation) { translation.isGivenUp = !settings.translateAll; }

} // namespace

/// Hears of all recordings beneath a translated call, whether or not they are kept.
class Budget::Meter final : public Observer {
public:
  static Meter &of(Budget &budget) {
    static Meter meter(budget);
    return meter;
  }

private:
  explicit Meter(Budget &budget) : budget(budget) {}

  void missed(const Activation &) override {
    if (!running.profile) return;
    running.hasMissed = true;
    ++running.misses;
    if (running.profile->funds + std::max<int64_t>(running.gain(), 0) < 0)
      giveUp(*running.translation);
  }

  void recordsInstruction(const Activation &) override {
    if (!running.profile) return;
    const int64_t cost =
        std::exchange(running.hasMissed, false) ? costOfRecording : costOfInstruction;
    running.records = true;
    budget.charge(cost);
    running.profile->funds -= cost;
    running.profile->reviewsAt = 0;
  }

  void compiled(const Segment &segment) override {
    if (!running.profile) return;
    int64_t fresh = 0;
    for (const Region &region : regionsOf(segment))
      for (uint64_t id : region.code->kernelIds()) fresh += budget.kernels.insert(id >> 1).second;
    budget.charge(std::max(costOfPlan, fresh * costOfKernel) + segment.tensorCalls * costOfOp);
  }

  void compiledLoop(const Loop &, const loops::Code &code) override {
    if (running.profile) budget.charge(costOfKernel + code.operations * costOfOp);
  }

  void hit(const Segment &segment) override {
    if (!running.profile || segment.plan) return;
    running.promised += segment.promise;
    if (segment.runs == 1) running.profile->reviewsAt = 0;
  }

  Budget &budget;
};

void Budget::open() { Meter::of(*this).setListening(true); }

void Budget::close() {
  Meter::of(*this).setListening(false);
  *this = {};
}

bool Budget::affords(int64_t cost) const { return spent + cost <= forBets; }

/// The bar rises with the debt, but only so far.
int64_t Budget::cautionFor(int64_t cost) const {
  constexpr int64_t mostCaution = 16;
  return 1 + std::clamp<int64_t>((spent - opening) / cost, 0, mostCaution);
}

void Budget::earn(Profile &profile, int64_t gain) {
  profile.funds += gain;
  spent -= gain > 0 && spent < 0 ? gain / profitPerRisk : gain;
}

void Budget::count(Profile &profile, const Work &work) {
  constexpr int64_t mostTensors = 1 << 24;
  ++profile.calls;
  profile.tensorsPerCall = std::min(work.tensors + work.translatedTensors, mostTensors);
  profile.tensors = (work.discoveries > 0 ? 0 : profile.tensors) + profile.tensorsPerCall;
  profile.opsPerCall = std::min(opsOf(work), mostTensors);
  profile.isGlue = work.translatedTensors > work.tensors;
  profile.lossPerCall = work.overhead + work.translatedCalls * perTranslatedCall;
}

bool Budget::admits(Profile &profile, Frame frame) const {
  if (profile.calls >= profile.looksAt && !profile.isGlue) {
    profile.looksAt = 4 * profile.calls;
    profile.elements = elementsNear(frame);
  }
  const int64_t ops = profile.isGlue ? profile.opsPerCall : std::min(profile.opsPerCall, mostOps);
  const int64_t cost = costOfCompiling(ops);
  const int64_t perCall =
      profile.lossPerCall + (profile.isGlue ? 0 : ops * (profile.elements / elementsPerUnit));
  const bool isBet = !isInDebt() && (affords(cost) || perCall >= cost / expectedCalls);
  profile.caution = isBet ? 1 : cautionFor(cost);
  profile.foreseen = isBet ? expectedCalls : 0;
  profile.dueAt = (1 + profile.caution * cost / perCall) * profile.tensorsPerCall;
  if (!isBet && profile.tensors < profile.dueAt) return false;
  const int64_t calls = callsOf(profile);
  profile.funds = isBet ? stake : std::min(cost, stake);
  profile.reserve = std::min(perCall, mostOverrun * cost / calls) * calls;
  return true;
}

void Budget::prepare(Segment &segment) {
  if (!running.profile || settings.translateAll) return;
  Profile &profile = *running.profile;
  const int64_t grant = std::min(profile.reserve, segment.tensorCalls * costOfOp);
  profile.reserve -= grant;
  profile.funds += grant;
  if (!isLargeEnoughToCompile(segment)) return;
  segment.promise = promiseOf(segment);
  const int64_t cost = profile.caution * costOfCompiling(segment.tensorCalls);
  segment.plansFrom = segment.promise ? 1 + cost / segment.promise : INT64_MAX;
}

/// Lets the next call compile those segments that are worth it, if the whole function can gain.
void Budget::review(Profile &profile, Translation &translation) const {
  profile.reviewsAt = profile.replays + 1 + profile.replays / 4;
  if (profile.prospect <= 0) return;
  profile.prospect -= profile.prospect / 2;
  const int64_t calls = translation.counts.calls;
  const auto horizon = static_cast<double>(callsOf(profile) + calls);
  int64_t granted = 0;
  translation.cache.forEachSegment([&](Segment &segment) {
    if (segment.planned || segment.runs == 0 || segment.promise == 0) return;
    const int64_t cost = costOfCompiling(segment.tensorCalls);
    const double runs = horizon * static_cast<double>(segment.runs) / static_cast<double>(calls);
    if (runs < static_cast<double>(segment.plansFrom) && !affords(granted + cost)) return;
    segment.plansFrom = 0;
    granted += cost;
  });
}

int64_t Budget::settle(Profile &profile, Translation &translation,
                       llvm::function_ref<void()> call) {
  constexpr int64_t enoughToJudge = 32, toleratedRecordings = 8;
  running = {&profile, &translation, translation.account.gain()};
  call();
  const Call done = std::exchange(running, {});
  if (profile.translation != &translation || !Watcher::current) return 0;
  if (done.records) {
    if (translation.counts.calls > 2 * std::max(profile.replays, toleratedRecordings))
      giveUp(translation);
    return 0;
  }

  const int64_t gain = done.gain() - costOfEntering;
  earn(profile, gain);
  profile.prospect += gain + done.promised;
  if (++profile.replays >= profile.reviewsAt && !settings.translateAll)
    review(profile, translation);
  if (profile.replays >= enoughToJudge && profile.prospect <= 0) giveUp(translation);
  return gain;
}

int64_t Budget::lossBeforeLooking() const {
  constexpr int64_t least = 3'000, most = 100'000, debtPerLoss = 512;
  return settings.translateAll ? 0 : std::clamp((spent - forBets) / debtPerLoss, least, most);
}

bool Budget::admitsLoop(RunningLoop &loop, Frame frame, const Iterations &measured,
                        std::optional<double> left) const {
  /// Not all of the loss can be saved, and a `break` may cut the future short.
  constexpr double margin = 2, futurePerPastInDebt = 16;
  const Work &work = measured.work;
  loop.isRerun |= left && loop.left && *left > *loop.left;
  loop.left = left;
  // Callees that do nearly all the work are translated by themselves.
  if (4 * work.delegated > 3 * work.tensors && !settings.translateAll) return false;
  const bool isGlue = work.translatedTensors > work.tensors;
  const int64_t ops = opsOf(work, measured.count);
  const int64_t cost = costOfCompiling(isGlue ? ops : std::min(ops, mostOps));
  const int64_t arrays = isGlue ? 0 : work.tensors - work.scalarBatches;
  // Machine code takes the whole of a loop over elements, with its Python arithmetic.
  const int64_t interpreted = work.isOnElements() ? measured.instructions : 0;
  const auto perSpan =
      static_cast<double>(interpreted + work.overhead + work.translatedCalls * perTranslatedCall +
                          (arrays ? arrays * (elementsNear(frame) / elementsPerUnit) : 0));
  constexpr int64_t leastOverhead = 100; // A span may have had too few scalars to be counted.
  const auto overhead = static_cast<double>(std::max(work.overhead, leastOverhead));
  const double past = static_cast<double>(loop.loss) / overhead;
  double future = measured.spansIn(left);
  if (!left) future = isInDebt() || isGlue ? past : std::max(past, future);
  if (isInDebt()) future = std::min(future, futurePerPastInDebt * past);

  Profile &profile = loop.profile;
  profile.caution = isInDebt() ? cautionFor(cost) : 1;
  profile.funds = isInDebt() ? std::min(cost, stake) : stake;
  profile.reserve = mostOverrun * cost;
  const bool loads = frameworks().empty() && work.delegated == 0;
  const double needed =
      (margin * static_cast<double>(profile.caution * cost) + (loads ? costOfLoading : 0)) /
      perSpan;
  // A loop of unknown length is looked at again as soon as its past and as much again would do.
  if (const double due = needed / 2 * overhead; !left && due < static_cast<double>(loop.dueAt))
    loop.dueAt = std::max(static_cast<int64_t>(due), loop.loss + loop.loss / 2);
  // What a loop has lost promises more only if its end is unknown, or it is run again and again.
  return future + (!left || loop.isRerun ? past : 0) >= needed || settings.translateAll;
}

int64_t Budget::settleLoop(Profile &profile, Translation &translation,
                           llvm::function_ref<void()> run) {
  running = {&profile, &translation, translation.account.gain()};
  run();
  const Call done = std::exchange(running, {});
  if (Watcher::current) earn(profile, done.gain());
  // Funds may run out on a rare path. CPython then takes that one, and the loop is entered again.
  translation.isGivenUp = false;
  return done.gain() + done.promised - done.misses * costOfRecording;
}

} // namespace sot
