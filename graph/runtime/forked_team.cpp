// Finds out whether a forked child's OpenMP team has threads, without starting it.
#include "graph/runtime/threads.h"

#include <algorithm>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <link.h>
#include <span>
#include <vector>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the ELF ABI's name.
extern "C" void *__tls_get_addr(const size_t *moduleAndOffset);

namespace sot::graph {
namespace {

/// The calling thread's variables in a library.
std::span<const uintptr_t> threadLocalsOf(void *library) {
  struct Search {
    size_t module = 0, bytes = 0;
  } search;
  if (dlinfo(library, RTLD_DI_TLS_MODID, &search.module) != 0 || search.module == 0) return {};
  dl_iterate_phdr(
      [](dl_phdr_info *info, size_t, void *raw) {
        auto &wanted = *static_cast<Search *>(raw);
        for (const auto &header : std::span(info->dlpi_phdr, info->dlpi_phnum))
          if (info->dlpi_tls_modid == wanted.module && header.p_type == PT_TLS)
            wanted.bytes = header.p_memsz;
        return 0;
      },
      &search);
  const size_t start[] = {search.module, 0};
  return {static_cast<const uintptr_t *>(__tls_get_addr(start)), search.bytes / sizeof(uintptr_t)};
}

/// The addresses that threads wait for in the code of the library that begins at `base`.
std::vector<uintptr_t> futexesIn(const void *base) {
  std::vector<uintptr_t> futexes;
  std::error_code error;
  for (std::filesystem::directory_iterator task("/proc/self/task", error), end; task != end;
       task.increment(error)) {
    // A blocked thread shows its call's number, six arguments, and its stack and code pointers.
    std::ifstream call(task->path() / "syscall");
    const std::vector<void *> words(std::istream_iterator<void *>(call), {});
    constexpr size_t count = 9;
    if (Dl_info code{};
        words.size() == count && dladdr(words.back(), &code) != 0 && code.dli_fbase == base)
      futexes.push_back(reinterpret_cast<uintptr_t>(words[1]));
  }
  return futexes;
}

} // namespace

bool worksAfterFork(const OpenMp &openMp) {
  Dl_info runtime{};
  if (dladdr(reinterpret_cast<const void *>(openMp.parallel), &runtime) == 0) return false;
  void *library = dlopen(runtime.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return false;
  // GNU's idle workers wait near the start of a record that only their leader's variables point to.
  constexpr uintptr_t nearBytes = 128;
  const std::span<const uintptr_t> pointers = threadLocalsOf(library);
  return std::ranges::any_of(futexesIn(runtime.dli_fbase), [&](uintptr_t futex) {
    return std::ranges::any_of(pointers, [&](uintptr_t word) { return futex - word < nearBytes; });
  });
}

} // namespace sot::graph
