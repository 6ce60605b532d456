#pragma once

#include "opcode/segment/to_python.h"
