"""`foldlab tokens ...`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer, echo

from foldlab.base.errors import UserError, plural
from foldlab.cli.options import Force, Json
from foldlab.cli.output import emit, table
from foldlab.cli.token_tables import show_evaluation, show_inspection

if TYPE_CHECKING:
    from foldlab.tokenizers.files.line_output import Written

app = Typer(help="Turn structures into tokens, and back.", no_args_is_help=True, rich_markup_mode=None)
Sources = Annotated[
    list[Path], Argument(metavar="SOURCE...", help="Structure files, folders, data sets, or FoldToken's JSON Lines.")
]
TokenFile = Annotated[Path, Argument(metavar="FILE", help="A token file, .jsonl or .parquet.")]
TokensOut = Annotated[Path, Option(help="The file to write, .jsonl or .parquet.")]
Tokenizer = Annotated[str, Option(help="steps, foldtoken4, or a folder from `foldlab tokens train`.")]
Maker = Annotated[
    str | None,
    Option("--tokenizer", help="What made the tokens. Default: the built-in one that the file names."),
]
Page = Annotated[Path | None, Option("--out", help="Also write a page, such as tokens.html.")]
Search = Annotated[bool, Option(help="steps and foldtoken4-1: choose tokens by beam search.")]
Shard = Annotated[str, Option(metavar="i/n", help="Only every n-th structure, for a job array.")]
Vqid = Annotated[bool, Option("--vqid", help="Write FoldToken's vqid lines, which cannot be decoded again.")]


@app.command()
def encode(
    sources: Sources,
    out: TokensOut,
    tokenizer: Tokenizer = "steps",
    codes: Annotated[int, Option(help="A power of two from 32 to 4096.")] = 256,
    regions: Annotated[
        list[str] | None,
        Option("--region", metavar="A:10-40=4096", help="foldtoken4: residues with a size of their own. Repeatable."),
    ] = None,
    search: Search = True,
    shard: Shard = "0/1",
    vqid: Vqid = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Give each residue a token. Exits with 1 if some structures could not be read."""
    from foldlab.tokenizers.bulk import encode_files

    _finish(
        encode_files(sources, out, tokenizer, codes, search, shard, vqid, force, regions or ()), as_json, _show_written
    )


