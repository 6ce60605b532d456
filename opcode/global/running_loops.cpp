#include "opcode/global/running_loops.h"

#include "opcode/cpython/back_edges.h"
#include "opcode/cpython/loop_nest.h"
#include "opcode/cpython/watch.h"
#include "opcode/global/allocations.h"
#include "opcode/global/state.h"
#include "opcode/replay/translated.h"

#include <llvm/ADT/ScopeExit.h>

namespace sot::global {

namespace {

/// A loop that is further from the tensors gains next to nothing over the functions in between.
constexpr int mostFramesAbove = 8;
/// A watch settles for an inner loop after this many visits to heads, or half these tensors.
constexpr int64_t mostVisits = 128, mostTensorsWatched = 1024;
constexpr int64_t fewestEvents = 256, mostEvents = 8'000;
/// How much more a loop must have lost for the next look, after one that came to nothing.
constexpr int64_t backoff = 4;
constexpr int64_t costOfWatch = 500, costOfEvent = 10, costOfDecodingUnit = 8;

/// How many items an iterator has left, if it can tell without running Python code.
std::optional<int64_t> itemsLeft(PyObject *iterator, int depth = 0) {
  constexpr int deepest = 2; // As in `enumerate(zip(a, b))`.
  PyTypeObject *type = iterator ? Py_TYPE(iterator) : nullptr;
  if ((type == &PyEnum_Type || type == &PyZip_Type) && depth < deepest) {
    std::optional<int64_t> fewest;
    auto consider = [&](PyObject *part) {
      if (const auto left = itemsLeft(part, depth + 1))
        fewest = std::min(*left, fewest.value_or(*left));
    };
    forEachReferent(iterator, [&](PyObject *part) {
      for (PyObject *source : PyTuple_CheckExact(part) ? itemsOf(part) : Objects(part))
        consider(source);
    });
    return fewest;
  }
  bool knows = llvm::is_contained(
      {&PyRangeIter_Type, &PyListIter_Type, &PyListRevIter_Type, &PyTupleIter_Type}, type);
  if (type == &PySeqIter_Type)
    forEachReferent(iterator, [&](PyObject *source) { knows = isWatchedType(Py_TYPE(source)); });
  const Py_ssize_t left = knows ? PyObject_LengthHint(iterator, 0) : -1;
  if (left < 0) PyErr_Clear();
  return left < 0 ? std::nullopt : std::optional<int64_t>(left);
}

/// How often the frame will still come to `head`, having come `seen` times in this run of its loop.
std::optional<double> visitsLeft(Frame frame, int head, int64_t seen) {
  const DecodedCode &code = decode(frame.code());
  if (code.instructions[head].op != Op::ForIter) return std::nullopt;
  const int own = frame.slotCount() - iteratorSlots;
  const std::optional<int64_t> left = itemsLeft(frame.slot(own));
  if (!left) return std::nullopt;
  double visits = static_cast<double>(*left) + static_cast<double>(seen);
  for (int slot = code.localCount; slot < own; ++slot)
    visits *= 1 + static_cast<double>(itemsLeft(frame.slot(slot)).value_or(0));
  return visits - static_cast<double>(seen);
}

/// Runs the rest of a loop translated. Gives what a `BackEdgeListener` returns.
bool enter(RunningLoop &loop, Frame frame, int head, std::optional<double> left) {
  const Object translated = Object::steal(tryCall(loop.profile.translated, {}));
  if (!translated) return false;
  if (translated == Py_None) {
    loop = {loop.head, loop.mayEndEarly};
    return true;
  }
  Thread &thread = thisThread;
  Translation &translation = *loop.profile.translation;
  const Unwatched unwatched;
  const Work before = thread.work;
  bool succeeded = true;
  const int64_t worth = shared.budget.settleLoop(
      loop.profile, translation, [&] { succeeded = runLoop(translated, frame, head); });
  // To the functions around it the call must look as it would in CPython, or they never get hot.
  thread.work = before + loop.measured.times(loop.measured.spansIn(left));

  constexpr int64_t toleratedLoss = 300'000;
  loop.balance += worth - costOfWatch;
  const bool pays = worth > costOfWatch || loop.balance > -toleratedLoss;
  loop.dueAt = translation.gainsNothing() ? INT64_MAX : pays ? 0 : 2 * loop.loss;
  return succeeded;
}

void postpone(RunningLoop &loop) { loop.dueAt = backoff * std::max(loop.loss, overheadPerSample); }

class LoopWatch final : public BackEdgeListener {
public:
  void begin(std::shared_ptr<RunningLoop> due, Frame frame) {
    postpone(*due);
    shared.budget.charge(costOfWatch);
    // In debt, looking may cost a twentieth of what the loop has lost.
    const int64_t events = shared.budget.isInDebt()
                               ? std::min(due->loss / (20 * costOfEvent), mostEvents)
                               : mostEvents;
    if (!surveyStack() || !watchBackEdges(frame, *this, std::max(events, fewestEvents))) return;
    loop = std::move(due);
    owner = &thisThread;
    start = thisThread.work;
    visits = samples = instructions = 0;
    marks.clear();
  }

