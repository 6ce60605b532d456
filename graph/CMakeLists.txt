file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(sot_graph STATIC ${sources})
target_include_directories(sot_graph PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(sot_graph SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_compile_options(sot_graph PRIVATE -ffp-contract=off)
# The disk cache tells builds apart by this.
target_link_options(sot_graph INTERFACE LINKER:--build-id)

find_package(Threads REQUIRED)
llvm_map_components_to_libnames(llvm_libraries orcjit nativecodegen)
target_link_libraries(sot_graph
  PUBLIC fmt::fmt-header-only LLVMSupport
  PRIVATE ${llvm_libraries} Threads::Threads ${CMAKE_DL_LIBS})
