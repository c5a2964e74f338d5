"""The docs' examples run as printed, on a few chains and with training cut short.

A block after `<!-- not run: reason -->` is left out.
"""

import re
import shlex
import shutil
import subprocess

import pytest

from foldlab.structure.reading import read_structure
from foldlab.structure.writing import write_structure
from helpers import ROOT, foldlab

BLOCK = re.compile(r"(?ms)(?<!-->\n)^```(sh|python)\n(.*?)^```")
COMMAND = re.compile(r"(?m)^.*<<'END'\n(?s:.*?)^END$|^.+")
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if BLOCK.search(page.read_text())]
SHORTER = {
    r" > entry.txt": "",
    r"^foldlab (train|submit) .*": r"\g<0> --samples 8 --set train.validations=1",
    r"^foldlab train .*--recipe quick.*": r"\g<0> --set descent.steps=10",
    r"^foldlab (submit|check) .*": r"\g<0>" if shutil.which("bwrap") else r"\g<0> --trusted",
    r"^foldlab check model.*": "test -f model/config.yaml",  # Another page checks the same files.
    r"^foldlab tokens train .*--profile.*": r"\g<0> --samples 1",
    r"^foldlab tokens train (?!.*--profile).*": r"\g<0> --max-codes 256 --rounds 1",
    r"^foldlab audit .*": r"\g<0> --no-coverage",
    r"^foldlab tokens inspect": r"\g<0> references",
    r"samples: \d+\nseeds: .*": r"samples: 8\nseeds: [0]",
}


@pytest.fixture(scope="module")
def examples(small_split, sample, tmp_path_factory):
    """Everything that the examples take for given."""
    folder, small = tmp_path_factory.mktemp("examples"), small_split[0].parent
    for name, others in (("structures", "*.a3m"), ("alignments", "*.pdb")):
        shutil.copytree(small / "files", folder / name, ignore=shutil.ignore_patterns(others))
    for name, source in (("dataset", small / "dataset"), ("benchmark", small_split[0]), ("private", small_split[1])):
        shutil.copytree(source, folder / name)
    shutil.copytree(small_split[0], folder / "foldlab-demo/benchmark")
    shutil.copytree(small / "files", folder / "foldlab-demo/sample")
    for path in sample.glob("1a7w_A.*"):
        shutil.copy(path, folder / "foldlab-demo/sample")
    assert foldlab("data", "export", small_split[0], "--out", folder / "nanofold-data").status == 0
    structure = read_structure(sample / "1a7w_A.pdb")
    for name in ("model.pdb", "reference.cif", "query.pdb", "1abc.cif", "models/a.pdb", "references/a.pdb"):
        write_structure(structure, folder / name)
    shutil.copy(sample / "1a7w_A.a3m", folder / "query.a3m")
    (folder / "sequences.fasta").write_text(f">histone\n{structure.chains[0].sequence}\n")
    (folder / "my-structures").mkdir()
    for path in sorted(sample.glob("*.pdb"))[:30]:
        shutil.copy(path, folder / "my-structures")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(examples, tmp_path, monkeypatch, page):
    blocks = BLOCK.findall(page.read_text())
    made = re.findall(r"--out (\w+)(?:\s|$)", "".join(code for _, code in blocks))
    made += ["private"] * ("benchmark" in made)
    monkeypatch.chdir(
        shutil.copytree(examples, tmp_path / "copy", ignore=lambda folder, _: made * (folder == str(examples)))
    )
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
            continue
        for command in COMMAND.findall(re.sub(r"(?m)^source .*| +# .*", "", code)):
            for pattern, shorter in SHORTER.items():
                command = re.sub(pattern, shorter, command)
            if command.startswith("foldlab "):
                outcome = foldlab(*shlex.split(command)[1:])
                assert outcome.status == 0, (command, outcome.stderr)
            else:
                subprocess.run(["bash", "-ec", command], check=True)
