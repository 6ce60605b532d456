sot_sources(sources)
add_library(sot_opcode OBJECT ${sources})
target_link_libraries(sot_opcode PUBLIC sot_graph Python::Module)
target_compile_options(sot_opcode PUBLIC ${SOT_EXTENSION_OPTIONS})
