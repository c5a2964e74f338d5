"""Rendering a template with Plotly inlined."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from foldlab import __version__
from foldlab.base.files import write_text
from foldlab.scoring.labels import LABELS


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader("foldlab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = environment.get_template(template).render(
        plotly=get_plotlyjs(), version=__version__, labels=LABELS, **values
    )
    write_text(path, page)
