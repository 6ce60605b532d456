#include "graph/cpu/jit.h"

#include "graph/cpu/disk_cache.h"
#include "graph/cpu/emit_kernel.h"
#include "graph/cpu/loop_passes.h"
#include "graph/cpu/math.h"
#include "graph/cpu/source_hash.h"
#include "graph/runtime/transpose.h"

#include <fmt/format.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/xxhash.h>
#include <llvm/Target/TargetMachine.h>

#include <mutex>
#include <pthread.h>
#include <stdexcept>
#include <sys/mman.h>
#include <unordered_map>
#include <unordered_set>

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

/// LLVM's code generator and linker cannot recover from a failed allocation, so they start only
/// if the process can still get many times what they need.
void requireMemory(size_t textBytes) {
  constexpr size_t kLeast = size_t{32} << 20, kPerTextByte = 512;
  const size_t bytes = kLeast + kPerTextByte * textBytes;
  void *room = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) throw std::bad_alloc();
  munmap(room, bytes);
}

/// LLVM's containers would abort. This copy of LLVM is ours alone.
[[maybe_unused]] const bool throwsBadAlloc = [] {
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) { throw std::bad_alloc(); });
  return true;
}();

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

std::unique_ptr<llvm::TargetMachine> createMachine(const Processor &target) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  std::string error;
  const llvm::Target *backend = llvm::TargetRegistry::lookupTarget(target.triple, error);
  if (!backend) throw std::runtime_error("LLVM: " + error);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(backend->createTargetMachine(
      target.triple, target.cpu, target.features, options, llvm::Reloc::PIC_,
      llvm::CodeModel::Small, llvm::CodeGenOptLevel::Less));
}

std::string nameOf(size_t kernel) { return "kernel" + std::to_string(kernel); }

/// The code generator aborts the process on malformed IR.
void verifyForLlvm(const llvm::Function &function) {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyFunction(function, &stream)) throw std::runtime_error("LLVM: " + problems);
}

std::string generateWith(llvm::TargetMachine &machine, const Processor &target,
                         llvm::ArrayRef<const Function *> kernels, bool floatTraps) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("kernels", context);
  module.setTargetTriple(target.triple);
  module.setDataLayout(machine.createDataLayout());
  for (auto [number, kernel] : llvm::enumerate(kernels))
    emitKernel(module, nameOf(number), *kernel, target, floatTraps);
  for (auto [number, kernel] : llvm::enumerate(kernels)) {
    llvm::Function &function = *module.getFunction(nameOf(number));
    verifyForLlvm(function);
    if (!kernel->contains(Operation::Label)) continue;
    optimizeLoops(function, machine, target.vectorBytes);
    verifyForLlvm(function);
  }
  return check(orc::SimpleCompiler(machine)(module))->getBuffer().str();
}

/// All that machine code depends on besides its kernels.
std::string describeEnvironment(const Processor &target) {
  return fmt::format("{} {} {} {}\n", kSourceHash, target.triple, target.cpu, target.features);
}

/// Guards the Jit and the disk cache. It is held across fork, so that the child finds the Jit in a
/// usable state.
std::mutex jitMutex;
// Never destroyed, like the Jit.
DiskCache &disk = *new DiskCache("");

class Jit {
public:
  /// Never destroyed: executables may outlive static objects.
  static Jit &instance() {
    static Jit *const jit = new Jit();
    return *jit;
  }

  struct Request {
    const Function *kernel;
    MachineCode *code;
  };

  /// One module for all of them, since each module costs a millisecond.
  void compile(llvm::ArrayRef<Request> requests, bool floatTraps,
               std::shared_ptr<const void> &owner) {
    std::string key = environment_ + (floatTraps ? "traps\n" : "");
    for (const Request &request : requests) key += request.code->text + '\0';
    requireMemory(key.size());
    std::optional<std::string> object = disk.load(key);
    if (!object) {
      object = generate(requests, floatTraps);
      disk.store(key, *object);
    }

    // A library of its own lets each module use the same names, in whichever process it is loaded.
    orc::JITDylib &library = session_.createBareJITDylib(std::to_string(nextLibrary_++));
    owner = std::make_shared<Pages>(library);
    library.addGenerator(std::make_unique<LibraryFunctions>());
    check(linker_.add(library, llvm::MemoryBuffer::getMemBufferCopy(*object)));
    for (auto [number, request] : llvm::enumerate(requests)) {
      request.code->function =
          check(session_.lookup({&library}, nameOf(number))).getAddress().toPtr<KernelFunction>();
      request.code->owner = owner;
    }
    session_.getSymbolStringPool()->clearDeadEntries();
  }

