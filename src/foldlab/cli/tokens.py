"""`foldlab tokens ...`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer, echo

from foldlab.cli.options import Force, Json
from foldlab.cli.output import Document, emit, table

app = Typer(help="Turn structures into tokens, and back.", no_args_is_help=True, rich_markup_mode=None)
Sources = Annotated[
    list[Path], Argument(metavar="SOURCE...", help="Structure files, folders, data sets, or FoldToken's JSON Lines.")
]
TokenFile = Annotated[Path, Argument(metavar="FILE", help="A token file, .jsonl or .parquet.")]
TokensOut = Annotated[Path, Option(help="The file to write, .jsonl or .parquet.")]
Tokenizer = Annotated[str, Option(help="steps, or a folder from `foldlab tokens train`.")]
Search = Annotated[bool, Option(help="Choose tokens by beam search, and not each by itself.")]
Shard = Annotated[str, Option(metavar="i/n", help="Only every n-th structure, for a job array.")]
Vqid = Annotated[bool, Option("--vqid", help="Write FoldToken's vqid lines, which cannot be decoded again.")]


@app.command()
def encode(
    sources: Sources,
    out: TokensOut,
    tokenizer: Tokenizer = "steps",
    codes: Annotated[int, Option(help="A power of two from 32 to 4096.")] = 256,
    search: Search = True,
    shard: Shard = "0/1",
    vqid: Vqid = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Give each residue a token. Exits with 1 if some structures could not be read."""
    from foldlab.tokenizers.bulk import encode_files

    _finish(encode_files(sources, out, tokenizer, codes, search, shard, vqid, force), as_json, _show_written)


@app.command()
def decode(
    source: Annotated[Path, Argument(metavar="FILE", help="A token file, or bare lists of integers.")],
    out: Annotated[Path, Option(help="A folder for structure files, or a .jsonl file for FoldToken's form.")],
    tokenizer: Tokenizer = "steps",
    codes: Annotated[int | None, Option(help="The size of bare lists. Default: 256.")] = None,
    format: Annotated[str, Option(help="cif or pdb.")] = "cif",
    shard: Shard = "0/1",
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Turn tokens back into backbones."""
    from foldlab.tokenizers.bulk import decode_file

    summary = decode_file(source, out, tokenizer, codes, format, shard, force)
    _finish(summary, as_json, lambda _: print(f"{out}: {summary['structures']:,} structures."))


@app.command()
def convert(
    source: TokenFile,
    out: TokensOut,
    codes: Annotated[int | None, Option(help="A coarser size. Default: the same.")] = None,
    tokenizer: Tokenizer = "steps",
    shard: Shard = "0/1",
    vqid: Vqid = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make coarser tokens, or another kind of file, from stored tokens alone."""
    from foldlab.tokenizers.bulk import convert_file

    _finish(convert_file(source, out, codes, tokenizer, shard, vqid, force), as_json, _show_written)


@app.command()
def search(
    query: Annotated[Path, Argument(help="A structure, or several as for `encode`.")],
    tokens: TokenFile,
    top: Annotated[int, Option(min=1, help="Hits to a query.")] = 10,
    tokenizer: Tokenizer = "steps",
    as_json: Json = False,
) -> None:
    """Find the structures in a token file that are most like a query."""
    from foldlab.tokenizers.search import search_file

    def show(found: Document) -> None:
        rows = (
            [one["name"], hit["name"], hit["similarity"], hit["residues"]]
            for one in found["queries"]
            for hit in one["hits"]
        )
        table(["Query", "Hit", "Similarity", "Residues"], rows)

    _finish(search_file(query, tokens, tokenizer, top), as_json, show)


@app.command()
def evaluate(
    sources: Sources,
    tokenizer: Tokenizer = "steps",
    codes: Annotated[list[int] | None, Option(help="A size to evaluate. Repeatable. Default: all.")] = None,
    search: Search = True,
    labels: Annotated[
        Path | None, Option(help="A name and its family to a line, to measure `tokens search` too.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure reconstruction, code usage and fragility at each size."""
    from foldlab.tokenizers.evaluation import evaluate_tokenizer

    _finish(evaluate_tokenizer(sources, tokenizer, codes or (), search, labels), as_json, _show_evaluation)


@app.command()
def train(
    sources: Sources,
    out: Annotated[Path, Option(help="The folder for the new weights.")],
    max_codes: Annotated[int, Option(help="The largest size to fit.")] = 4096,
    rounds: Annotated[int, Option(min=1, help="Of encoding and moving the codes, for each size.")] = 40,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Fit new weights for `steps`."""
    from foldlab.tokenizers.steps.training import train_steps

    summary = train_steps(sources, out, max_codes, rounds, seed, force)
    _finish(summary, as_json, lambda _: print(f"{out} holds {summary['weights']}. Use it with --tokenizer {out}."))


def _finish(summary: Document, as_json: bool, show: Callable[[Document], None]) -> None:
    emit(summary, as_json, show)
    if summary["failures"]:
        echo(
            f"Structures that failed and were left out: {len(summary['failures']):,}. --json lists them all.", err=True
        )
        raise Exit(1)


def _show_written(summary: Document) -> None:
    size = f"{summary['residues']:,} residues, {summary['bits_per_residue']:.2f} bits each"
    print(f"{summary['out']}: {summary['structures']:,} structures, {size}.")
    if summary["uncoded_residues"]:
        print(f"{summary['uncoded_residues']:,} residues lack N, CA or C. Each record lists its own under `uncoded`.")


def _show_evaluation(found: Document) -> None:
    print(
        f"{found['weights']} on {found['structures']:,} structures, {'with' if found['search'] else 'without'} search:"
    )
    ranges = [(metric, part) for metric in ("tm_score", "rmsd") for part in ("mean", "best", "worst")]
    hidden = ("codes_used", "perplexity", "tokens_surviving_noise", "rmsd_with_wrong_tokens")
    header = [
        "Codes",
        "Bits",
        "TM mean",
        "best",
        "worst",
        "RMSD mean",
        "best",
        "worst",
        "Used",
        "Perplexity",
        "Survive 0.1 Å",
        "RMSD, 1% wrong",
    ]
    table(
        header,
        (
            [row["codes"], row["bits_per_residue"], *(row[a][b] for a, b in ranges), *(row[key] for key in hidden)]
            for row in found["sizes"]
        ),
    )
    if hit := found["top_hit"]:
        print(f"\nTop hits with the query's label, among tokens of {hit['codes']} codes:")
        table(["All", "Tuning half", "Other half"], [[hit["all"], hit["tuning_half"], hit["other_half"]]])
        print("On foldlab's CATH search set, Foldseek's 3Di letters reach 0.915, and amino acids 0.667.")
