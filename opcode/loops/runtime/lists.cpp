// Shortcuts for lists of numbers.
#include "opcode/loops/runtime/shortcuts.h"

#include "opcode/loops/runtime/run.h"

namespace sot::loops::shortcuts {

namespace {

PyObject *listOperand(Run &run, const Site &site) {
  return objectAt(run.cell(site.operands[0].cell).words[0]);
}

} // namespace

bool append(Run &run, const Site &site) {
  check(PyList_Append(listOperand(run, site), run.box(site.operands[1].cell)));
  run.cell(site.firstCell).tag = site.results.front();
  return true;
}

bool setListItem(Run &run, const Site &site) {
  PyObject *list = listOperand(run, site);
  const int64_t index = run.cell(site.operands[1].cell).words[0];
  PyObject *old = PyList_GET_ITEM(list, index);
  if (!PyFloat_CheckExact(old) && !PyLong_CheckExact(old) && !PyBool_Check(old)) return false;
  PyList_SET_ITEM(list, index, run.box(site.operands[2].cell).release());
  // A cell may refer to it, as to an object of any class.
  if (Object gone = Object::steal(old); run.code.borrows && Py_REFCNT(old) == 1) {
    run.hold(std::move(gone));
    run.collectIfDue(site.endCell);
  }
  return true;
}

} // namespace sot::loops::shortcuts
