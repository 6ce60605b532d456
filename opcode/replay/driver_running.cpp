// Frames that no translated call begins: those of `exec`, and those that CPython is running.
#include "opcode/replay/driver.h"

#include "opcode/cpython/skip.h"

namespace sot {

namespace {

bool hasLoop(const DecodedCode &code) {
  for (auto [index, instruction] : llvm::enumerate(code.instructions))
    if (instruction.closesLoop(static_cast<int>(index))) return true;
  return false;
}

/// A source string gives new code each time, which only a loop can pay for, and the cache keeps.
bool admitsExecuted(Translation &translation, PyCodeObject *code) {
  constexpr size_t mostCodes = 16;
  if (isSkipped(code) || makesGenerator(code)) return false;
  if (llvm::is_contained(translation.executed, asObject(code))) return true;
  if (translation.executed.size() == mostCodes || !hasLoop(decode(code))) return false;
  translation.executed.push_back(share(code));
  return true;
}

} // namespace

PyObject *Driver::runExecuted(Frame frame) noexcept {
  bool translates = false;
  try {
    translates = translation.isLenient() && admitsExecuted(translation, frame.code());
  } catch (...) {
    PyErr_Clear();
  }
  return translates ? enter(frame, false, false) : frame.evaluate(false);
}

} // namespace sot
