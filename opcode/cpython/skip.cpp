#include "opcode/cpython/skip.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

namespace sot {

namespace {

/// Weak references by address. Code objects that are equal need not be skipped alike.
llvm::DenseMap<PyObject *, Object> &skipped() {
  static auto *references = new llvm::DenseMap<PyObject *, Object>;
  return *references;
}

std::string moduleOf(PyObject *function) {
  return text(dictItem(PyFunction_GET_GLOBALS(function), SOT_NAME("__name__")));
}

} // namespace

void skipCode(PyObject *code) { skipped()[code] = own(PyWeakref_NewRef(code, nullptr)); }

bool isSkipped(PyCodeObject *code) {
  auto found = skipped().find(asObject(code));
  return found != skipped().end() && callObject(found->second) != Py_None;
}

bool isWithin(llvm::StringRef module, llvm::ArrayRef<llvm::StringLiteral> packages) {
  return llvm::any_of(packages, [&](llvm::StringRef package) {
    llvm::StringRef rest = module;
    return rest.consume_front(package) && (rest.empty() || rest.front() == '.');
  });
}

bool isRecordedWhole(PyObject *function) {
  // After a break inside it, its memo of addresses would make each object another variant.
  return describeObject(function) == "deepcopy" && moduleOf(function) == "copy";
}

bool isOpaqueLibrary(PyObject *function) {
  static constexpr llvm::StringLiteral modules[] = {
      "asyncio", "concurrent", "multiprocessing", "pathlib", "queue", "random", "subprocess",
      "threading", "tqdm", "traceback", "warnings", "_py_warnings", "sot._config", "sot._reports",
      // Other translators have hooks of their own.
      "torch._dynamo.eval_frame", "paddle.jit.dy2static.program_translator", "paddle.jit.sot"};
  const std::string module = moduleOf(function);
  // A message below the logger's level never gets this far, and is no break.
  if (module == "logging") return describeObject(function) == "Logger._log";
  return isWithin(module, modules);
}

} // namespace sot
