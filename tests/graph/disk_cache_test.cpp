#include "graph/codegen/disk_cache.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

namespace sot::graph::test {
namespace {

namespace fs = std::filesystem;

class Disk : public testing::Test {
protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "sot-XXXXXX";
    ASSERT_TRUE(mkdtemp(pattern.data()));
    root = pattern;
    folder = root / "cache" / "kernels";
    cache = DiskCache(folder);
    cache.store("key", "value");
    entry = fs::directory_iterator(folder)->path();
  }
  void TearDown() override { fs::remove_all(root); }

  auto fileCount() const { return std::distance(fs::directory_iterator(folder), {}); }

  fs::path root, folder, entry;
  DiskCache cache{""};
};

TEST_F(Disk, KeepsValuesPrivately) {
  EXPECT_EQ(DiskCache(folder).load("key"), "value");
  EXPECT_FALSE(cache.load("other"));
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(entry).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Disk, IgnoresAndReplacesDamagedEntries) {
  for (size_t position = 0, size = fs::file_size(entry); position < size; ++position) {
    std::fstream(entry).seekp(static_cast<std::streamoff>(position)).put('?');
    EXPECT_FALSE(cache.load("key"));
    cache.store("key", "value");
    fs::resize_file(entry, position);
    EXPECT_FALSE(cache.load("key"));
    cache.store("key", "value");
    EXPECT_EQ(cache.load("key"), "value");
  }
}

TEST_F(Disk, IgnoresTheEntryOfAnotherKey) {
  fs::rename(entry, root / "moved");
  cache.store("other", "value");
  fs::rename(root / "moved", fs::directory_iterator(folder)->path());
  EXPECT_FALSE(cache.load("other"));
}

TEST_F(Disk, IgnoresWhatOthersCanWrite) {
  for (const fs::path &path : {entry, folder})
    for (const fs::perms bit : {fs::perms::group_write, fs::perms::others_write}) {
      fs::permissions(path, bit, fs::perm_options::add);
      EXPECT_FALSE(cache.load("key"));
      if (path == folder) cache.store("other", "value");
      fs::permissions(path, bit, fs::perm_options::remove);
    }
  EXPECT_EQ(fileCount(), 1);
}

TEST_F(Disk, IgnoresLinksAndPipes) {
  fs::rename(entry, root / "moved");
  fs::create_symlink(root / "moved", entry);
  EXPECT_FALSE(cache.load("key"));
  fs::remove(entry);
  ASSERT_EQ(mkfifo(entry.c_str(), S_IRWXU), 0);
  EXPECT_FALSE(cache.load("key"));
}

TEST_F(Disk, SurvivesFoldersThatCannotBeWritten) {
  DiskCache underFile(entry / "below");
  underFile.store("key", "value");
  EXPECT_FALSE(underFile.load("key"));
  fs::permissions(folder, fs::perms::owner_write, fs::perm_options::remove);
  cache.store("other", "value");
  EXPECT_EQ(fileCount(), geteuid() == 0 ? 2 : 1);
  EXPECT_EQ(cache.load("key"), "value");
  fs::permissions(folder, fs::perms::owner_all);
}

TEST_F(Disk, LeavesNothingOfAWriteThatRunsOutOfSpace) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{100, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  cache.store("key", std::string(1000, 'x'));
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_EQ(fileCount(), 1);
  EXPECT_EQ(cache.load("key"), "value");
}

TEST_F(Disk, RemovesOnlyItsOwnOldestEntries) {
  constexpr int64_t kEntries = 16;
  std::ofstream(folder / "notes.txt") << "kept";
  for (const fs::path &path : {entry, folder / "notes.txt"})
    fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(1));
  DiskCache small(folder, kEntries * 4096);
  for (int64_t key = 0; key < 4 * kEntries; ++key) {
    small.store(std::to_string(key), "value");
    EXPECT_TRUE(small.load(std::to_string(key)));
    EXPECT_LE(fileCount(), kEntries + 1);
  }
  EXPECT_FALSE(small.load("key"));
  EXPECT_TRUE(fs::exists(folder / "notes.txt"));
}

} // namespace
} // namespace sot::graph::test
