// What the actions of an exit do. Containers are made empty and filled later, which allows cycles.
#pragma once

#include "opcode/cpython/python.h"

namespace sot::materializers {

Object tuple(Objects items);
Object tupleOfClass(Objects typeAndItems);
/// An instance of a class, without running its Python code.
Object blank(Objects type);
Object call(Objects callableAndArguments);
/// As unpickling does it: a callable, its arguments, and perhaps a state.
Object reduced(Objects parts);
Object bindDescriptor(Objects descriptorAndSelf);
Object dictIterator(Objects viewMethodDictAndPosition);
Object cell(Objects nothing);
/// Code, globals, and then the values of `fieldsOfFunction`, which may be null.
Object function(Objects parts);
Object generator(Objects function);
Object setContext(Objects variableAndValue);
Object spentToken(Objects variable);
/// Calls a cached function if that only counts a hit: the wrapper, keyword names and arguments.
Object hitCache(Objects parts);

Object refillList(Objects listAndItems);
Object appendToList(Objects listAndItems);
/// A null value removes its key.
Object storeInDict(Objects dictAndPairs);
Object addToSet(Objects setAndMembers);
Object storeInCell(Objects cellAndValue);
Object storeMember(Objects objectDescriptorAndValue);
Object storeAttributes(Objects objectAndDict);
/// A generator, its position or null if it has not started, and its slots.
Object refillGenerator(Objects parts);

} // namespace sot::materializers
