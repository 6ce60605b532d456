#include "graph/runtime/processors.h"

#include "graph/runtime/clock.h"

#include <algorithm>
#include <atomic>
#include <climits>
#include <fstream>
#include <sched.h>
#include <sstream>
#include <unistd.h>

namespace sot::graph {
namespace {

bool listsCpuController(const std::string &list) {
  return ("," + list + ",").find(",cpu,") != std::string::npos;
}

/// A group without a quota has "max" in version 2, and -1 in version 1.
int quotaOfGroup(const std::string &folder, bool isVersion2) {
  int64_t quota = 0, period = 0;
  if (isVersion2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return INT_MAX;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, INT_MAX));
}

/// Each line of /proc/self/cgroup is `number:controllers:path`; version 2 names no controller.
std::string ownGroup(const std::string &root, bool isVersion2) {
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);)
    if (isVersion2 ? controllers.empty() : listsCpuController(controllers)) return path;
  return "";
}

} // namespace

int allowedProcessors() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)); // More than a cpu_set_t holds.
}

int readProcessorQuota(const std::string &root) {
  std::ifstream mounts(root + "/proc/self/mountinfo");
  int least = INT_MAX;
  for (std::string line; std::getline(mounts, line);) {
    // `id parent device subtree folder ... - type source options`
    std::istringstream fields(line);
    std::string skipped, subtree, folder, type, options;
    fields >> skipped >> skipped >> skipped >> subtree >> folder;
    while (fields >> skipped && skipped != "-") continue;
    fields >> type >> skipped >> options;
    const bool isVersion2 = type == "cgroup2";
    if (!isVersion2 && !(type == "cgroup" && listsCpuController(options))) continue;
    // A container sees only its own subtree of the groups.
    std::string group = ownGroup(root, isVersion2);
    if (subtree == "/") subtree.clear();
    if (!group.starts_with(subtree)) continue;
    folder.insert(0, root);
    for (group.erase(0, subtree.size());; group.resize(group.rfind('/'))) {
      least = std::min(least, quotaOfGroup(folder + group, isVersion2));
      if (group.find('/') == std::string::npos) break;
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
