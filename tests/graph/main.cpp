#include "graph/runtime/isa.h"
#include "tests/graph/device.h"

#include <gtest/gtest.h>

int main(int argc, char **argv) {
  if (const char *limit = std::getenv("SOT_MAX_ISA")) sot::graph::limitIsa(limit);
  testing::InitGoogleTest(&argc, argv);
  if (argc > 1 && std::string_view(argv[1]) == "--fibers")
    sot::graph::test::testedDevice = sot::graph::Device::Cuda;
  return RUN_ALL_TESTS();
}
