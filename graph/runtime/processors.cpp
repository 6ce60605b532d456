#include "graph/runtime/processors.h"

#include "graph/runtime/clock.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MemoryBuffer.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <sched.h>
#include <unistd.h>

namespace sot::graph {
namespace {

using llvm::StringRef;

/// Empty if the file cannot be read.
std::string readSystemFile(const llvm::Twine &path) {
  const auto buffer = llvm::MemoryBuffer::getFileAsStream(path);
  return buffer ? (*buffer)->getBuffer().trim().str() : "";
}

bool listsCpuController(StringRef list) {
  return llvm::is_contained(llvm::split(list, ','), "cpu");
}

/// A group without a quota has "max" in version 2, and -1 in version 1.
int quotaOfGroup(const std::string &folder, bool isVersion2) {
  const std::string text = isVersion2 ? readSystemFile(folder + "/cpu.max")
                                      : readSystemFile(folder + "/cpu.cfs_quota_us") + " " +
                                            readSystemFile(folder + "/cpu.cfs_period_us");
  const auto [first, second] = StringRef(text).split(' ');
  int64_t quota = 0, period = 0;
  if (first.getAsInteger(10, quota) || second.getAsInteger(10, period) || quota <= 0 || period <= 0)
    return INT_MAX;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, INT_MAX));
}

/// Each line of /proc/self/cgroup is `number:controllers:path`; version 2 names no controller.
StringRef ownGroup(StringRef groups, bool isVersion2) {
  for (const StringRef line : llvm::split(groups, '\n')) {
    const auto [controllers, path] = line.split(':').second.split(':');
    if (isVersion2 ? controllers.empty() : listsCpuController(controllers)) return path;
  }
  return "";
}

} // namespace

int allowedProcessors() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)); // More than a cpu_set_t holds.
}

int readProcessorQuota(const std::string &root) {
  const std::string groups = readSystemFile(root + "/proc/self/cgroup");
  const std::string mounts = readSystemFile(root + "/proc/self/mountinfo");
  int least = INT_MAX;
  for (const StringRef line : llvm::split(mounts, '\n')) {
    // `id parent device subtree folder ... - type source options`
    const auto [mount, system] = line.split(" - ");
    const bool isVersion2 = system.starts_with("cgroup2 ");
    if (!isVersion2 &&
        !(system.starts_with("cgroup ") && listsCpuController(system.rsplit(' ').second)))
      continue;
    llvm::SmallVector<StringRef, 8> fields;
    mount.split(fields, ' ');
    StringRef group = ownGroup(groups, isVersion2);
    // A container sees only its own subtree of the groups.
    if (fields.size() < 5 || !group.consume_front(fields[3].rtrim('/'))) continue;
    for (group = group.rtrim('/');; group = group.rsplit('/').first) {
      least = std::min(least, quotaOfGroup((root + fields[4] + group).str(), isVersion2));
      if (!group.contains('/')) break;
    }
  }
  return least;
}

int processorQuota() {
  constexpr int64_t kSecond = 1'000'000'000;
  static std::atomic<int> quota = INT_MAX;
  static std::atomic<int64_t> validUntil = 0;
  if (const int64_t now = nanoseconds(); now >= validUntil) {
    quota = readProcessorQuota();
    validUntil = now + kSecond;
  }
  return quota;
}

} // namespace sot::graph
