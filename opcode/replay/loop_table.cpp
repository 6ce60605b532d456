#include "opcode/replay/loop_table.h"

#include "graph/compile.h"
#include "opcode/cpython/fault.h"
#include "opcode/cpython/loop_nest.h"
#include "opcode/loops/tensors.h"
#include "opcode/segment/segment.h"
#include "opcode/tensors/numpy/api.h"

namespace sot {

namespace {

constexpr const char *hasLargeArrays = "fused kernels do its work on arrays faster";
constexpr const char *leavesTooOften = "too little of it runs as machine code";
constexpr int mostTranslations = 12;
constexpr int64_t toleratedLoss = 400'000, mostStepsInVain = 200'000;
/// Segments fuse across statements and use threads, but each costs a lookup and a launch.
constexpr int64_t costOfSegment = 1000, costOfView = 100, costOfSite = 20,
                  elementsPerNanosecond = 8;

int64_t elementsOf(PyObject *object) {
  return object && PyArray_Check(object) ? PyArray_SIZE(asArray(object)) : 0;
}

/// For a function that a segment would fuse, and that a native loop calls in full: PyTorch's, or
/// NumPy's along an axis.
int64_t costOfLibraryCall(const Instruction &call, Objects operands) {
  constexpr int64_t ofTensors = 400, alongAxis = 2500, fewElements = 32;
  const OpSpec *spec = findSpec(operands[operands[0] ? 0 : 1]);
  if (!spec || spec->kind != CallKind::Tensor) return 0;
  if (spec->framework != loops::numPy()) return ofTensors;
  const bool namesAxis = call.object && llvm::is_contained(itemsOf(call.object), SOT_NAME("axis"));
  return spec->lower && namesAxis &&
                 llvm::any_of(operands,
                              [](PyObject *operand) { return elementsOf(operand) > fewElements; })
             ? alongAxis
             : 0;
}

} // namespace

std::deque<Loop> &LoopTable::loopsOf(PyCodeObject *code) {
  if (std::deque<Loop> *known = byCode.lookup(code)) return *known;
  const DecodedCode &decoded = decode(code);
  std::deque<Loop> &found = all.emplace_back();
  const LoopNest &nest = loopNestOf(code);
  for (int head = 0; head < std::ssize(nest.isHead); ++head)
    if (llvm::BitVector body = nest.isHead[head] ? loopBody(decoded, head) : llvm::BitVector();
        body.any())
      found.push_back({share(code), head, &decoded.instructions[head], std::move(body)});
  codes.push_back(share(code));
  return *(byCode[code] = &found);
}

void LoopTable::forEach(llvm::function_ref<void(const Loop &)> visit) const {
  // By index, since a visitor that runs Python lets other threads add more.
  for (size_t index = 0; index < all.size(); ++index) llvm::for_each(all[index], visit);
}

bool LoopTable::covers(const void *code,
                       llvm::function_ref<bool(int, const Instruction &)> test) const {
  const auto found = byCode.find(code);
  return found != byCode.end() && llvm::any_of(*found->second, [&](const Loop &loop) {
           return !loop.versions.empty() && llvm::any_of(loop.body.set_bits(), [&](int index) {
             return test(index, loop.first[index - loop.head]);
           });
         });
}

bool LoopTable::activateAround(PyCodeObject *code, int index) {
  bool isActive = false;
  for (Loop &loop : llvm::reverse(loopsOf(code))) {
    if (!loop.body[index]) continue;
    if (loop.status == Loop::Rejected) break;
    activate(loop);
    isActive = true;
  }
  return isActive;
}

void LoopTable::activate(Loop &loop) {
  if (std::exchange(loop.status, Loop::Active) == Loop::Cold)
    loop.latestSegment = Segment::latestSerial;
  heads.insert(loop.first);
}

void LoopTable::reject(Loop &loop, const char *reason) {
  loop.status = Loop::Rejected;
  loop.rejection = reason;
  loop.versions.clear();
  heads.erase(loop.first);
  // Unrolling so many single numbers would only put off the verdict on its segments.
  if (!loop.makesArrays && loop.translations > 0) cutLoops.insert(loop.first);
}

void LoopTable::noteStep(Loop &loop, const Instruction &instruction, Objects operands) {
  ++loop.steps;
  ++loop.stepsTaken;
  profiledSteps += loop.versions.empty();
  if (isForced) return;
  if (loop.versions.empty() ? loop.stepsTaken > mostStepsInVain
                            : (loop.balance -= costOfStep) < -toleratedLoss)
    return reject(loop, leavesTooOften);
  const Op op = instruction.op;
  const bool branches = op == Op::JumpIf || op == Op::JumpIfOrPop || op == Op::Truth;
  if (&instruction == loop.first || (branches && isTensor(operands[0])))
    loop.advantage += costOfSegment;
  if (op == Op::Call) loop.advantage -= costOfLibraryCall(instruction, operands);
  // A reduction gains less from fusion than a chain does, and a product nothing.
  if (op == Op::Call && !llvm::is_contained(operands, SOT_IMPORT("builtins", "len")))
    for (PyObject *operand : operands)
      loop.advantage -= elementsOf(operand) / 4 / elementsPerNanosecond;
}

void LoopTable::noteResult(Loop &loop, const Instruction &instruction, PyObject *result) {
  profile.noteResult(instruction, result);
  if (const Framework *framework = frameworkOf(result); framework && framework != loops::numPy()) {
    const loops::Type *type = loops::classifyTensor(result);
    const bool computes = llvm::is_contained({Op::Call, Op::Binary, Op::Unary}, instruction.op);
    loop.makesArrays = true;
    if (!type) return reject(loop, "a tensor is not a plain one on the CPU, or needs a gradient");
    if (computes && type->rank > 0 && !isForced) return reject(loop, hasLargeArrays);
  }
  loop.makesArrays |= elementsOf(result) > 0 && instruction.op != Op::LoadAttr;
  if (elementsOf(result) && profile[instruction].arrays > 0)
    loop.advantage -= costOfSite + elementsOf(result) / elementsPerNanosecond;
  if (instruction.op == Op::GetItem && elementsOf(result)) loop.advantage += costOfView;
}

void LoopTable::noteHead(Loop &loop) {
  constexpr int64_t hopeless = -20'000;
  ++loop.iterations;
  // Anywhere else, segments would have to begin at a place that has none.
  if (loop.versions.empty() && loop.advantage < hopeless && !isForced) reject(loop, hasLargeArrays);
}

void LoopTable::noteRun(Loop &loop, const loops::Outcome &outcome) {
  constexpr int64_t manyElements = 1 << 20, elementsPerFuel = 100, mostCredit = 4'000'000;
  ++loop.runs;
  loop.sideExits += !outcome.isOrderly;
  loop.sharedIterations += outcome.sharedIterations;
  // A long good run must not pay for ever for a change for the worse.
  loop.balance = std::min(loop.balance + outcome.gain, mostCredit);
  if (!isForced && loop.balance < -toleratedLoss) return reject(loop, leavesTooOften);
  // Its arrays have grown.
  if (!isForced && outcome.elements > std::max(manyElements, elementsPerFuel * outcome.fuel))
    reject(loop, hasLargeArrays);
}

bool LoopTable::isDue(const Loop &loop, bool isInner, const Loop::Version *fitting) const {
  // An inner loop waits for the one around it, which takes it in, until the steps have cost a part
  // of what compiling does.
  constexpr int64_t stepsOfOuter = 2'000, stepsOfInner = 30'000;
  if (loop.translations >= mostTranslations || loop.iterations < 2 ||
      (fitting && fitting->profileVersion == profile.version()))
    return false;
  if (isForced) return loop.iterations >= (isInner ? 6 : 2) + loop.translations;
  return loop.steps >= (isInner ? stepsOfInner : stepsOfOuter) << std::min(loop.translations, 4);
}

bool LoopTable::isOverdue(const Loop &loop) const {
  return isForced || loop.stepsTaken >= mostStepsInVain / 2;
}

const loops::Code *LoopTable::translate(Loop &loop, Frame frame) {
  ++loop.translations;
  loop.steps = loop.stepsTaken = loop.iterations = 0;
  if (!isForced && loop.versions.empty() && loop.advantage < 0)
    return reject(loop, hasLargeArrays), nullptr;
  if (!graph::canCompile()) return reject(loop, "the system forbids machine code"), nullptr;
  const int64_t profileVersion = profile.version();
  loops::Translated translated;
  try {
    translated = loops::translateLoop(frame, loop.head, profile, exitPeriod);
    if (translated.code) translated.code->machineCode = graph::compile(translated.code->function);
  } catch (const std::bad_alloc &) {
    return reject(loop, "memory ran out while it was compiled"), nullptr;
  } catch (const std::exception &fault) {
    reportFault(fault.what());
    return reject(loop, "an internal fault"), nullptr;
  }
  // Another thread may have given it up meanwhile.
  if (loop.status != Loop::Active) return nullptr;
  loop.declined = std::move(translated.declined);
  if (translated.code) {
    translated.code->function = {};
    return loop.versions
        .emplace_back(Loop::Version{std::move(translated.code), nullptr, profileVersion})
        .code.get();
  }
  constexpr int patience = 3;
  const bool mayLearn = llvm::any_of(loop.declined, std::mem_fn(&loops::Declined::lacksProfile));
  if (loop.versions.empty() && (!mayLearn || loop.translations >= patience))
    reject(loop, "no iteration can run as machine code to its end");
  return nullptr;
}

} // namespace sot
