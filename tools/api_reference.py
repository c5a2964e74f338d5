"""Print the API reference from the docstrings.

Usage: python tools/api_reference.py > docs/api.md
"""

import ast
import inspect
from itertools import pairwise
from pkgutil import resolve_name

import foldlab

TOPICS = {
    "Structures and alignments": "read_structure write_structure Structure Chain read_alignment Alignment "
    "to_gemmi from_gemmi to_biotite from_biotite",
    "Prediction": "load_model Model Prediction",
    "Scoring": "score scoring.files.ScoreResult scoring.structures.Row score_batch scoring.batches.BatchScores "
    "scoring.foldscore.Metrics",
    "Tokens": "load_tokenizer Tokenizer Backbone tokenizers.records.TokenRecord",
    "Data sets and benchmarks": "build_dataset Gates Dataset make_split SplitSettings Benchmark audit_benchmark "
    "AuditSettings splits.audit.findings.Audit",
    "Runs": "train submit RunOptions Run benchmark.summaries.RunResult benchmark.summaries.SplitScores",
    "Your own training loop": "TorchDataset collate folding.batch.Batch fape smooth_lddt backbone_frames torsions "
    "build_chain",
    "Errors and messages": "UserError start_logging",
}
INTRODUCTION = """# API reference

<!-- Generated from the docstrings by tools/api_reference.py. -->

This page lists all that `import foldlab` offers, and the dictionaries that its functions return. In shapes, B is
the number of chains in a batch, L the number of residues, and N the number of alignment rows.
[The Python guide](python.md) has examples."""


def signature(name, function):
    arguments = ast.unparse(function.args).removeprefix("self").removeprefix("cls").removeprefix(", ")
    result = "" if function.name == "__init__" else f" -> {ast.unparse(function.returns)}"
    return f"```text\n{name}({arguments}){result}\n```"


def field_rows(body):
    for node, after in pairwise([*body, None]):
        if isinstance(node, ast.AnnAssign):
            cells = (f"`{ast.unparse(part)}`" if part else "" for part in (node.target, node.annotation, default(node)))
            meaning = after.value.value if isinstance(after, ast.Expr) else ""
            yield "| " + " | ".join(cell.replace("|", r"\|") for cell in (*cells, meaning)) + " |"


def default(field):
    """Also from within pydantic's `Field`."""
    return field.value.keywords[0].value if isinstance(field.value, ast.Call) else field.value


def describe(name):
    found = resolve_name(f"foldlab.{name}")
    (node,), short = ast.parse(inspect.getsource(found)).body, found.__name__
    yield f"### `{short}`"
    if isinstance(node, ast.FunctionDef):
        yield from (signature(f"foldlab.{name}", node), ast.get_docstring(node))
        return
    methods = [part for part in node.body if isinstance(part, ast.FunctionDef)]
    yield from (signature(f"foldlab.{name}", method) for method in methods if method.name == "__init__")
    yield ast.get_docstring(node)
    bases = [ast.unparse(base).partition("[")[0] for base in node.bases]
    yield " ".join(f"It also has all of `{base}`." for base in bases if base in ("Structure", "Metrics"))
    if rows := list(field_rows(node.body)):
        yield "\n".join(["| Name | Type | Default | Meaning |", "|---|---|---|---|", *rows])
    for method in methods:
        if (text := ast.get_docstring(method)) and not method.name.startswith("_"):
            is_property = any("property" in ast.unparse(decorator) for decorator in method.decorator_list)
            called = f"{short}.{method.name}"
            yield f"`{called}`: {text}" if is_property else f"{signature(called, method)}\n\n{text}"


def reference():
    if lacking := set(foldlab.__all__).difference(*map(str.split, TOPICS.values())):
        raise SystemExit(f"Give these names a topic: {lacking}")
    yield INTRODUCTION
    for topic, names in TOPICS.items():
        yield f"## {topic}"
        for name in names.split():
            yield from describe(name)


if __name__ == "__main__":
    print("\n\n".join(filter(None, reference())))
