find_package(GTest REQUIRED)

sot_sources(sources SEPARATE tests/graph/wide_simd.cpp)
add_executable(graph_tests ${sources})
target_link_libraries(graph_tests PRIVATE sot_graph GTest::gtest_main)
target_compile_definitions(graph_tests PRIVATE SOT_TEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

target_compile_options(graph_tests PRIVATE -O1 -ffp-contract=off)

foreach(isa avx512 avx2 baseline)
  add_test(NAME graph_${isa} COMMAND graph_tests --gtest_brief=1)
  set_tests_properties(graph_${isa} PROPERTIES ENVIRONMENT "SOT_MAX_ISA=${isa};SOT_CACHE_DIR=")
endforeach()
