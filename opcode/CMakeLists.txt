sot_sources(sources)
add_library(sot_opcode OBJECT ${sources})
target_link_libraries(sot_opcode PUBLIC sot_graph Python::Module)
target_compile_options(sot_opcode PUBLIC ${SOT_EXTENSION_OPTIONS})
# On aarch64 GCC would fuse a product and a sum, where Python or NumPy rounds twice.
target_compile_options(sot_opcode PRIVATE -ffp-contract=off)
# The GIL protects our statics. An initialiser that imports may release it, and a second thread would
# then wait for the static's lock while holding the GIL. So it initialises the static again instead.
target_compile_options(sot_opcode PRIVATE -fno-threadsafe-statics)
