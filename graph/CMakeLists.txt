add_subdirectory(runtime)

sot_sources(sources)
list(FILTER sources EXCLUDE REGEX "/graph/runtime[/.]")
file(GLOB_RECURSE hashed CONFIGURE_DEPENDS *)
add_custom_command(OUTPUT source_hash.cpp DEPENDS ${hashed}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR} -DVERSION=${LLVM_PACKAGE_VERSION}
    -DOUTPUT=source_hash.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/codegen/source_hash.cmake)
add_library(sot_compiler OBJECT ${sources} source_hash.cpp)
target_include_directories(sot_compiler SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_compile_options(sot_compiler PRIVATE -ffp-contract=off)
llvm_map_components_to_libnames(llvm_libraries orcjit nativecodegen nvptxcodegen nvptxdesc nvptxinfo)
target_link_libraries(sot_compiler PUBLIC sot_runtime ${fmt_library} LLVMSupport PRIVATE ${llvm_libraries} ${CMAKE_DL_LIBS})

# Nothing refers to a large op's file, which registers the op by itself, so an archive would drop it.
add_library(sot_graph INTERFACE)
target_link_libraries(sot_graph INTERFACE sot_compiler $<TARGET_OBJECTS:sot_compiler>)
