#pragma once

#include "graph/runtime/cuda/device.h"

#include <atomic>
#include <memory>
#include <vector>

struct CUfunc_st;

namespace sot::graph::cuda {

/// A launch takes 4 KiB of them at most.
inline constexpr size_t kMaxParameters = 512;

/// An entry of a PTX module. The driver compiles the module when a device first needs an entry.
class Entry {
public:
  Entry(std::shared_ptr<const std::string> ptx, std::string name)
      : ptx_(std::move(ptx)), name_(std::move(name)) {}

  const std::string &ptx() const { return *ptx_; }
  /// The device must be current. Throws DriverError.
  CUfunc_st *on(int device) const;

private:
  std::shared_ptr<const std::string> ptx_;
  std::string name_;
  mutable std::atomic<CUfunc_st *> functions_[kMaxDevices] = {};
};

/// Both entries take the same 8-byte parameters and the same grid, and give the same bits.
struct Kernel {
  unsigned threads = 0;
  /// For sizes that meet Launch::fastIfZero, and pointers with these alignments in bytes.
  std::unique_ptr<Entry> fast;
  std::vector<unsigned> alignments;
  /// For any others. Null if there can be none.
  std::unique_ptr<Entry> general;
};

} // namespace sot::graph::cuda
