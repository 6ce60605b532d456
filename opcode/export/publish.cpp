#include "opcode/export/publish.h"

#include "opcode/cpython/fault.h"
#include "opcode/cpython/hook.h"
#include "opcode/replay/observer.h"
#include "opcode/segment/to_python.h"

namespace sot {

namespace {

PyObject *programListener = nullptr;

class Publisher final : public Observer {
  void recorded(const Segment &segment, const Recorder &recorder, const Activation &) override {
    if (!programListener || segment.tensorCalls == 0) return;
    Unobserved unobserved;
    const Object listener = share(programListener), inputs = own(PyDict_New());
    auto add = [&](const Operand &operand, PyObject *object) {
      if (operand.kind == Operand::Register && object)
        storeDictItem(inputs, integer(operand.index), object);
    };
    for (const Tracked &tracked : recorder.heap.tracked()) add(tracked.operand, tracked.object);
    recorder.scalars.forEachOriginal(add);
    if (!Object::steal(tryCall(listener, {{snapshotOf(segment), inputs}}))) dismissError(listener);
  }
};

} // namespace

void setProgramListener(PyObject *listener) {
  static Publisher publisher;
  publisher.setListening(listener != nullptr);
  Heap::keepsReplaced = listener != nullptr;
  Py_XSETREF(programListener, Py_XNewRef(listener));
}

} // namespace sot
