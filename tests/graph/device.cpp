#include "tests/graph/device.h"

#include "graph/runtime/cuda/driver.h"
#include "graph/runtime/cuda/enqueue.h"
#include "graph/runtime/cuda/kernel.h"
#include "tests/graph/reference.h"

#include <dlfcn.h>
#include <filesystem>
#include <fstream>

namespace sot::graph::test {
namespace {

void keepPtx(const Executable &program, const std::filesystem::path &folder) {
  for (const auto &code : program.code())
    for (const cuda::Entry *entry : {code->cuda->fast.get(), code->cuda->general.get()})
      if (entry)
        std::ofstream(folder / (std::to_string(std::hash<std::string>()(entry->ptx())) + ".ptx"))
            << entry->ptx();
}

} // namespace

void *findInFibers(const char *name) {
  static void *const library = dlopen("$ORIGIN/" SOT_FIBERS_LIBRARY, RTLD_NOW);
  void *address = library ? dlsym(library, name) : nullptr;
  return address ? address : throw std::runtime_error(std::string("the fibers lack ") + name);
}

std::unique_ptr<Executable> compileForTest(Graph graph, Target target) {
  if (testedDevice == Device::Cpu) return compile(std::move(graph), target);
  auto program = compile(std::move(graph), {.device = Device::Cuda});
  if (const char *folder = std::getenv("SOT_TEST_PTX_DIR")) keepPtx(*program, folder);
  return program;
}

bool runForTest(const Executable &program, Arguments arguments) try {
  if (program.device() == Device::Cpu) return program.run(arguments);
  findInFibers("cuInit");
  const GuardedMemory arena(DType::U8, program.arenaBytes(arguments.symbols), true);
  const cuda::Queue queue{.arena = arena.at(0)};
  arguments.queue = &queue;
  return program.run(arguments);
} catch (const cuda::DriverError &error) {
  if (error.code != cuda::kAssertionFailed) throw;
  return false;
}

} // namespace sot::graph::test
