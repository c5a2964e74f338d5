"""Rendering a template with Plotly inlined."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from foldlab import __version__
from foldlab.base.errors import AlreadyFinished, UserError
from foldlab.base.files import write_text
from foldlab.scoring.labels import LABELS


def require_new_page(path: Path, force: bool) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name the page's file, such as {path / 'report.html'}.")
    if path.exists() and not force:
        raise AlreadyFinished(f"{path} exists. Choose another file, or pass --force.")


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
