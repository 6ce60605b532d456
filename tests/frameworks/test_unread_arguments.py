"""No lowering ignores an argument. `spec_checks.check_spec` shows that none takes unknown ones."""

import ast
from pathlib import Path

import sot

#: What a lowering may accept without reading it, by the reason why.
HARMLESS = {
    "shows in the recorded result": "copy dtype order place",
    "chooses between kernels": "assume_unique cudnn_enable cudnn_enabled enabled optimize stable",
    "concerns only the gradient": "padding_idx scale_grad_by_freq sparse",
    "has no effect in the only mode that is lowered": """
        averages counts_padding dropout_p fix_seed is_test momentum rate seed seed_tensor train
        training use_global_stats
    """,
    "has no effect on the CPU, or outside a static graph": "infer_flags name non_blocking",
    "follows from the shapes of the weights": "width",
}


def unread_names(function):
    """Return the parameters and variables that a function never reads."""
    nodes = list(ast.walk(function))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return bound - {node.id for node in names if isinstance(node.ctx, ast.Load)}


def test_each_argument_is_read_or_harmless():
    unread = {}
    for path in (Path(sot.__file__).parent / "_frameworks").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if not isinstance(node, ast.FunctionDef | ast.Lambda):
                continue
            parameters = [parameter.arg for parameter in node.args.args]
            if parameters[:1] != ["b"]:
                continue
            # A derivative gets the call's input and result, and `new_zeros` gets its receiver.
            for name in unread_names(node) - {"b", "x", "y", "_"}:
                unread[name.lstrip("_")] = f"{path.name}:{node.lineno}"
    harmless = " ".join(HARMLESS.values()).split()
    assert {name: place for name, place in unread.items() if name not in harmless} == {}
