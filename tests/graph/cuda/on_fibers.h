#pragma once

#include "tests/fibers/control.h"
#include "tests/graph/device.h"

#include <gtest/gtest.h>

namespace sot::graph::test {

/// These tests are for CUDA whatever the options. `tools/dev test-cuda` runs them.
class OnFibers : public testing::Test {
protected:
  OnFibers() { SOT_FIBERS(fibersReverse)(false); }
  ~OnFibers() override { testedDevice = before_; }

private:
  Device before_ = std::exchange(testedDevice, Device::Cuda);
};

} // namespace sot::graph::test
