"""The modules of CPython's `test` package that are about the language and its built-in types."""

MODULES = """
    abc augassign baseexception binop bool builtin call class collections compare complex contains
    context contextlib copy coroutines dataclasses decorators defaultdict deque descr dict dictcomps
    dictviews dynamic enum enumerate except_star exception_group exception_variations exceptions
    float frame fstring funcattrs functools generator_stop generators genericclass grammar index
    int isinstance iter iterlen itertools keywordonlyarg list listcomps long named_expressions
    opcodes operator ordered_dict patma positional_only_arg pow property raise range richcmp scope
    set slice sort subclassinit super tuple types unary unpack with yield_from
""".split()  # noqa: SIM905
