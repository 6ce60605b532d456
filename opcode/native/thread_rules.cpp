#include "opcode/native/thread_rules.h"

#include "graph/runtime/clock.h"
#include "graph/runtime/processors.h"
#include "opcode/tensors/framework.h"

#include <climits>
#include <cstdlib>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace sot {

namespace {

/// The frameworks on whose OpenMP runtime this thread has a team.
thread_local llvm::SmallVector<const ThreadRules *, 2> teams;

bool isForkedChild = false;
[[maybe_unused]] const int forkHandler = pthread_atfork(nullptr, nullptr, [] {
  isForkedChild = true;
  teams.clear();
});

/// Only the thread that forked can have inherited a team.
bool mayHaveDeadTeam(const ThreadRules &rules) {
  if (!(isForkedChild || rules.isForkedChild) || syscall(SYS_gettid) != getpid()) return false;
  // Looking takes a hundredth of the time at most.
  static int64_t nextLook = 0;
  const int64_t start = graph::nanoseconds();
  if (start < nextLook) return true;
  if (graph::worksAfterFork(rules.openMp)) return false;
  nextLook = start + 100 * (graph::nanoseconds() - start);
  return true;
}

bool isLoaderWorker(const ThreadRules &rules) {
  return llvm::any_of(rules.workerMarks, [](PyObject *mark) {
    PyObject *module = dictItem(PyImport_GetModuleDict(), itemsOf(mark)[0]);
    if (!module || !PyModule_Check(module)) return false;
    PyObject *value = dictItem(PyModule_GetDict(module), itemsOf(mark)[1]);
    return value && value != Py_None;
  });
}

/// The least of the limits that the user has set, or INT_MAX.
int threadLimit(const ThreadRules &rules) {
  if (isLoaderWorker(rules)) return 1;
  long least = INT_MAX;
  auto limitTo = [&](long count) { least = count > 0 ? std::min(least, count) : least; };
  if (rules.getter) limitTo(PyLong_AsLong(callObject(rules.getter)));
  for (auto *counter : rules.counters) limitTo(counter());
  // As the libraries do, this skips spaces and takes the first number of a list such as `4,2`.
  for (const std::string &variable : rules.variables)
    if (const char *value = std::getenv(variable.c_str())) limitTo(std::strtol(value, nullptr, 10));
  return static_cast<int>(least);
}

} // namespace

int threadsOfPool(const Framework &framework) {
  const int limit = threadLimit(framework.threads);
  return limit == 1 ? 1 : std::min({limit, graph::allowedProcessors(), graph::processorQuota()});
}

void chooseThreads(const Framework &framework, const graph::Executable &code,
                   graph::Arguments &arguments) {
  const ThreadRules &rules = framework.threads;
  if (!rules.openMpProcessors) {
    arguments.threads = threadsOfPool(framework);
    return;
  }
  arguments.threads = 1;
  const int limit = threadLimit(rules);
  if (limit == 1) return;
  if (!llvm::is_contained(teams, &rules)) {
    // A team stays with the thread that starts it, ends the process if it cannot start, and hangs
    // a forked child. So only work for which the framework would start one may be the first.
    if (code.largestOperation(arguments.symbols) <= rules.serialElements) return;
    if (mayHaveDeadTeam(rules)) {
      arguments.threads = threadsOfPool(framework);
      return;
    }
    teams.push_back(&rules);
  }
  // A runtime that binds its threads leaves the caller one processor, so it is the one to ask.
  arguments.threads = std::min({limit, rules.openMpProcessors(), graph::processorQuota()});
  arguments.openMp = &rules.openMp;
}

} // namespace sot
