#include "opcode/native/launch.h"

#include "opcode/cpython/native_thread.h"
#include "opcode/native/thread_rules.h"
#include "opcode/tensors/framework.h"

#include <llvm/ADT/ScopeExit.h>

namespace sot {

namespace {

/// Below this, neither threads nor releasing the GIL pay.
constexpr int64_t smallWork = 1 << 18;

[[gnu::noinline]] bool launchTimed(const Framework &framework, const graph::Executable &code,
                                   std::optional<int64_t> fixedWork, graph::Arguments arguments,
                                   bool keepsGil) {
  llvm::SmallVector<int64_t, 16> times(2 * code.kernelIds().size());
  arguments.times = times.data();
  const bool done = launch(framework, code, fixedWork, arguments, keepsGil);
  if (kernelObserver)
    kernelObserver(code, times, {arguments.symbols.data(), arguments.symbols.size()});
  return done;
}

} // namespace

bool launch(const Framework &framework, const graph::Executable &code,
            std::optional<int64_t> fixedWork, graph::Arguments &arguments, bool keepsGil) {
  if (kernelObserver && !arguments.times) [[unlikely]]
    return launchTimed(framework, code, fixedWork, arguments, keepsGil);
  arguments.traps = errorState(framework).traps;
  if ((fixedWork ? *fixedWork : code.work(arguments.symbols)) < smallWork)
    return code.run(arguments);
  chooseThreads(framework, code, arguments);
  return keepsGil ? code.run(arguments) : runWithoutGil(code, arguments);
}

bool runWithoutGil(const graph::Executable &code, const graph::Arguments &arguments) {
  NativeThread::enter();
  const auto takeGil =
      llvm::make_scope_exit([thread = PyEval_SaveThread()] { PyEval_RestoreThread(thread); });
  return code.run(arguments);
}

} // namespace sot
