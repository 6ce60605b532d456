#include "graph/compile.h"

#include "graph/cpu/jit.h"
#include "graph/cpu/launches.h"
#include "graph/cpu/processor.h"
#include "graph/cuda/program.h"
#include "graph/fusion/summary.h"
#include "graph/ir/formula_builder.h"
#include "graph/ops/library_op.h"
#include "graph/passes/passes.h"

#include <llvm/ADT/DenseSet.h>

#include <cerrno>
#include <stdexcept>
#include <sys/mman.h>

namespace sot::graph {
namespace {

Program compileForCpu(const Module &module, const Target &target) {
  verify(module);
  const LaunchPlan plan =
      planLaunches(module, target.vectorBytes ? target.vectorBytes : hostProcessor().vectorBytes,
                   target.floatTraps);
  Program program =
      makeProgram(module, plan, compileKernels(plan.kernels, target.floatTraps, target.maxKernels));
  program.table.floatTraps = target.floatTraps;
  return program;
}

Program compileForCuda(const Module &module, const Target &target) {
  verify(module);
  return cuda::compileProgram(module, target.maxKernels);
}

/// This comes before the passes, which would turn some matmuls into loops.
void refuseWhatCudaLacks(Graph &graph, const Target &target) {
  if (target.floatTraps) throw std::invalid_argument("CUDA has no floating-point exceptions");
  dropCustomGradients(graph);
  removeDeadNodes(graph);
  for (const Node &node : graph.nodes)
    if (const auto obstacle = findCudaObstacle(node)) throw std::invalid_argument(*obstacle);
}

Formula largestOperationOf(const Graph &graph) {
  FormulaBuilder builder;
  auto most = builder.add(0);
  llvm::DenseSet<FormulaBuilder::StepId> seen;
  for (const Node &node : graph.nodes)
    if (const auto size = builder.add(parallelSizeOf(graph, node)); seen.insert(size).second)
      most = builder.add(Formula::Max, most, size);
  return std::move(builder).finish(most);
}

Formula multiplicationsOf(const Graph &graph) {
  FormulaBuilder builder;
  auto sum = builder.add(0);
  for (const Node &node : graph.nodes)
    if (node.op == Op::Library)
      sum = builder.add(Formula::Add, sum,
                        builder.add(libraryOp(node).costOf(graph, node).multiplications));
  return std::move(builder).finish(sum);
}

std::vector<unsigned> writtenInputsOf(const Graph &graph) {
  std::vector<unsigned> inputs;
  for (const Graph::Store &store : graph.stores)
    if (const auto place = memRefInInput(graph, store.target))
      inputs.push_back(place->buffer.index);
  return inputs;
}

} // namespace

std::optional<std::string> findCudaObstacle(const Node &node) {
  if (node.op == Op::Library) return node.info().name.str() + " has no CUDA kernel";
  if (node.op == Op::Assert) return "a CUDA run cannot fail and be redone";
  return std::nullopt;
}

std::unique_ptr<Executable> compile(Graph graph, const Target &target) try {
  verify(graph);
  if (!target.floatTraps) graph.kept.clear();
  // These are about the program as it was written. The passes may drop a store, or split a sum.
  std::vector<unsigned> writtenInputs = writtenInputsOf(graph);
  Formula largestOperation = largestOperationOf(graph);
  Formula multiplications = multiplicationsOf(graph);

  graph.device = target.device;
  const bool isForCuda = target.device == Device::Cuda;
  if (isForCuda) refuseWhatCudaLacks(graph, target);
  optimize(graph);
  verify(graph);
  const Fusion fusion = fuse(graph, target.floatTraps);
  Program program = (isForCuda ? compileForCuda : compileForCpu)(emitModule(graph, fusion), target);

  program.table.writtenInputs = std::move(writtenInputs);
  program.table.largestOperation = std::move(largestOperation);
  program.notes = {print(graph) + "\n" + program.notes.text, summarize(graph, fusion)};
  program.table.multiplications = std::move(multiplications);
  return std::make_unique<Executable>(std::move(program));
} catch (const std::invalid_argument &error) {
  throw std::runtime_error(error.what());
}

std::unique_ptr<Executable> compile(const Module &module, const Target &target) try {
  if (target.device != Device::Cpu || module.checksAbort)
    throw std::invalid_argument("CUDA kernels are compiled from a Graph");
  return std::make_unique<Executable>(compileForCpu(module, target));
} catch (const std::invalid_argument &error) {
  throw std::runtime_error(error.what());
}

std::shared_ptr<const MachineCode> compile(const Function &function) try {
  verify(function);
  return compileKernels(function, false).front();
} catch (const std::invalid_argument &error) {
  throw std::runtime_error(error.what());
}

bool canCompile() {
  // Running out of memory is another matter, which compiling reports.
  void *page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return true;
  const bool permitted = mprotect(page, 1, PROT_READ | PROT_EXEC) == 0 || errno == ENOMEM;
  munmap(page, 1);
  return permitted;
}

void useCacheFolder(const std::string &folder) { keepKernelsIn(folder); }

} // namespace sot::graph
