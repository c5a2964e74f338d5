import shutil

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from foldlab.tokenizers.interface import load_tokenizer
from helpers import foldlab, refused

TAGGED = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def structures(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("structures")
    for name, own in (("1a7w_A", TAGGED), ("1b67_A", "other")):
        shutil.copy(sample / f"{name}.pdb", folder / f"{own}.pdb")
    return folder


@pytest.mark.parametrize("tokenizer", ["steps", "foldtoken4"])
def test_inspect_gives_table_3_and_the_tree(structures, tmp_path, tokenizer, open_page):
    found = foldlab(
        "tokens", "inspect", structures, "--tokenizer", tokenizer, "--out", tmp_path / "codes.html", "--json"
    ).json
    rows, vectors = {row["codes"]: row for row in found["sizes"]}, load_tokenizer(tokenizer).code_vectors
    others = NearestNeighbors(n_neighbors=1, metric="cosine").fit(vectors(128))
    assert rows[128]["similarity"]["mean"] == pytest.approx(1 - others.kneighbors()[0].mean(), abs=1e-5)
    assert rows[256]["parents"] == others.kneighbors(vectors(256))[1][:, 0].tolist()
    assert (
        rows[128]["most_children"] == np.bincount(rows[256]["parents"]).max()
        and sum(rows[64]["counts"]) == found["residues"]
    )
    page = open_page(tmp_path / "codes.html")
    assert page.locator("#sizes tbody tr").count() == 8 and page.locator("#tree .slice").count() > 32


@pytest.mark.parametrize("options", [("--tokenizer", "steps"), ("--tokenizer", "foldtoken4", "--no-search")])
def test_evaluate_compares_translated_tokens_and_draws_its_cases(structures, tmp_path, options, open_page):
    command = (
        "tokens",
        "evaluate",
        structures,
        *options,
        "--codes",
        32,
        "--codes",
        4096,
        "--out",
        tmp_path / "tokens.html",
    )
    coarse, fine = foldlab(*command, "--json").json["sizes"]
    assert (
        fine["translated"] is None
        and coarse["translated"]["from_codes"] == 4096
        and coarse["translated"]["rmsd"] > fine["rmsd"]["mean"]
    )
    assert np.mean(coarse["rmsd_by_structure"]) == pytest.approx(coarse["rmsd"]["mean"])
    page = open_page(tmp_path / "tokens.html")
    assert (
        page.locator(".plot").count() == 7 and page.locator("img").count() == 0 and TAGGED in page.inner_text("#worst")
    )
    assert refused(foldlab(*command), "--force")
    assert "Same tokens" in foldlab(*command[:-2]).stdout
