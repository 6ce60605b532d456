#include "graph/cuda/ptx.h"

#include "graph/codegen/kernel_cache.h"
#include "graph/codegen/machine.h"
#include "graph/runtime/cuda/kernel.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <stdexcept>

namespace sot::graph::cuda {
namespace {

/// The driver compiles this PTX for any later device too.
const Processor &ptxProcessor() {
  static const Processor &processor = *new Processor{.triple = "nvptx64-nvidia-cuda",
                                                     .cpu = "sm_80",
                                                     .features = "+ptx71",
                                                     .hasFma = true,
                                                     .convertsHalves = true,
                                                     .convertsBfloats = true,
                                                     .hasMathLibrary = false};
  return processor;
}

llvm::TargetMachine &ptxMachine() {
  static llvm::TargetMachine *const machine = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    return createMachine(ptxProcessor()).release();
  }();
  return *machine;
}

std::string generatePtx(llvm::ArrayRef<const BoundKernel *> kernels, bool isFast) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("kernels", context);
  module.setTargetTriple(ptxProcessor().triple);
  module.setDataLayout(ptxMachine().createDataLayout());
  for (auto [number, kernel] : llvm::enumerate(kernels)) {
    if (!isFast && !kernel->schedule.needsGeneralEntry) continue;
    emitKernel(module, kernelName(number), *kernel, ptxProcessor(), isFast);
    verifyForLlvm(*module.getFunction(kernelName(number)));
  }
  if (module.empty()) return {};
  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  llvm::legacy::PassManager passes;
  if (ptxMachine().addPassesToEmitFile(passes, stream, nullptr,
                                       llvm::CodeGenFileType::AssemblyFile))
    throw std::runtime_error("LLVM cannot write PTX");
  passes.run(module);
  return std::string(text);
}

/// The general entries are a module apart, which the driver compiles only if a run needs one.
void compileMissing(llvm::ArrayRef<BoundKernel> all, const std::string &flavour,
                    llvm::ArrayRef<KernelRequest> requests) {
  llvm::SmallVector<const BoundKernel *> kernels;
  for (const KernelRequest &request : requests) kernels.push_back(&all[request.position]);
  const std::string both = loadOrGenerate(ptxProcessor(), flavour, requests, [&] {
    return generatePtx(kernels, true) + '\0' + generatePtx(kernels, false);
  });
  const auto [first, second] = llvm::StringRef(both).split('\0');
  const auto fast = std::make_shared<const std::string>(first),
             general = std::make_shared<const std::string>(second);
  for (auto [number, request, kernel] : llvm::enumerate(requests, kernels)) {
    const KernelSchedule &schedule = kernel->schedule;
    request.code->cuda = std::make_shared<Kernel>(Kernel{
        schedule.threads, std::make_unique<Entry>(fast, kernelName(number)), schedule.alignments,
        schedule.needsGeneralEntry ? std::make_unique<Entry>(general, kernelName(number))
                                   : nullptr});
  }
}

} // namespace

std::vector<std::shared_ptr<const MachineCode>> compileKernels(llvm::ArrayRef<BoundKernel> kernels,
                                                               size_t maxKernels) {
  const std::string flavour = "cuda\n";
  std::vector<std::string> texts;
  for (const BoundKernel &kernel : kernels)
    texts.push_back(printBody(*kernel.function) + print(kernel.schedule));
  return findOrCompile(
      std::move(texts), flavour, maxKernels,
      [&](llvm::ArrayRef<KernelRequest> requests) { compileMissing(kernels, flavour, requests); });
}

} // namespace sot::graph::cuda
