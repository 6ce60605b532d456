#include "opcode/cpython/internals.h"

#include "opcode/cpython/lru_cache.h"

namespace sot {

namespace {

// These follow Modules/_functoolsmodule.c, which has no header.
struct CacheLink {
  PyObject base;
  CacheLink *previous, *next;
  Py_hash_t hash;
  PyObject *key, *result;
};

struct CacheWrapper {
  CacheLink root;
  void *call;
  int typed;
  PyObject *cache;
  Py_ssize_t hits;
  PyObject *function;
  Py_ssize_t mostEntries, misses;
  PyObject *keywordMark;
};

Object cacheKey(const CacheWrapper &wrapper, Arguments arguments) {
  if (!wrapper.typed && arguments.arePositional(1, 1) &&
      (PyUnicode_CheckExact(arguments[0]) || PyLong_CheckExact(arguments[0])))
    return share(arguments[0]);
  const size_t positional = arguments.positionalCount();
  ObjectList parts(arguments.values.take_front(positional));
  if (arguments.keywordCount() > 0) parts.push_back(wrapper.keywordMark);
  for (size_t index = 0; index < arguments.keywordCount(); ++index)
    parts.append({itemsOf(arguments.names)[index], arguments[positional + index]});
  if (wrapper.typed)
    for (PyObject *value : arguments.values) parts.push_back(typeOf(value));
  return makeTuple(parts);
}

} // namespace

Object cachedResult(PyObject *wrapper, Arguments arguments) {
  const auto &fields = *reinterpret_cast<CacheWrapper *>(wrapper);
  PyObject *found = dictItem(fields.cache, cacheKey(fields, arguments));
  const bool isLinked = found && fields.mostEntries > 0;
  return share(isLinked ? reinterpret_cast<CacheLink *>(found)->result : found);
}

} // namespace sot