  void noteSample() {
    // Only other threads can tell that the frame's own has stopped making tensors.
    constexpr int64_t mostSamples = 512;
    if (loop && (++samples > mostSamples ||
                 (owner == &thisThread && tensorsWatched() > mostTensorsWatched)))
      unwatchBackEdges();
  }
  bool isOn(const RunningLoop &other) const { return loop.get() == &other; }
  bool isOn() const { return loop != nullptr; }

private:
  /// The first visit to a head since the latest to one further out.
  struct Mark {
    int head;
    Work work;
    int64_t instructions = 0, iterations = 0;
  };

  int64_t tensorsWatched() const { return thisThread.work.tensors - start.tensors; }

  /// Notes a visit, and gives the iterations of its loop if there are enough to judge by.
  std::optional<Iterations> measure(Frame frame, int head) {
    constexpr int64_t fewestTensors = 2, fewestBatches = 8, patienceWithWhile = 8;
    constexpr int longestPath = 200;
    ++visits;
    instructions += std::min(loopNestOf(frame.code()).length[head], longestPath);
    const Mark now{head, thisThread.work, instructions};
    while (!marks.empty() && marks.back().head > head) marks.pop_back();
    if (marks.empty() || marks.back().head != head) {
      marks.push_back(now);
      return std::nullopt;
    }
    Mark &mark = marks.back();
    const Iterations measured{++mark.iterations, now.work - mark.work,
                              instructions - mark.instructions, head != loop->head};
    const Work &work = measured.work;
    if (work.discoveries > 0) mark = now;
    const bool isEnough =
        work.tensors - work.scalarBatches + work.translatedTensors >= fewestTensors ||
        work.scalarBatches >= fewestBatches ||
        ((visits >= mostVisits || isWatchLate()) && (now.work - start).isOnElements());
    // A `for` further out may tell how much is left.
    const bool isFor = decode(frame.code()).instructions[head].op == Op::ForIter;
    const bool awaitsOuter = head != loop->head && !isWatchLate() &&
                             visits < mostVisits * (isFor ? 1 : patienceWithWhile) &&
                             2 * tensorsWatched() < mostTensorsWatched;
    if (settings.translateAll || (work.discoveries == 0 && isEnough && !awaitsOuter))
      return measured;
    return std::nullopt;
  }

  bool decide(Frame frame, int head) {
    const std::shared_ptr<RunningLoop> watched = loop;
    Profile &profile = watched->profile;
    if (loopNestOf(frame.code()).outermost[head] != watched->head) {
      unwatchBackEdges();
      return true;
    }
    const bool isNew = profile.role == Profile::Candidate;
    const std::optional<Iterations> measured = isNew ? measure(frame, head) : watched->measured;
    if (!measured) return true;
    unwatchBackEdges();
    if (!mayTranslate()) return true;
    frame.makeIterators();
    const std::optional<double> left = visitsLeft(frame, head, isNew ? measured->count : 0);
    if (isNew) {
      if (!shared.budget.admitsLoop(*watched, frame, *measured, left)) return true;
      watched->measured = *measured;
      if (!promote(profile, frame)) return false;
    }
    return profile.role != Profile::Translated || enter(*watched, frame, head, left);
  }

  bool onBackEdge(Frame frame, int head) noexcept override {
    try {
      return decide(frame, head);
    } catch (...) {
      // Memory has run out before the frame was touched.
      PyErr_Clear();
      return true;
    }
  }

  void onWatchEnded(int64_t events) noexcept override {
    shared.budget.charge(events * costOfEvent);
    postpone(*std::exchange(loop, nullptr));
  }

