import shutil
import tarfile
from functools import cache

import pytest
from hypothesis import settings

from foldlab.data.build import build_dataset
from foldlab.data.store import Dataset
from foldlab.demo.sample import unpack_sample
from foldlab.splits.split import SplitSettings, make_split
from foldlab.structure.reading import read_structure
from helpers import SALT, SHARED

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail each test that would be skipped, GPU tests aside")


def pytest_collection_modifyitems(items):
    """Two processes then compile different kernels at first, and neither is left with a long file at the end."""
    first = "test_predict", "test_composed", "test_training", "test_loop", "test_report", "test_doc_examples"
    first += "test_sealing", "test_studies", "test_token_pages", "test_token_files", "test_killing", "test_steps"
    items.sort(key=lambda item: first.index(item.path.stem) if item.path.stem in first else len(first))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("there is no GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else unless_skips_are_refused(report, item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return unless_skips_are_refused((yield), collector.config)


def unless_skips_are_refused(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """Unpacks an archive of the public test data, or skips the test where there is none."""

    @cache
    def unpack(name):
        if not (SHARED / f"{name}.tar.xz").exists():
            pytest.skip("../shared/data is not there")
        folder = tmp_path_factory.mktemp(name)
        with tarfile.open(SHARED / f"{name}.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        return next(folder.iterdir())

    return unpack


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    return unpack_sample(tmp_path_factory.mktemp("sample"))


@pytest.fixture(scope="session")
def chain(sample):
    """68 residues of an archaeal histone, with no gap."""
    return read_structure(sample / "1a7w_A.pdb").chains[0]


@pytest.fixture(scope="session")
def dataset(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    build_dataset([sample], folder)
    return Dataset(folder)


@pytest.fixture(scope="session")
def salt_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("salt") / "salt.txt"
    path.write_text(SALT)
    return path


@pytest.fixture(scope="session")
def sample_split(dataset, salt_file, tmp_path_factory):
    """The public and private folders of the whole sample."""
    folder = tmp_path_factory.mktemp("split")
    make_split(dataset.folder, folder / "public", folder / "private", SplitSettings(salt_file=salt_file))
    return folder / "public", folder / "private"


@pytest.fixture(scope="session")
def small_split(dataset, sample, salt_file, tmp_path_factory):
    """The same for the shortest chains, which train in seconds."""
    folder = tmp_path_factory.mktemp("small")
    (folder / "files").mkdir()
    for id_ in sorted(dataset.ids, key=lambda id_: len(dataset.chains[id_].sequence))[:20]:
        for extension in ("pdb", "a3m"):
            shutil.copy(sample / f"{id_}.{extension}", folder / "files")
    build_dataset([folder / "files"], folder / "dataset")
    sizes = SplitSettings(train=10, val=3, hidden=3, salt_file=salt_file)
    make_split(folder / "dataset", folder / "public", folder / "private", sizes)
    return folder / "public", folder / "private"


@pytest.fixture(scope="session")
def tiny_run(small_split, tmp_path_factory):
    from foldlab.benchmark.run import RunOptions, submit

    folder = tmp_path_factory.mktemp("runs") / "tiny"
    submit(*small_split, "af2-tiny", folder, RunOptions(samples=32))
    return folder


@pytest.fixture(scope="session")
def open_page():
    """Opens a file in headless Chromium, offline. The test fails on a script error or a request for anything else."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)

        def visit(path):
            page, faults = browser.new_page(offline=True), []
            page.on("pageerror", lambda error: faults.append(error))
            page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
            page.goto(path.as_uri())
            page.wait_for_function("[...document.querySelectorAll('.plot')].every(plot => plot.querySelector('svg'))")
            assert faults == []
            return page

        yield visit
        browser.close()
