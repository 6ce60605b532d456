#pragma once

#include <cstddef>
#include <cstdint>

// Large blocks of memory that are used again. The C library hands freed ones back to the system,
// so that each page of the next costs a fault: often more than the arithmetic that fills it.

namespace sot::graph {

inline constexpr size_t kBlockAlignment = 64;
/// Smaller blocks are not kept.
inline constexpr size_t kMinKeptBlockBytes = size_t{256} << 10;
/// The bound on all idle blocks of the process together. The longest idle go first.
inline constexpr size_t kMaxIdleBytes = size_t{64} << 20;
/// What a run may hold beyond the unfused program's peak, in order to be faster.
inline constexpr int64_t kSpareBytes = int64_t{48} << 20;

/// Aligned, uninitialised memory from `malloc`'s heap, or null.
void *takeBlock(size_t bytes) noexcept;
/// Takes anything that `free` does.
void returnBlock(void *block) noexcept;

/// As those, for memory that is held only during one run. That may as well be too large, so the
/// runs of a program take turns with one block, which grows to the largest of their needs.
void *borrowBlock(size_t bytes) noexcept;
void returnBorrowedBlock(void *block) noexcept;

size_t idleBlockBytes();

} // namespace sot::graph
