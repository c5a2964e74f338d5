import re
import runpy
from importlib import import_module

from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
    assert all(page.relative_to(ROOT).as_posix() in PAGES[0].read_text() for page in PAGES[1:])


def test_the_named_functions_exist():
    names = {name for page in PAGES for name in re.findall(r"`(foldlab(?:\.\w+){2,})", page.read_text())}
    assert len(names) > 20
    for name in names:
        module, _, attribute = name.rpartition(".")
        assert callable(getattr(import_module(module), attribute)), name


def test_the_api_reference_is_that_of_the_docstrings(capsys):
    runpy.run_path(str(ROOT / "tools/api_reference.py"), run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs/api.md").read_text(), "Run tools/api_reference.py > docs/api.md"


def test_the_named_source_files_exist():
    names = re.findall(r"`(\w+/[\w/]*(?:\.py|/))`", (ROOT / "docs/papers.md").read_text())
    assert len(names) > 20 and [name for name in names[1:] if not (ROOT / "src/foldlab" / name).exists()] == []
