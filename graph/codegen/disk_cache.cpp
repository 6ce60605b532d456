// An entry is a file that holds a checksum of the rest, the key's digest, and the value.

#include "graph/codegen/disk_cache.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MathExtras.h>

#include <chrono>
#include <dirent.h>
#include <fcntl.h>
#include <memory>
#include <sys/stat.h>
#include <unistd.h>
#include <vector>

namespace sot::graph {
namespace {

constexpr size_t kDigestLength = 32;
constexpr llvm::StringLiteral kSuffix = ".kernels";
constexpr uint64_t kBlockBytes = 4096;
/// The folder is measured each time that a process has written this fraction of the limit.
constexpr uint64_t kTrimsPerFill = 8;

std::string digest(llvm::StringRef bytes) {
  return llvm::toHex(llvm::BLAKE3::hash<kDigestLength / 2>(llvm::arrayRefFromStringRef(bytes)),
                     true);
}

class File {
public:
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(const File &) = delete;
  File &operator=(const File &) = delete;
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int get() const { return descriptor_; }

  /// Its size, if it has this type and only this user can change it.
  std::optional<uint64_t> trustedSize(mode_t type) const {
    struct stat status{};
    if (fstat(descriptor_, &status) != 0 || (status.st_mode & S_IFMT) != type ||
        status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
      return std::nullopt;
    return status.st_size;
  }

private:
  int descriptor_;
};

/// Entries are reached through the descriptor, so the folder cannot be swapped once it is checked.
File openFolder(const std::string &path) {
  return File(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

/// Also true of a temporary file, which a killed process may have left.
bool isEntry(llvm::StringRef name) {
  return name.substr(kDigestLength).starts_with(kSuffix) &&
         llvm::all_of(name.take_front(kDigestLength), llvm::isHexDigit);
}

/// Removes the oldest entries until the rest take at most `bytes`.
void trim(const File &folder, uint64_t bytes) {
  struct Entry {
    std::pair<time_t, long> used;
    uint64_t bytes;
    std::string name;
  };
  const int copy = openat(folder.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const std::unique_ptr<DIR, int (*)(DIR *)> listing(fdopendir(copy), closedir);
  if (!listing) {
    const File unused(copy);
    return;
  }
  std::vector<Entry> entries;
  while (const dirent *item = readdir(listing.get()))
    if (struct stat status{}; isEntry(item->d_name) && fstatat(folder.get(), item->d_name, &status,
                                                               AT_SYMLINK_NOFOLLOW) == 0)
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                         llvm::alignTo(status.st_size, kBlockBytes),
                         item->d_name});
  llvm::sort(entries, [](const Entry &a, const Entry &b) { return a.used > b.used; });
  uint64_t total = 0;
  for (const Entry &entry : entries) {
    total += entry.bytes;
    if (total > bytes) unlinkat(folder.get(), entry.name.c_str(), 0);
  }
}

} // namespace

std::optional<std::string> DiskCache::load(llvm::StringRef key) const {
  const File folder = openFolder(folder_);
  if (!folder.trustedSize(S_IFDIR)) return std::nullopt;
  const std::string id = digest(key), name = id + kSuffix.str();
  // Opening a pipe would otherwise wait for a writer.
  const File file(
      openat(folder.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  const auto size = file.trustedSize(S_IFREG);
  if (!size || *size > maxBytes_) return std::nullopt;
  std::string bytes(*size, '\0');
  if (read(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) return std::nullopt;
  llvm::StringRef rest = bytes;
  if (!rest.consume_front(digest(rest.substr(kDigestLength))) || !rest.consume_front(id))
    return std::nullopt;
  futimens(file.get(), nullptr);
  return rest.str();
}

void DiskCache::store(llvm::StringRef key, llvm::StringRef value) {
  const uint64_t size = llvm::alignTo(2 * kDigestLength + value.size(), kBlockBytes);
  const uint64_t headroom = maxBytes_ / kTrimsPerFill;
  if (folder_.empty() || size > headroom ||
      llvm::sys::fs::create_directories(folder_, true, llvm::sys::fs::owner_all))
    return;
  const File folder = openFolder(folder_);
  if (!folder.trustedSize(S_IFDIR)) return;
  if (size > allowance_) {
    trim(folder, maxBytes_ - headroom);
    allowance_ = headroom;
  }
  allowance_ -= size;

  const std::string id = digest(key), name = id + kSuffix.str(), body = id + value.str();
  const std::string bytes = digest(body) + body;
  const std::string temporary = fmt::format(
      "{}.{}.{}", name, getpid(), std::chrono::steady_clock::now().time_since_epoch().count());
  const File file(openat(folder.get(), temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         S_IRUSR | S_IWUSR));
  if (file.get() < 0) return;
  // No fsync: the checksum catches what a power cut leaves.
  if (write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      renameat(folder.get(), temporary.c_str(), folder.get(), name.c_str()) != 0)
    unlinkat(folder.get(), temporary.c_str(), 0);
}

} // namespace sot::graph
