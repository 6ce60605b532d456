// Calls of the runtime. The cells are brought up to date first, so its exits need no code.
#include "opcode/loops/translate/translator.h"

#include "opcode/loops/runtime/entry_points.h"
#include "opcode/loops/runtime/shortcuts.h"

namespace sot::loops {

void Translator::generalSite(int count, Site site) {
  const auto results = observed().results;
  if (results.empty()) throw Decline{"it has not run yet", true};
  for (int depth = 1; depth <= count; ++depth)
    if (const Value operand = peek(depth);
        !operand.is(Kind::Tensor) && operand.type->cls &&
        roleOf(operand.type->cls) == TypeRole::Tensor &&
        !PyType_IsSubtype(operand.type->cls, &PyGenericArrType_Type) &&
        operand.type->cls != &PyArray_Type)
      throw Decline{"a tensor is not a plain one on the CPU, or needs a gradient"};
  ++code->libraryCalls;
  addSite(std::move(site), count, results);
}

void Translator::addShortcut(Site site, Shortcut shortcut, int count, const Type *result,
                             llvm::ArrayRef<Value> operands) {
  site.shortcut = shortcut;
  site.result = result;
  // CPython has specialised instructions for these.
  if (shortcut == shortcuts::append || shortcut == shortcuts::setListItem) site.gainOfShortcut = -4;
  // No shortcut keeps an operand, and neither does the call that stands behind it.
  for (int depth = 1; depth <= count; ++depth)
    if (const int maker = peek(depth).temporaryOf; maker >= 0)
      code->sites[maker].isTemporary = true;
  addSite(std::move(site), count, result ? llvm::ArrayRef(result) : std::nullopt, operands);
}

void Translator::addSite(Site site, int count, llvm::ArrayRef<const Type *> results,
                         llvm::ArrayRef<Value> operands) {
  using enum graph::Op;
  const Instruction &now = instruction();
  // An array that is updated in place stays on the stack.
  const bool keepsFirst = now.op == sot::Op::Binary && results.empty();
  beginEffect();
  site.instruction = &now;
  site.endCell = static_cast<int>(path.slots.size());
  site.firstCell = site.endCell - count;
  site.exitBefore = addExit(path, false);
  site.number = static_cast<int>(code->sites.size());
  for (const Type *type : results) site.results.push_back(tagOf(type));
  site.operands.resize(operands.size());
  for (auto [operand, value] : llvm::zip(site.operands, operands)) {
    const auto found =
        std::find_if(path.slots.begin() + site.firstCell, path.slots.end(), [&](const Value &slot) {
          return slot.type == value.type && slot.fields == value.fields;
        });
    operand.cell = static_cast<int>(found - path.slots.begin());
    operand.type = value.type;
    if (found == path.slots.end()) push(value);
  }
  flush(path);
  const Id status = callHelper(DType::I64, performSite, {runParameter, out.integer(site.number)});
  out.write(exitNumber, status);
  out.jumpIf(out.apply(Less, {status, out.integer(0)}), end, true);
  const bool takesTensors = std::any_of(path.slots.begin() + site.firstCell, path.slots.end(),
                                        [](auto &one) { return one.type && one.type->hasTensors; });
  drop(static_cast<int>(path.slots.size()) - site.firstCell - keepsFirst);
  if (takesTensors) reloadTensors();

  Frames after = path;
  ++after.levels.back().index;
  const bool entersContext = now.op == sot::Op::BeforeWith;
  after.slots.resize(after.slots.size() + !results.empty() + entersContext);
  site.exitAfter = addExit(after, true);
  if (now.op == sot::Op::ForIter) {
    after.slots.resize(path.slots.size() - iteratorSlots);
    after.levels.back().index = now.target;
    site.exitAtEnd = addExit(after, true);
  }
  const int first = site.firstCell, maker = site.shortcut ? site.number : -1;
  code->sites.push_back(std::move(site));
  ++code->operations;

  auto isOutcome = [&](size_t position) {
    return out.apply(Equal, {status, out.integer(position)});
  };
  path.noteFlush();
  if (now.op == sot::Op::ForIter)
    fork(isOutcome(results.size()), [&] {
      drop(iteratorSlots);
      jumpTo(now.target);
    });
  if (results.empty()) return advance();
  auto takeResult = [&](const Type *type) {
    finish(0, readCell(first, type));
    if (entersContext) push(constant(Py_None));
    path.cells = path.slots;
    path.noteFlush();
    path.slots.back().temporaryOf = type->is(Kind::Array) ? maker : -1;
  };
  path.wantsMerge |= results.size() > 1;
  for (size_t position = 0; position + 1 < results.size(); ++position)
    fork(isOutcome(position), [&] { takeResult(results[position]); });
  takeResult(results.back());
}

} // namespace sot::loops
