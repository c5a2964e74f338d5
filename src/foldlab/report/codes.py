"""The page of `foldlab tokens inspect` (FoldToken4, Table 3 and Figure 6)."""

from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA

from foldlab.base.files import StrPath, StrPaths
from foldlab.base.output.file import require_new_file
from foldlab.report.figures import Figure, colour, figure
from foldlab.report.page import write_page
from foldlab.tokenizers.evaluation.results import Inspection, SizeInspection
from foldlab.tokenizers.inspection import inspect_tokenizer
from foldlab.tokenizers.interface import DEFAULT_TOKENIZER, load_tokenizer


def write_inspection(
    page: StrPath,
    sources: StrPaths,
    tokenizer: StrPath = DEFAULT_TOKENIZER,
    search: bool = False,
    force: bool = False,
) -> Inspection:
    """`inspect_tokenizer`, and a page of it."""
    require_new_file(Path(page), force)
    found, model = inspect_tokenizer(sources, tokenizer, search), load_tokenizer(tokenizer)
    found["page"] = str(page)
    figures = [_space({size: model.code_vectors(size) for size in model.sizes}), _usage(found["sizes"])]
    write_page(Path(page), "codes.html", found=found, space={"": figures}, tree={"": [_tree(found["sizes"])]})
    return found


def _space(vectors: dict[int, np.ndarray]) -> Figure:
    axes = PCA(2, svd_solver="full").fit(np.concatenate(list(vectors.values())))
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": f"{size:,}",
            **dict(zip("xy", axes.transform(own).astype(float).round(3).T.tolist(), strict=True)),
            "hovertemplate": "token %{pointNumber}",
            "marker": {"color": colour(index), "size": 2 + 50 / size**0.5, "opacity": 0.8},
        }
        for index, (size, own) in enumerate(vectors.items())
    ]
    x, y = (
        f"Component {number}, {share:.0%} of the variance"
        for number, share in enumerate(axes.explained_variance_ratio_, 1)
    )
    return figure(traces[::-1], "The shared code space", x, y)


def _usage(rows: list[SizeInspection]) -> Figure:
    traces = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": f"{row['codes']:,}",
            "y": (np.cumsum([0, *sorted(row["counts"], reverse=True)]) / sum(row["counts"])).round(4).tolist(),
            "dx": 1 / row["codes"],
            "line": {"color": colour(index)},
        }
        for index, row in enumerate(rows)
    ]
    return figure(traces[::-1], "Usage", "Share of the codes, commonest first", "Share of the residues")


def _tree(rows: list[SizeInspection]) -> Figure:
    """Each code under its parent, and as wide as its number of descendants at the finest size."""
    nodes = [
        (
            f"{row['codes']}: {token}",
            f"{row['codes'] // 2}: {row['parents'][token]}" if row["parents"] else "",
            int(row is rows[-1]),
        )
        for row in rows
        for token in range(row["codes"])
    ]
    labels, parents, values = zip(*nodes, strict=True)
    trace = {
        "type": "sunburst",
        "labels": labels,
        "parents": parents,
        "values": values,
        "maxdepth": 4,
        "hoverinfo": "label",
    }
    return figure([trace], "Size: token")
