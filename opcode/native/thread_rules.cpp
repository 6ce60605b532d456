#include "opcode/native/thread_rules.h"

#include "graph/runtime/processors.h"
#include "graph/runtime/threads.h"
#include "opcode/cpython/fault.h"
#include "opcode/cpython/hook.h"
#include "opcode/tensors/framework.h"

#include <climits>
#include <cstdlib>
#include <dlfcn.h>
#include <map>
#include <pthread.h>

namespace sot {

namespace {

/// A framework's `Threads`, with its symbols found.
struct ThreadRules {
  Object getter;
  std::vector<int (*)()> counters;
  std::vector<std::string> variables;
  std::vector<std::pair<Object, Object>> workerMarks;
  graph::OpenMp openMp;
  int (*openMpProcessors)() = nullptr;
  int64_t serialElements = 0;
};

/// A forked child has none of its parent's threads, and GNU's runtime would wait for them forever.
bool isForkedChild = false;
[[maybe_unused]] const int forkHandler =
    pthread_atfork(nullptr, nullptr, [] { isForkedChild = true; });

/// Looks in the given loaded libraries, and in those that they link to.
template <typename Function> Function *findSymbol(Objects libraries, const char *name) {
  for (PyObject *path : libraries) {
    void *library = dlopen(PyBytes_AS_STRING(path), RTLD_LAZY | RTLD_NOLOAD);
    if (!library) continue;
    void *symbol = dlsym(library, name);
    dlclose(library);
    if (symbol) return reinterpret_cast<Function *>(symbol);
  }
  return nullptr;
}

ThreadRules askForRules(const Framework &framework) {
  Unobserved unobserved;
  const Object name = own(PyUnicode_FromString(framework.name.c_str()));
  const Object facts =
      callObject(SOT_IMPORT("sot._frameworks.threads", "describe"), {{name.get()}});
  const Object libraryPaths = attribute(facts, SOT_NAME("libraries")),
               counters = attribute(facts, SOT_NAME("counters")),
               variables = attribute(facts, SOT_NAME("variables")),
               marks = attribute(facts, SOT_NAME("worker_marks")),
               getter = attribute(facts, SOT_NAME("getter")),
               serial = attribute(facts, SOT_NAME("serial_elements"));
  const Objects libraries = itemsOf(libraryPaths);

  ThreadRules rules;
  if (getter != Py_None) rules.getter = getter;
  for (PyObject *counter : itemsOf(counters))
    if (auto *function = findSymbol<int()>(libraries, text(counter).c_str()))
      rules.counters.push_back(function);
  for (PyObject *variable : itemsOf(variables)) rules.variables.push_back(text(variable));
  for (PyObject *mark : itemsOf(marks))
    rules.workerMarks.emplace_back(share(itemsOf(mark)[0]), share(itemsOf(mark)[1]));
  if (serial == Py_None) return rules;
  rules.serialElements = PyLong_AsLongLong(serial);
  rules.openMp = {findSymbol<graph::OpenMp::Parallel>(libraries, "GOMP_parallel"),
                  findSymbol<int()>(libraries, "omp_get_thread_num")};
  if (rules.openMp.parallel && rules.openMp.threadNumber)
    rules.openMpProcessors = findSymbol<int()>(libraries, "omp_get_num_procs");
  return rules;
}

/// Null if Python cannot tell, as during its shutdown.
const ThreadRules *threadRulesOf(const Framework &framework) {
  static auto *known = new std::map<const Framework *, ThreadRules>;
  if (const auto found = known->find(&framework); found != known->end()) return &found->second;
  try {
    return &known->try_emplace(&framework, askForRules(framework)).first->second;
  } catch (const PythonError &) {
    if (isInterruption()) throw;
    PyErr_Clear();
    return nullptr;
  }
}

bool isLoaderWorker(const ThreadRules &rules) {
  return llvm::any_of(rules.workerMarks, [](const auto &mark) {
    PyObject *module = dictItem(PyImport_GetModuleDict(), mark.first);
    if (!module || !PyModule_Check(module)) return false;
    PyObject *value = dictItem(PyModule_GetDict(module), mark.second);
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

void loadThreadRules(const Framework &framework) { threadRulesOf(framework); }

void chooseThreads(const Framework &framework, const graph::Executable &code,
                   graph::Arguments &arguments) {
  arguments.threads = 1;
  const ThreadRules *rules = threadRulesOf(framework);
  const int limit = rules ? threadLimit(*rules) : 1;
  if (limit == 1) return;
  if (!rules->openMpProcessors || isForkedChild) {
    arguments.threads = std::min({limit, graph::allowedProcessors(), graph::processorQuota()});
    return;
  }
  // A team stays with the thread that starts it, ends the process if it cannot start, and hangs a
  // forked child. So only work for which the framework would start one may be the first.
  thread_local llvm::SmallVector<const ThreadRules *, 2> teams;
  const bool hasTeam = llvm::is_contained(teams, rules);
  if (!hasTeam && code.largestOperation(arguments.symbols) <= rules->serialElements) return;
  // A runtime that binds its threads leaves the caller one processor, so it is the one to ask.
  arguments.threads = std::min({limit, rules->openMpProcessors(), graph::processorQuota()});
  arguments.openMp = &rules->openMp;
  if (!hasTeam) teams.push_back(rules);
}

} // namespace sot
