#include "graph/codegen/kernel_cache.h"

#include "graph/codegen/disk_cache.h"
#include "graph/codegen/source_hash.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/xxhash.h>

#include <pthread.h>
#include <stdexcept>
#include <sys/mman.h>
#include <unordered_map>
#include <unordered_set>

namespace sot::graph {

std::mutex compilerMutex;

namespace {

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

[[maybe_unused]] const bool locksAcrossFork = [] {
  auto unlock = [] { compilerMutex.unlock(); };
  return pthread_atfork([] { compilerMutex.lock(); }, unlock, unlock) == 0;
}();

// Never destroyed: other threads may still be compiling when the process exits.
DiskCache &disk = *new DiskCache("");
auto &liveKernels = *new std::unordered_map<std::string, std::weak_ptr<const MachineCode>>();

void forgetDeadKernels() {
  std::erase_if(liveKernels, [](const auto &entry) { return entry.second.expired(); });
}

} // namespace

std::vector<std::shared_ptr<const MachineCode>>
findOrCompile(std::vector<std::string> texts, const std::string &flavour, size_t maxKernels,
              llvm::function_ref<void(llvm::ArrayRef<KernelRequest>)> compile) {
  // Releasing code takes the lock, so whatever may hold the last reference is declared before it.
  std::vector<std::shared_ptr<const MachineCode>> results;
  results.reserve(texts.size());
  const std::lock_guard lock(compilerMutex);

  std::unordered_map<std::string, std::shared_ptr<MachineCode>> fresh;
  std::vector<KernelRequest> requests;
  for (auto [position, text] : llvm::enumerate(texts)) {
    const std::string key = flavour + text;
    const auto cached = liveKernels.find(key);
    results.push_back(cached == liveKernels.end() ? nullptr : cached->second.lock());
    if (results.back()) continue;
    std::shared_ptr<MachineCode> &code = fresh[key];
    if (!code) {
      code = std::make_shared<MachineCode>(
          MachineCode{nullptr, llvm::xxh3_64bits(key), std::move(text)});
      requests.push_back({position, code.get()});
    }
    results.back() = code;
  }
  // Cached ones count too, so that the outcome does not depend on what ran before.
  if (std::unordered_set(results.begin(), results.end()).size() > maxKernels)
    throw std::length_error("too many kernels");
  if (requests.empty()) return results;
  compile(requests);
  forgetDeadKernels();
  for (const auto &[key, code] : fresh) liveKernels[key] = code;
  return results;
}

std::string loadOrGenerate(const Processor &target, const std::string &flavour,
                           llvm::ArrayRef<KernelRequest> requests,
                           llvm::function_ref<std::string()> generate) {
  std::string key = fmt::format("{} {} {} {}\n{}", kSourceHash, target.triple, target.cpu,
                                target.features, flavour);
  for (const KernelRequest &request : requests) key += request.code->text + '\0';
  requireMemory(key.size());
  if (std::optional<std::string> kept = disk.load(key)) return std::move(*kept);
  std::string code = generate();
  disk.store(key, code);
  return code;
}

void keepKernelsIn(const std::string &folder) {
  const std::lock_guard lock(compilerMutex);
  disk = DiskCache(folder);
}

size_t liveKernelCount() {
  const std::lock_guard lock(compilerMutex);
  forgetDeadKernels();
  return liveKernels.size();
}

} // namespace sot::graph
