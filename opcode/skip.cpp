#include "opcode/skip.h"

#include <llvm/ADT/DenseMap.h>

namespace sot {

namespace {

/// Weak references by address. Code objects that are equal need not be skipped alike.
llvm::DenseMap<PyObject *, Object> &skipped() {
  static auto *references = new llvm::DenseMap<PyObject *, Object>;
  return *references;
}

} // namespace

void skipCode(PyObject *code) { skipped()[code] = own(PyWeakref_NewRef(code, nullptr)); }

bool isSkipped(PyCodeObject *code) {
  auto found = skipped().find(asObject(code));
  return found != skipped().end() && callObject(found->second) != Py_None;
}

} // namespace sot
