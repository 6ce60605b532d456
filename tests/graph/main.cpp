#include "graph/runtime/isa.h"

#include <gtest/gtest.h>

int main(int argc, char **argv) {
  if (const char *limit = std::getenv("SOT_MAX_ISA")) sot::graph::limitIsa(limit);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
