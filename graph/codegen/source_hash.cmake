# Writes OUTPUT, which defines kSourceHash for the files beneath FOLDER and LLVM's VERSION.
file(GLOB_RECURSE files ${FOLDER}/*)
set(hashes ${VERSION})
foreach(file IN LISTS files)
  file(SHA256 ${file} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash ${hashes})
file(WRITE ${OUTPUT} "#include \"graph/codegen/source_hash.h\"
const char *const sot::graph::kSourceHash = \"${hash}\";\n")
