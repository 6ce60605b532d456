#include "opcode/export/publish.h"

#include "opcode/cpython/fault.h"
#include "opcode/cpython/hook.h"
#include "opcode/segment/to_python.h"

namespace sot {

namespace {

PyObject *programListener = nullptr;

} // namespace

void setProgramListener(PyObject *listener) { Py_XSETREF(programListener, Py_XNewRef(listener)); }

void publish(const Segment &segment, const Heap &heap, const Scalars &scalars) {
  if (!programListener || segment.tensorCalls == 0) return;
  Unobserved unobserved;
  const Object listener = share(programListener), inputs = own(PyDict_New());
  auto add = [&](const Operand &operand, PyObject *object) {
    if (operand.kind == Operand::Register && object)
      storeDictItem(inputs, integer(operand.index), object);
  };
  for (const Tracked &tracked : heap.tracked()) add(tracked.operand, tracked.object);
  scalars.forEachOriginal(add);
  if (!Object::steal(tryCall(listener, {{snapshotOf(segment), inputs}}))) dismissError(listener);
}

} // namespace sot