  std::shared_ptr<RunningLoop> loop;
  const Thread *owner = nullptr;
  Work start;
  int64_t visits = 0, samples = 0, instructions = 0;
  llvm::SmallVector<Mark, 4> marks;
};

/// It is never destroyed, since other threads may outlive `main`.
LoopWatch &loopWatch() {
  static auto *const watch = new LoopWatch;
  return *watch;
}

/// Whether a `break`, a `return` or a `yield` leads out of an outermost loop.
bool mayEndEarly(PyCodeObject *code, int head) {
  const llvm::ArrayRef<Instruction> instructions = decode(code).instructions;
  const std::vector<int> &outermost = loopNestOf(code).outermost;
  auto leadsOut = [&](int index) {
    if (outermost[index] == head) return false;
    const auto *end = llvm::find_if(instructions.drop_front(index), [](const Instruction &next) {
      return next.target >= 0 || llvm::is_contained({Op::Return, Op::Raise, Op::Reraise}, next.op);
    });
    return end != instructions.end() && end->op != Op::Raise && end->op != Op::Reraise;
  };
  for (int index = head + 1; index < std::ssize(instructions); ++index) {
    const Instruction &branch = instructions[index];
    if (outermost[index] == head && (branch.op == Op::JumpIf || branch.op == Op::JumpIfNone) &&
        (leadsOut(index + 1) || leadsOut(branch.target)))
      return true;
  }
  return false;
}

/// The outermost loop that a frame is in, or null.
std::shared_ptr<RunningLoop> loopAround(Frame frame, Profile &profile) {
  if (!std::exchange(profile.isDecoded, true))
    shared.budget.charge(Py_SIZE(frame.code()) * costOfDecodingUnit);
  const int head = loopNestOf(frame.code()).outermost[frame.runningIndex(decode(frame.code()))];
  if (head < 0) return nullptr;
  for (const std::shared_ptr<RunningLoop> &loop : profile.loops)
    if (loop->head == head) return loop;
  return profile.loops.emplace_back(
      std::make_shared<RunningLoop>(RunningLoop{head, mayEndEarly(frame.code(), head)}));
}

/// Visits the innermost frames whose loops may be entered, and watches the outermost one for which
/// `dueLoop` gives a loop.
void watchOutermost(llvm::function_ref<std::shared_ptr<RunningLoop>(Frame, Profile &)> dueLoop) {
  // Decoding makes objects, and the collector would run finalisers.
  const auto collect = llvm::make_scope_exit([wasOn = PyGC_Disable()] {
    if (wasOn) PyGC_Enable();
  });
  const SavedError saved;
  try {
    std::optional<std::pair<std::shared_ptr<RunningLoop>, Frame>> found;
    int depth = 0;
    forEachRunningFrame([&](Frame frame) {
      Profile *profile = profileOf(frame);
      if (!profile || profile->role == Profile::Sealed) return false;
      if (std::shared_ptr<RunningLoop> loop =
              profile->entersLoops ? dueLoop(frame, *profile) : nullptr)
        found.emplace(std::move(loop), frame);
      return !profile->isBarren() && ++depth < mostFramesAbove;
    });
    if (found && !loopWatch().isOn()) loopWatch().begin(found->first, found->second);
  } catch (...) {
    PyErr_Clear();
  }
}

/// How many samples this one stands for, or zero. Code that has had very many gets fewer.
int64_t weightOfSample() {
  constexpr int64_t samplesPerWeight = 64, mostWeight = 16;
  int64_t weight = 1;
  forEachRunningFrame([&](Frame frame) {
    if (Profile *profile = profileOf(frame)) {
      const int64_t due =
          std::min(profile->sampledLoss / (samplesPerWeight * overheadPerSample), mostWeight);
      weight = ++profile->heldSamples < due ? 0 : std::exchange(profile->heldSamples, 0);
    }
    return false;
  });
  return weight;
}

} // namespace

void sampleLoops() noexcept {
  constexpr int mostSamplesInCall = 4;
  loopWatch().noteSample();
  const int64_t loss = overheadPerSample * (settings.translateAll ? 1 : weightOfSample());
  if (loss == 0) return;
  bool hasInnerLoop = false;
  const int64_t least = shared.budget.lossBeforeLooking();
  watchOutermost([&](Frame frame, Profile &profile) -> std::shared_ptr<RunningLoop> {
    profile.sampledLoss += loss;
    if (!profile.isDecoded && profile.sampledLoss < least) return nullptr;
    std::shared_ptr<RunningLoop> loop = loopAround(frame, profile);
    if (!loop) return nullptr;
    loop->loss += loss;
    const int position = frame.runningIndex(decode(frame.code()));
    const int previous = std::exchange(loop->position, position);
    loop->samplesThere = previous < 0 ? mostSamplesInCall
                         : previous == position
                             ? std::min(loop->samplesThere + 1, mostSamplesInCall)
                             : 0;
    // A loop that stays in one call would be long in coming to its head.
    if (std::exchange(hasInnerLoop, true) && loop->samplesThere == mostSamplesInCall) {
      if (loopWatch().isOn(*loop)) unwatchBackEdges();
      return nullptr;
    }
    const bool isDue = loop->loss >= loop->dueAt &&
                       (loop->loss >= least || loop->profile.role == Profile::Translated);
    return isDue ? loop : nullptr;
  });
}

bool isWatchingLoop() noexcept { return loopWatch().isOn(); }

void lookAtCallingLoop() noexcept {
  if (shared.budget.isInDebt() || loopWatch().isOn()) return;
  bool isCaller = true;
  watchOutermost([&](Frame frame, Profile &profile) -> std::shared_ptr<RunningLoop> {
    std::shared_ptr<RunningLoop> loop =
        std::exchange(isCaller, false) ? loopAround(frame, profile) : nullptr;
    return loop && loop->dueAt == 0 ? loop : nullptr;
  });
}

} // namespace sot::global
