// Short loops whose iterations get code of their own: all of them, or only the first.
#include "opcode/loops/translate/translator.h"

namespace sot::loops {

namespace {

/// Both bound the time that compiling takes.
constexpr int64_t mostUnrolledInstructions = 360, mostPeeledInstructions = 420;

/// Whether it is inlined, or needs the runtime.
bool isCostly(const Instruction &instruction, const Observed &seen) {
  // A call whose result has not been noted is one that is inlined.
  if (seen.arrays > 0 || (instruction.op == Op::Call && seen.results.empty())) return true;
  if (instruction.op == Op::LoadAttr || instruction.op == Op::GetIter) return false;
  return llvm::any_of(seen.results, [&](const Type *type) {
    return !type->is(Kind::Number) && !type->is(Kind::Tuple) && !type->is(Kind::Range) &&
           !(type->is(Kind::Array) && instruction.op == Op::GetItem);
  });
}

} // namespace

const Translator::ShortLoop &Translator::shortLoopAt(int loopHead) {
  const ControlFlow &flow = *level().flow;
  const auto &instructions = flow.code.instructions;
  const auto [found, isNew] = shortLoops.try_emplace(&instructions[loopHead]);
  ShortLoop &loop = found->second;
  if (!isNew) return loop;
  loop.body = loopBody(flow.code, loopHead);
  int64_t size = 0;
  llvm::BitVector left = loop.body;
  for (int index = left.find_first(); index >= 0; index = left.find_next(index)) {
    if (isCostly(instructions[index], profile[instructions[index]])) return loop;
    if (index == loopHead || !flow.isHead(index)) {
      loop.branches |= index != loopHead && successorsOf(flow.code, index).size() > 1;
      ++size;
      continue;
    }
    const ShortLoop &inner = shortLoopAt(index);
    if (inner.iterations == 0) return loop;
    loop.branches |= inner.branches;
    size += inner.size * inner.iterations;
    left.reset(inner.body);
  }
  loop.size = size;

  const int start = loopHead - iteratorSlots;
  if (start < 1 || instructions[loopHead].op != Op::ForIter ||
      instructions[start].op != Op::GetIter)
    return loop;
  if (const Instruction &source = instructions[start - 1];
      source.op == Op::LoadConst && PyTuple_CheckExact(source.object) && !flow.merges(start))
    loop.items = source.object;
  const int64_t count = loop.items ? Py_SIZE(loop.items) : profile[instructions[start]].fixedLength;
  if (count > 0 && count * size <= mostUnrolledInstructions)
    loop.iterations = static_cast<int>(count);
  return loop;
}

/// After one iteration, a short loop's temporaries have their types and its invariant checks have
/// passed. The other iterations then need no code for either.
bool Translator::peels(int loopHead) {
  return shortLoopAt(loopHead).size <= mostPeeledInstructions;
}

/// The loop around an unrolled one becomes an innermost loop, which may take vectors.
void Translator::beginUnrolling(const Value &iterator) {
  using enum graph::Op;
  const int loopHead = level().index + iteratorSlots;
  if (!level().flow->isHead(loopHead)) return;
  const ShortLoop &loop = shortLoopAt(loopHead);
  if (loop.iterations == 0) return;
  if (!loop.items) {
    if (!iterator.is(Kind::Counter) || !iterator.type->step) return;
    const Id span = out.apply(Sub, {iterator.fields[RangeStop], iterator.fields[RangeStart]});
    require(hasNext(iterator));
    require(out.apply(Equal, {span, out.integer(loop.iterations * iterator.type->step)}));
  }
  forgetLoopsLeft();
  level().unrolled.push_back({loopHead, loop.iterations});
}

bool Translator::isUnrolledHead() {
  return !level().unrolled.empty() && level().unrolled.back().head == level().index;
}

/// Without a merge, checks are shared and constants stay known.
bool Translator::runsStraightOn() {
  forgetLoopsLeft();
  if (!isUnrolledHead()) return false;
  path.hasLooped = false;
  return !shortLoopAt(level().index).branches && !path.wantsMerge;
}

void Translator::forgetLoopsLeft() {
  Frames::Level &here = level();
  auto isLeft = [&](int loopHead) { return !shortLoopAt(loopHead).body[here.index]; };
  while (!here.unrolled.empty() && isLeft(here.unrolled.back().head)) here.unrolled.pop_back();
  if (here.peeledHead >= 0 && isLeft(here.peeledHead)) here.peeledHead = -1;
}

void Translator::advanceUnrolled() {
  const int left = level().unrolled.back().left--;
  if (left == 0) {
    level().unrolled.pop_back();
    return endIteration();
  }
  Value &iterator = *(path.slots.end() - iteratorSlots);
  PyObject *items = shortLoopAt(level().index).items;
  if (!items) return finish(0, takeNext(iterator, nullptr));
  const int64_t position = Py_SIZE(items) - left;
  iterator.fields[0] = out.integer(position + 1);
  finish(0, constant(itemsOf(items)[position]));
}

} // namespace sot::loops
