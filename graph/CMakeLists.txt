sot_sources(sources SEPARATE graph/runtime/library/simd)
add_library(sot_graph STATIC ${sources})
target_include_directories(sot_graph PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(sot_graph SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_compile_options(sot_graph PRIVATE -ffp-contract=off)
# The routines' inner loops are compiled for each instruction set, and use FMA as a BLAS does.
foreach(isa baseline avx2 avx512)
  set(options -O2 -ffp-contract=fast)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT isa STREQUAL baseline)
    list(APPEND options -mavx2 -mfma $<$<STREQUAL:${isa},avx512>:-mavx512dq>)
  endif()
  set_source_files_properties(runtime/library/simd/${isa}.cpp PROPERTIES
    COMPILE_OPTIONS "${options}")
endforeach()
# The disk cache tells builds apart by this.
target_link_options(sot_graph INTERFACE LINKER:--build-id)

find_package(Threads REQUIRED)
llvm_map_components_to_libnames(llvm_libraries orcjit nativecodegen)
target_link_libraries(sot_graph
  PUBLIC fmt::fmt LLVMSupport
  PRIVATE ${llvm_libraries} Threads::Threads ${CMAKE_DL_LIBS})
