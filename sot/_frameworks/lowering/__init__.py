"""Graph-building helpers that the frameworks' lowerings share.

A lowering is called as `lower(b, *args, **kwargs)`, with a `Value` for each tensor, a `Size` for
each symbolic int and a `Number` for each changing float. It may rely on the recorded call having
succeeded, but whatever depends on a size must be asked again, since each answer of a `Size` becomes
a guard.

A lowering declines by raising `Unsupported` with a reason, as `need` and the builder do. Its
signature names only the arguments that it understands, and `declining.py` finds the reason for a
call that does not fit it. Any other exception is a fault.

A CUDA run cannot fail and be redone, so there `b.require` declines. `b.require_index` is for what
the framework's kernel asserts on the device too, and `b.gather` asserts its indices in that way.

A call that takes or gives complex numbers has a lowering of its own; see `pairs.py`.

A `Number` is finite and fits a float32, or else the engine leaves the region to the framework.
"""