  std::unordered_map<std::string, std::weak_ptr<const MachineCode>> cache;

  void sweep() {
    std::erase_if(cache, [](const auto &entry) { return entry.second.expired(); });
  }

private:
  struct Pages {
    orc::JITDylib &library;
    explicit Pages(orc::JITDylib &owned) : library(owned) {}
    ~Pages() {
      const std::lock_guard lock(jitMutex);
      llvm::consumeError(library.getExecutionSession().removeJITDylib(library));
    }
  };

  /// Returns an object file.
  std::string generate(llvm::ArrayRef<Request> requests, bool floatTraps) {
    if (!machine_) machine_ = createMachine(hostProcessor());
    llvm::SmallVector<const Function *> kernels;
    for (const Request &request : requests) kernels.push_back(request.kernel);
    return generateWith(*machine_, hostProcessor(), kernels, floatTraps);
  }

  Jit()
      : environment_(describeEnvironment(hostProcessor())),
        session_(check(orc::SelfExecutorProcessControl::Create(
            nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))),
        linker_(session_) {
    auto unlock = [] { jitMutex.unlock(); };
    pthread_atfork([] { jitMutex.lock(); }, unlock, unlock);
  }

  std::string environment_;
  std::unique_ptr<llvm::TargetMachine> machine_;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer linker_;
  uint64_t nextLibrary_ = 0;
};

} // namespace

std::vector<std::shared_ptr<const MachineCode>> compileKernels(llvm::ArrayRef<Function> kernels,
                                                               bool floatTraps, size_t maxKernels) {
  // Releasing code takes the lock, so whatever may hold the last reference is declared before it.
  std::vector<std::shared_ptr<const MachineCode>> results;
  std::shared_ptr<const void> owner;
  results.reserve(kernels.size());
  const std::lock_guard lock(jitMutex);
  Jit &jit = Jit::instance();

  std::unordered_map<std::string, std::shared_ptr<MachineCode>> fresh;
  std::vector<Jit::Request> requests;
  for (const Function &kernel : kernels) {
    std::string text = printBody(kernel);
    const std::string key = floatTraps ? "traps\n" + text : text;
    const auto cached = jit.cache.find(key);
    results.push_back(cached == jit.cache.end() ? nullptr : cached->second.lock());
    if (results.back()) continue;
    std::shared_ptr<MachineCode> &code = fresh[key];
    if (!code) {
      code = std::make_shared<MachineCode>(
          MachineCode{nullptr, llvm::xxh3_64bits(key), std::move(text)});
      requests.push_back({&kernel, code.get()});
    }
    results.back() = code;
  }
  // Cached ones count too, so that the outcome does not depend on what ran before.
  if (std::unordered_set(results.begin(), results.end()).size() > maxKernels)
    throw std::length_error("too many kernels");
  if (requests.empty()) return results;
  jit.compile(requests, floatTraps, owner);
  jit.sweep();
  for (const auto &[key, code] : fresh) jit.cache[key] = code;
  return results;
}

std::string generateObject(llvm::ArrayRef<const Function *> kernels, const Processor &target,
                           bool floatTraps) {
  const std::lock_guard lock(jitMutex);
  return generateWith(*createMachine(target), target, kernels, floatTraps);
}

void keepKernelsIn(const std::string &folder) {
  const std::lock_guard lock(jitMutex);
  disk = DiskCache(folder);
}

size_t liveKernelCount() {
  const std::lock_guard lock(jitMutex);
  Jit::instance().sweep();
  return Jit::instance().cache.size();
}

} // namespace sot::graph
