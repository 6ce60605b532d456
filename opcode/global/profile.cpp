#include "opcode/global/profile.h"

#include "opcode/cpython/skip.h"
#include "opcode/cpython/watch.h"

#include <memory>
#include <optional>

namespace sot {

namespace {

unsigned generation = 1;

bool isStandard(llvm::StringRef module) {
  const llvm::StringRef package = module.split('.').first;
  const Object name = own(PyUnicode_FromStringAndSize(package.data(), std::ssize(package)));
  PyObject *names = PySys_GetObject("stdlib_module_names");
  return names && PyFrozenSet_CheckExact(names) && PySet_Contains(names, name) > 0;
}

/// Such as a decorator's wrapper or `Module.__call__`, whose one code serves many functions.
bool onlyForwards(PyCodeObject *code) {
  return (code->co_flags & CO_VARARGS) && (code->co_flags & CO_VARKEYWORDS) &&
         code->co_argcount <= 1;
}

/// Only the role, and whether loops are entered.
Profile classify(Frame frame) {
  // Imports, ourselves, and other translators, which trace the functions that they call.
  static constexpr llvm::StringLiteral sealed[] = {"importlib._bootstrap",
                                                   "_frozen_importlib",
                                                   "sot._frameworks",
                                                   "torch._dynamo",
                                                   "torch._inductor",
                                                   "torch._export",
                                                   "torch.export",
                                                   "torch.jit._trace",
                                                   "torch.jit._script",
                                                   "torch.onnx",
                                                   "torch.fx._symbolic_trace",
                                                   "paddle.jit.dy2static",
                                                   "paddle.jit.sot",
                                                   "numba"};
  static constexpr llvm::StringLiteral frameworks[] = {"numpy", "torch", "paddle", "sot"};
  PyCodeObject *code = frame.code();
  const std::string module = text(dictItem(frame.globals(), SOT_NAME("__name__")));
  const std::string name = text(code->co_name);
  if (isSkipped(code) || isWithin(module, sealed)) return {.role = Profile::Sealed};
  // The rest of a framework is single operations and plumbing.
  if (isStandard(module) || isOpaqueLibrary(frame.function()) ||
      (isWithin(module, frameworks) && name != "forward" && name != "step"))
    return {.role = Profile::Passing};
  const bool isFunction = (code->co_flags & CO_OPTIMIZED) && !makesGenerator(code) &&
                          (!name.starts_with('<') || name == "<lambda>");
  return {.role = isFunction && !onlyForwards(code) ? Profile::Candidate : Profile::Passing,
          .entersLoops = true};
}

} // namespace

Profile *profileOf(Frame frame) noexcept {
  std::optional<SavedError> saved; // Outlives the handler, so that it drops an error of ours.
  try {
    static const CodeSlot slot([](void *profile) { delete static_cast<Profile *>(profile); });
    auto *profile = static_cast<Profile *>(slot.get(frame.code()));
    if (profile && profile->generation == generation) return profile;
    saved.emplace();
    if (!profile) {
      auto made = std::make_unique<Profile>();
      slot.set(frame.code(), made.get());
      profile = made.release();
    }
    *profile = classify(frame);
    profile->generation = generation;
    return profile;
  } catch (...) {
    return nullptr;
  }
}

void forgetProfiles() { ++generation; }

} // namespace sot
