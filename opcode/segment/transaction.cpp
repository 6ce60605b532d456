#include "opcode/segment/transaction.h"

#include "graph/runtime/clock.h"

namespace sot {

namespace {

bool stillIs(PyObject *found, const Operand &expected, const Registers &registers) {
  if (expected.kind == Operand::Kept) return true;
  if (!found || expected.kind == Operand::Null) return !found && expected.kind == Operand::Null;
  // A register that has been released is of no further use to the program.
  const Object value = evaluate(expected, registers);
  return !value || sameConstant(found, value);
}

/// For a list its items, for a set its members, and for a dict its keys and values in turn.
bool stillHolds(PyObject *container, const Operands &contents, const Registers &registers) {
  const Py_ssize_t stride = PyDict_Check(container) ? 2 : 1;
  if (containerLength(container) * stride != std::ssize(contents)) return false;
  if (PyList_Check(container))
    return llvm::all_of(llvm::enumerate(contents), [&](const auto &entry) {
      return stillIs(itemsOf(container)[entry.index()], entry.value(), registers);
    });
  const Object keys = keysOf(container);
  return llvm::all_of(llvm::enumerate(itemsOf(keys)), [&](const auto &key) {
    const Operand *expected = &contents[key.index() * stride];
    return stillIs(key.value(), expected[0], registers) &&
           (stride == 1 || stillIs(dictItem(container, key.value()), expected[1], registers));
  });
}

bool isFilled(const Operand &operand, const Registers &registers) {
  bool filled = true;
  operand.walk([&](const Operand &part) {
    filled &= part.kind != Operand::Register || registers.values[part.index];
  });
  return filled;
}

int64_t coarseNanoseconds() { return graph::nanoseconds(CLOCK_MONOTONIC_COARSE); }

} // namespace

void Transaction::watchForPython() {
  canary.place();
  checkedAt = coarseNanoseconds();
}

/// Unless the step can call the program's own Python, as a warning does, it was nearly always the
/// framework's. So where reading again is expensive it is done only now and then. That finds
/// nothing in a program without races, whose results no clock decides.
void Transaction::notePython(const Step *step) {
  constexpr int64_t fewReads = 256, nanosecondsPerRead = 2000;
  const int64_t reads = std::ssize(rereads);
  ranPython = true;
  canary.place();
  const bool isDue =
      step && (reads <= fewReads || step->mayRunAnything() || step->issuesWarnings());
  if (!isDue && coarseNanoseconds() - checkedAt <= nanosecondsPerRead * reads) return;
  checkedAt = coarseNanoseconds();
  noteForeignCode();
}

bool Transaction::isStale(const Reread &read, int64_t begin) {
  if (read.last <= begin || read.until <= committed) return false;
  conflictAt = std::max(read.first, begin + 1);
  if (read.from > committed) return read.blindFrom <= committed;
  const Guard &source = read.source;
  if (!isFilled(source.holder, registers) ||
      (source.argument && !isFilled(*source.argument, registers)))
    return false;
  return source.read == Guard::Holder
             ? !stillHolds(peek(source.holder, registers), *read.value.items, registers)
             : !stillIs(readFor(source, {}, registers), read.value, registers);
}

bool Transaction::check(int64_t begin, int64_t end) {
  const std::vector<uint32_t> &overwritten = segment.overwritten;
  // A lost update is the worst outcome, so these are read again after any Python code.
  while (nextOverwritten < overwritten.size() && rereads[overwritten[nextOverwritten]].last < begin)
    ++nextOverwritten;
  for (const uint32_t index : llvm::drop_begin(overwritten, nextOverwritten)) {
    if (rereads[index].last > end) break;
    if (isStale(rereads[index], begin)) return false;
  }
  if (!disturbed && !disturbedSinceCheck) return true;

  disturbed = true;
  switches = threadSwitches();
  if (disturbedSinceCheck) {
    llvm::erase_if(lasting, [&](uint32_t index) { return rereads[index].last <= begin; });
    // Those that were checked for a region which was then refused wait for their turn again.
    auto *ahead =
        llvm::find_if(lasting, [&](uint32_t index) { return rereads[index].first > end; });
    if (ahead != lasting.end()) nextUnchecked = *ahead;
    lasting.erase(ahead, lasting.end());
    if (llvm::any_of(lasting, [&](uint32_t index) { return isStale(rereads[index], begin); }))
      return false;
  }
  for (; nextUnchecked < rereads.size() && rereads[nextUnchecked].first <= end; ++nextUnchecked) {
    if (isStale(rereads[nextUnchecked], begin)) return false;
    if (rereads[nextUnchecked].last > begin) lasting.push_back(nextUnchecked);
  }
  disturbedSinceCheck = false;
  return true;
}

void Transaction::performUpTo(int exit) {
  while (committed < exit)
    for (const Store &store : segment.exits[++committed].stores)
      if (store.neededUntil > exit) perform(store, registers);
}

size_t nextCommitPoint(const Segment &segment, size_t begin) {
  // The variables that are bound at such a point must be written to memory. That is outweighed
  // by much work, and costs nothing after hardly any.
  constexpr size_t manySteps = 32, mostSteps = 2048;
  constexpr int64_t fewElements = 1 << 12, longStep = 1 << 20, manyElements = 1 << 24;
  const std::vector<Step> &steps = segment.steps;
  const auto tryEnd = std::ranges::upper_bound(segment.tryEnds, begin);
  const size_t limit = tryEnd == segment.tryEnds.end() ? steps.size() : *tryEnd;
  if (segment.exits.size() == 1) return limit;
  size_t latest = begin, latestWrite = begin;
  int64_t elements = 0;
  for (size_t position = begin; position < std::min(limit, begin + mostSteps); ++position) {
    if (position > begin) {
      for (int exit = steps[position - 1].exitBefore; exit < steps[position].exitBefore;)
        if (segment.exits[++exit].isCommitPoint()) latest = position;
      if (steps[position - 1].writesLiveIn) latestWrite = position;
    }
    if (latest > begin && position - begin >= manySteps && elements >= manyElements) return latest;
    const int64_t next = elementsTouchedBy(steps[position], segment, segment.hints);
    if (std::max(latest, latestWrite) > begin && elements < fewElements && next >= longStep)
      return std::max(latest, latestWrite);
    elements += next;
  }
  return limit;
}

} // namespace sot
