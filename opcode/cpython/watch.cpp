#include "opcode/cpython/internals.h"

#include "opcode/cpython/watch.h"

#include <stdexcept>

namespace sot {

void forEachRunningFrame(llvm::function_ref<bool(Frame)> visit) {
  _PyInterpreterFrame *raw = currentFrame(PyThreadState_Get());
  // From 3.12 the frames that the interpreter makes for itself count as incomplete.
  while (raw && (_PyFrame_IsIncomplete(raw) || visit(Frame(raw)))) raw = raw->previous;
}

CodeSlot::CodeSlot(freefunc release) : index(PyUnstable_Eval_RequestCodeExtraIndex(release)) {
  if (index < 0) throw std::runtime_error("code objects have no free slot");
}

void *CodeSlot::get(PyCodeObject *code) const {
  void *value = nullptr;
  PyUnstable_Code_GetExtra(asObject(code), index, &value);
  return value;
}

void CodeSlot::set(PyCodeObject *code, void *value) const {
  check(PyUnstable_Code_SetExtra(asObject(code), index, value));
}

} // namespace sot
