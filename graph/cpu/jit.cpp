#include "graph/cpu/jit.h"

#include "graph/codegen/kernel_cache.h"
#include "graph/codegen/machine.h"
#include "graph/codegen/math.h"
#include "graph/cpu/emit_kernel.h"
#include "graph/cpu/loop_passes.h"
#include "graph/runtime/transpose.h"

#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <stdexcept>

namespace sot::graph {
namespace {

namespace orc = llvm::orc;

void check(llvm::Error error) {
  if (error) throw std::runtime_error("LLVM: " + llvm::toString(std::move(error)));
}

template <typename T> T check(llvm::Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

class LibraryFunctions : public orc::DefinitionGenerator {
  llvm::Error tryToGenerate(orc::LookupState &, orc::LookupKind, orc::JITDylib &library,
                            orc::JITDylibLookupFlags, const orc::SymbolLookupSet &wanted) override {
    orc::SymbolMap found;
    for (const auto &[name, flags] : wanted)
      if (void *address = *name == kTransposeSymbol ? reinterpret_cast<void *>(transposeTile)
                                                    : findMathFunction((*name).str()))
        found[name] = {orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
    return found.empty() ? llvm::Error::success()
                         : library.define(orc::absoluteSymbols(std::move(found)));
  }
};

std::unique_ptr<llvm::TargetMachine> createHostMachine(const Processor &target) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  return createMachine(target);
}

std::string generateWith(llvm::TargetMachine &machine, const Processor &target,
                         llvm::ArrayRef<const Function *> kernels, bool floatTraps) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("kernels", context);
  module.setTargetTriple(target.triple);
  module.setDataLayout(machine.createDataLayout());
  for (auto [number, kernel] : llvm::enumerate(kernels))
    emitKernel(module, kernelName(number), *kernel, target, floatTraps);
  for (auto [number, kernel] : llvm::enumerate(kernels)) {
    llvm::Function &function = *module.getFunction(kernelName(number));
    verifyForLlvm(function);
    if (!kernel->contains(Operation::Label)) continue;
    optimizeLoops(function, machine, target.vectorBytes);
    verifyForLlvm(function);
  }
  return check(orc::SimpleCompiler(machine)(module))->getBuffer().str();
}

class Jit {
public:
  /// Never destroyed: executables may outlive static objects.
  static Jit &instance() {
    static Jit *const jit = new Jit();
    return *jit;
  }

  void load(const std::string &object, llvm::ArrayRef<KernelRequest> requests,
            std::shared_ptr<const void> &owner) {
    // A library of its own lets each module use the same names, in whichever process it is loaded.
    orc::JITDylib &library = session_.createBareJITDylib(std::to_string(nextLibrary_++));
    owner = std::make_shared<Pages>(library);
    library.addGenerator(std::make_unique<LibraryFunctions>());
    check(linker_.add(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
    for (auto [number, request] : llvm::enumerate(requests)) {
      request.code->function = check(session_.lookup({&library}, kernelName(number)))
                                   .getAddress()
                                   .toPtr<KernelFunction>();
      request.code->owner = owner;
    }
    session_.getSymbolStringPool()->clearDeadEntries();
  }

  /// Returns an object file.
  std::string generate(llvm::ArrayRef<const Function *> kernels, bool floatTraps) {
    if (!machine_) machine_ = createHostMachine(hostProcessor());
    return generateWith(*machine_, hostProcessor(), kernels, floatTraps);
  }

private:
  struct Pages {
    orc::JITDylib &library;
    explicit Pages(orc::JITDylib &owned) : library(owned) {}
    ~Pages() {
      const std::lock_guard lock(compilerMutex);
      llvm::consumeError(library.getExecutionSession().removeJITDylib(library));
    }
  };

  Jit()
      : session_(check(orc::SelfExecutorProcessControl::Create(
            nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))),
        linker_(session_) {}

  std::unique_ptr<llvm::TargetMachine> machine_;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer linker_;
  uint64_t nextLibrary_ = 0;
};

} // namespace

std::vector<std::shared_ptr<const MachineCode>> compileKernels(llvm::ArrayRef<Function> kernels,
                                                               bool floatTraps, size_t maxKernels) {
  // Releasing code takes the lock, so what may hold the last reference is declared outside it.
  std::shared_ptr<const void> owner;
  std::vector<std::string> texts;
  for (const Function &kernel : kernels) texts.push_back(printBody(kernel));
  const std::string flavour = floatTraps ? "traps\n" : "";
  return findOrCompile(
      std::move(texts), flavour, maxKernels, [&](llvm::ArrayRef<KernelRequest> requests) {
        Jit &jit = Jit::instance();
        llvm::SmallVector<const Function *> missing;
        for (const KernelRequest &request : requests) missing.push_back(&kernels[request.position]);
        const std::string object = loadOrGenerate(
            hostProcessor(), flavour, requests, [&] { return jit.generate(missing, floatTraps); });
        jit.load(object, requests, owner);
      });
}

std::string generateObject(llvm::ArrayRef<const Function *> kernels, const Processor &target,
                           bool floatTraps) {
  const std::lock_guard lock(compilerMutex);
  return generateWith(*createHostMachine(target), target, kernels, floatTraps);
}

} // namespace sot::graph
