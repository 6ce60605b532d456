// Loops that run as machine code. Until a loop has been translated, and from a side exit to the
// next head, the driver steps through its instructions and notes the types of their results.
#include "opcode/replay/driver.h"

#include "opcode/cpython/native_thread.h"
#include "opcode/native/thread_rules.h"
#include "opcode/replay/observer.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/SaveAndRestore.h>

namespace sot {

namespace {

bool isActive(const Loop *loop) { return loop->status == Loop::Active; }

/// How many values an instruction works on, if its price or its profile depends on them.
int operandCountOf(const Instruction &instruction) {
  switch (instruction.op) {
  case Op::Call: return instruction.arg + 2;
  case Op::Binary: return 2;
  case Op::Unary:
  case Op::GetItem:
  case Op::SetItem:
  case Op::JumpIf:
  case Op::JumpIfOrPop:
  case Op::Truth: return 1;
  default: return 0;
  }
}

bool hasProfiledResult(Op op) {
  return llvm::is_contained(
      {Op::Binary, Op::Unary, Op::GetItem, Op::Call, Op::LoadAttr, Op::GetIter, Op::ForIter}, op);
}

/// The function that machine code would inline for a call, or null. It takes its wrapper's place.
PyObject *prepareInlinedCall(Frame frame, Objects operands) {
  const int position = operands[0] ? 0 : 1;
  PyObject *callable = operands[position];
  PyObject *self = PyMethod_Check(callable) ? PyMethod_GET_SELF(callable) : nullptr;
  PyObject *given = self ? PyMethod_GET_FUNCTION(callable) : callable;
  PyObject *wrapped = loops::unwrapTranslated(given), *function = wrapped ? wrapped : given;
  if (!PyFunction_Check(function) || !loops::canInline(function)) return nullptr;
  if (wrapped)
    frame.exchangeSlot(frame.slotCount() - static_cast<int>(operands.size()) + position,
                       self ? own(PyMethod_New(function, self)) : share(function));
  return function;
}

} // namespace

bool Driver::takesLoop(const Activation &activation) {
  return translation.compilesLoops() && loops::numPy() &&
         translation.loops.activateAround(activation.frame.code(), activation.index);
}

bool Driver::isInNativeLoop(const Activation &activation) {
  if (translation.loops.heads.empty() || replayed || postponed || !translation.compilesLoops() ||
      isTraced())
    return false;
  return llvm::any_of(callersLoops, isActive) ||
         llvm::any_of(translation.loops.loopsOf(activation.frame.code()), [&](const Loop &loop) {
           return isActive(&loop) && loop.body[activation.index];
         });
}

/// Goes on for as long as the frame is in an active loop, its own or a caller's.
Flow Driver::followLoops(Activation &activation) {
  LoopTable &table = translation.loops;
  std::deque<Loop> &own = table.loopsOf(activation.frame.code());
  // Machine code that has left at a head has done all that it can there.
  for (bool mayRun = true;;) {
    auto around = llvm::to_vector<4>(llvm::make_filter_range(callersLoops, isActive));
    for (Loop &loop : own) {
      if (!loop.body[activation.index]) continue;
      if (loop.status == Loop::Cold && !around.empty()) table.activate(loop);
      if (isActive(&loop)) around.push_back(&loop);
      if (loop.status != Loop::Rejected) continue;
      for (Loop *outer : std::exchange(around, {}))
        table.reject(*outer, "a loop in it is not native");
    }
    if (around.empty() || isTraced()) return Flow::Next;
    const llvm::SaveAndRestore nesting(callersLoops, around);
    std::optional<Flow> flow;
    if (around.back()->first == &activation.instruction() && mayRun)
      flow = runNative(activation, around);
    mayRun = !flow;
    if (!flow) flow = stepInLoop(activation, around);
    if (*flow != Flow::Next) return *flow;
  }
}

/// Nothing if it has no machine code for the frame's values.
std::optional<Flow> Driver::runNative(Activation &activation, llvm::ArrayRef<Loop *> around) {
  constexpr int64_t costOfEntry = 40, costOfInput = 3, segmentsAroundIt = 1500;
  LoopTable &table = translation.loops;
  Loop &loop = *around.back();
  const bool isInner = around.size() > 1;
  activation.frame.pointAt(activation.instruction());
  // Were the outer loop left to segments, one would end here and another begin.
  if (isInner && loop.iterations == 0) around.end()[-2]->advantage += segmentsAroundIt;
  if (loop.iterations == 0) loop.firstCall = translation.counts.calls;
  table.noteHead(loop);
  if (!isActive(&loop)) return Flow::Next;

  std::shared_ptr<const loops::Code> code;
  std::unique_ptr<loops::Run> run;
  auto versionOfRun = [&] {
    return llvm::find_if(loop.versions, [&](const Loop::Version &one) { return one.code == code; });
  };
  auto putBack = [&] {
    if (run) run->reset();
    if (const auto version = versionOfRun(); run && version != loop.versions.end())
      version->idle = std::move(run);
    run = nullptr;
  };
  const auto atEnd = llvm::make_scope_exit(putBack);
  auto enter = [&] {
    for (size_t index = loop.versions.size();
         !run && index-- > 0 && index < loop.versions.size();) {
      code = loop.versions[index].code;
      run = std::move(loop.versions[index].idle);
      if (!run) run = std::make_unique<loops::Run>(*code, table.profile);
      if (!run->enter(activation.frame)) putBack();
    }
  };
  enter();
  const auto fitting = run ? versionOfRun() : loop.versions.end();
  if (table.isDue(loop, isInner, fitting == loop.versions.end() ? nullptr : &*fitting) &&
      (!translation.sponsor || table.isOverdue(loop) || translation.sponsor->paysFor(loop))) {
    putBack();
    compileLoop(activation, around);
    enter();
  }
  if (!run) return isActive(&loop) ? std::nullopt : std::optional(Flow::Next);

  if (Profiler *timing = profiler()) timing->runsLoop(activation);
  DeoptState deopt;
  stack.advance();
  loops::Outcome outcome =
      run->execute(deopt, {[] { return threadsOfPool(*loops::numPy()); }, table.isForced});
  putBack();
  outcome.gain -= costOfEntry + costOfInput * std::ssize(code->inputs);
  table.noteRun(loop, outcome);
  // Entering and leaving are then much of its time, which the loops around it could save.
  constexpr int64_t littleFuel = 600'000, stepsOfShortRun = 3'000;
  // Long runs pay for compiling those loops, which threads may then share.
  constexpr int64_t stepsOfEntry = 100, fuelPerStep = 400'000;
  const int64_t steps =
      outcome.fuel < littleFuel ? stepsOfShortRun : stepsOfEntry + outcome.fuel / fuelPerStep;
  for (Loop *outer : around.drop_back()) outer->steps += outer->versions.empty() ? steps : 0;
  translation.account.addRun(outcome.gain);
  gained += outcome.gain;
  bool forReal = false;
  const Flow flow = restore(activation, deopt, 0, forReal);
  poll();
  return flow;
}

void Driver::compileLoop(Activation &activation, llvm::ArrayRef<Loop *> around) {
  if (NativeThread::enter().stackRoom() != StackRoom::Ample) return;
  const loops::Code *code = nullptr;
  auto compile = [&] { code = translation.loops.translate(*around.back(), activation.frame); };
  if (Profiler *timing = profiler())
    timing->during(Part::Compilation, compile);
  else
    compile();
  if (!code) return;
  // An older segment that ends in the loop would do some of it on every call.
  const Loop &loop = *around.back();
  translation.cache.forEachSegment([&](Segment &segment) {
    segment.retired |= segment.serial <= loop.latestSegment &&
                       llvm::any_of(segment.exits.back().frames, [&](const FrameState &state) {
                         return state.code == activation.frame.code() && loop.body[state.index];
                       });
  });
  servedFromCache = false;
  ++translation.counts.translations;
  Observer::notify(&Observer::compiledLoop, loop, *code);
  // The loops around it now have little to gain, unless they turn very often.
  constexpr int64_t delay = 20'000;
  for (Loop *outer : around.drop_back()) outer->steps = -delay;
}

Flow Driver::stepInLoop(Activation &activation, llvm::ArrayRef<Loop *> around) {
  LoopTable &table = translation.loops;
  const Instruction &instruction = activation.instruction();
  Frame frame = activation.frame;
  const int index = activation.index;
  const ObjectList operands = topOf(frame, operandCountOf(instruction));
  if (instruction.op == Op::GetItem || instruction.op == Op::SetItem)
    table.profile.noteKey(instruction, operands[0]);
  else
    table.profile.noteOperands(instruction, operands);
  for (Loop *outer : around.drop_back()) {
    ++outer->steps;
    ++outer->stepsTaken;
  }
  table.noteStep(*around.back(), instruction, operands);

  constexpr int deepestSteps = 12;
  const bool mayNest = instruction.op == Op::Call && activation.depth < deepestSteps &&
                       NativeThread::enter().stackRoom() == StackRoom::Ample;
  PyObject *function = mayNest ? prepareInlinedCall(frame, operands) : nullptr;
  const Flow flow = function ? stepInto(activation, function) : step(activation);
  if (flow != Flow::Next || activation.index != index + 1) return flow;
  if (instruction.op == Op::Unpack) {
    ObjectList items = topOf(frame, instruction.arg);
    std::ranges::reverse(items);
    table.profile.noteResult(instruction, makeTuple(items));
  } else if (hasProfiledResult(instruction.op) && !function) {
    table.noteResult(*around.back(), instruction, frame.peek(1));
  }
  return flow;
}

} // namespace sot
