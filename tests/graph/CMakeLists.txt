find_package(GTest REQUIRED)

sot_sources(sources SEPARATE tests/graph/wide_simd.cpp tests/graph/runtime_alone.cpp)
list(FILTER sources EXCLUDE REGEX runtime_alone)
add_executable(graph_tests ${sources})
target_link_libraries(graph_tests PRIVATE sot_graph GTest::gtest)
target_compile_definitions(graph_tests PRIVATE SOT_TEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}"
  SOT_FIBERS_LIBRARY="../fibers/$<TARGET_FILE_NAME:cuda_fibers>")
add_dependencies(graph_tests cuda_fibers)

# Tests read the floating-point flags of the reference. Without the last option, which is GCC's
# default, Clang turns a quiet comparison into one that raises "invalid" for NaN.
target_compile_options(graph_tests PRIVATE
  $<$<NOT:$<BOOL:${SOT_SANITIZE}>>:-O1> -ffp-contract=off -ftrapping-math)

set(isas baseline)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(PREPEND isas avx512 avx2)
endif()
foreach(isa IN LISTS isas)
  add_test(NAME graph_${isa} COMMAND graph_tests --gtest_brief=1 --gtest_filter=-Cuda*)
  set_tests_properties(graph_${isa} PROPERTIES ENVIRONMENT "SOT_MAX_ISA=${isa}")
endforeach()

# That this links shows that the runtime needs no LLVM.
add_executable(runtime_alone runtime_alone.cpp)
target_link_libraries(runtime_alone PRIVATE sot_runtime GTest::gtest_main)
add_test(NAME runtime_alone COMMAND runtime_alone --gtest_brief=1)

# For `tools/dev libfuzzer`: only what the targets call, as one unit.
if(SOT_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set(joined ${PROJECT_BINARY_DIR}/joined)
  foreach(name ${joined}/tests/graph/fuzz ${joined}/graph/ir ${joined}/graph/ops
      graph/runtime/formula graph/codegen/disk_cache tests/graph/text/scanner tests/graph/text/parse_graph)
    string(APPEND includes "#include \"${name}.cpp\"\n")
  endforeach()
  file(CONFIGURE OUTPUT fuzzer.cpp CONTENT "${includes}")
  add_executable(graph_fuzzer EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/fuzzer.cpp)
  target_include_directories(graph_fuzzer PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(graph_fuzzer SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
  target_compile_options(graph_fuzzer PRIVATE -O1 -fsanitize=fuzzer,undefined)
  target_link_options(graph_fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_libraries(graph_fuzzer PRIVATE fmt::fmt LLVMSupport)
endif()