@app.command()
def decode(
    source: Annotated[Path, Argument(metavar="FILE", help="A token file, or bare lists of integers.")],
    out: Annotated[Path, Option(help="A folder for structure files, or a .jsonl file for FoldToken's form.")],
    tokenizer: Maker = None,
    codes: Annotated[int | None, Option(help="The size of bare lists, which need --tokenizer too.")] = None,
    mend: Annotated[bool, Option("--mend", help="foldtoken4-1: replace doubtful tokens in bare lists too.")] = False,
    format: Annotated[str, Option(help="cif or pdb.")] = "cif",
    shard: Shard = "0/1",
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Turn tokens back into backbones."""
    from foldlab.tokenizers.bulk import decode_file

    summary = decode_file(source, out, tokenizer, codes, format, shard, force, mend)
    _finish(summary, as_json, lambda _: print(f"{out}: {plural(summary['structures'], 'structure')}."))


@app.command()
def convert(
    source: TokenFile,
    out: TokensOut,
    codes: Annotated[int | None, Option(help="A coarser size. Default: the same.")] = None,
    to: Annotated[str | None, Option(help="Another tokenizer, which encodes the decoded structures.")] = None,
    tokenizer: Maker = None,
    shard: Shard = "0/1",
    vqid: Vqid = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make coarser tokens, another tokenizer's, or another kind of file, from stored tokens alone."""
    from foldlab.tokenizers.bulk import convert_file

    _finish(convert_file(source, out, codes, tokenizer, shard, vqid, force, to), as_json, _show_written)


@app.command()
def search(
    query: Annotated[Path, Argument(help="A structure, or several as for `encode`.")],
    tokens: TokenFile,
    top: Annotated[int, Option(min=1, help="Hits to a query.")] = 10,
    tokenizer: Maker = None,
    as_json: Json = False,
) -> None:
    """Find the structures in a token file that are most like a query."""
    from foldlab.tokenizers.search import SearchResult, search_file

    def show(found: SearchResult) -> None:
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
    page: Page = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Measure reconstruction, code usage and fragility at each size."""
    if page:
        from foldlab.report.tokens import write_evaluation

        found = write_evaluation(page, sources, tokenizer, codes or (), search, labels, force)
    else:
        from foldlab.tokenizers.evaluation import evaluate_tokenizer

        found = evaluate_tokenizer(sources, tokenizer, codes or (), search, labels)
    _finish(found, as_json, show_evaluation)


@app.command()
def inspect(
    sources: Annotated[
        list[Path] | None, Argument(metavar="[SOURCE...]", help="To count usage on. Default: the bundled sample.")
    ] = None,
    tokenizer: Tokenizer = "steps",
    search: Search = False,
    page: Page = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Show how alike the codes are, how they are used, and how the sizes nest."""
    from foldlab.demo.sample import unpack_sample
    from foldlab.report.codes import write_inspection
    from foldlab.tokenizers.inspection import inspect_tokenizer

    with TemporaryDirectory() as folder:
        given = sources or sorted(unpack_sample(Path(folder)).glob("*.pdb"))
        found = (
            write_inspection(page, given, tokenizer, search, force)
            if page
            else inspect_tokenizer(given, tokenizer, search)
        )
    _finish(found, as_json, show_inspection)


@app.command()
def train(
    sources: Sources,
    out: Annotated[Path, Option(help="The folder for the new weights.")],
    tokenizer: Annotated[
        str | None, Option(help="steps or foldtoken4. Default: the one that the other options are for.")
    ] = None,
    max_codes: Annotated[int | None, Option(help="steps: the largest size to fit. Default: 4096.")] = None,
    rounds: Annotated[int | None, Option(min=1, help="steps: of encoding and moving the codes. Default: 40.")] = None,
    profile: Annotated[str | None, Option(help="foldtoken4: compact, paper, or a YAML file. Default: compact.")] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="foldtoken4: change a setting of the profile.")
    ] = None,
    samples: Annotated[
        int | None, Option(min=1, help="foldtoken4: crops to train on. Default: the profile's epochs.")
    ] = None,
    device: Annotated[str | None, Option(help="foldtoken4: auto, cpu, cuda or cuda:N.")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Train new weights for a tokenizer."""
    steps = _given(max_codes=max_codes, rounds=rounds)
    network = _given(profile=profile, overrides=overrides or None, samples=samples, device=device)
    name = tokenizer.lower() if tokenizer else "foldtoken4" if network else "steps"
    if name == "steps" and not network:
        from foldlab.tokenizers.steps.training import train_steps

        summary = train_steps(sources, out, seed=seed, force=force, **steps)
    elif name == "foldtoken4" and not steps:
        from foldlab.tokenizers.foldtoken.training import train_foldtoken

        summary = train_foldtoken(sources, out, seed=seed, force=force, **network)
    else:
        raise UserError(
            "Train steps, with --max-codes and --rounds, or foldtoken4, with --profile, --set, --samples and --device."
        )
    _finish(summary, as_json, lambda _: print(f"{out} holds {summary['weights']}. Use it with --tokenizer {out}."))


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _finish[Result: Mapping[str, Any]](summary: Result, as_json: bool, show: Callable[[Result], None]) -> None:
    emit(summary, as_json, show)
    if summary["failures"]:
        echo(
            f"Structures that failed and were left out: {len(summary['failures']):,}. --json lists them all.", err=True
        )
        raise Exit(1)


def _show_written(summary: Written) -> None:
    size = f"{summary['residues']:,} residues, {summary['bits_per_residue']:.2f} bits each"
    print(f"{summary['out']}: {plural(summary['structures'], 'structure')}, {size}.")
    if summary["uncoded_residues"]:
        print(f"{summary['uncoded_residues']:,} residues lack N, CA or C. Each record lists its own under `uncoded`.")
