"""Clustering at scale with MMseqs2 (Steinegger and Söding, Nat. Biotechnol. 35, 2017)."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from foldlab.base.errors import UserError, missing_program
from foldlab.splits.homology.rule import COVERAGE, IDENTITY

# One thread, as in the paper's pipeline: more can change the clusters.
_CLUSTER_FLAGS = f"--min-seq-id {IDENTITY} -c {COVERAGE} --cov-mode 0 --threads 1"


class MMseqs2:
    name = "mmseqs2"

    def __init__(self) -> None:
        if not self.is_installed():
            raise missing_program("Clustering at this size", "mmseqs2")

    @staticmethod
    def is_installed() -> bool:
        return shutil.which("mmseqs") is not None

    def describe(self) -> str:
        return f"MMseqs2 {_run('version', Path()).strip()}"

    def cluster(self, sequences: Sequence[str]) -> np.ndarray:
        with TemporaryDirectory(prefix="foldlab-") as name:
            _write_fasta(Path(name) / "pool.fasta", sequences)
            _run(f"easy-cluster pool.fasta result work {_CLUSTER_FLAGS}", Path(name))
            centres, members = np.loadtxt(Path(name) / "result_cluster.tsv", np.int64, ndmin=2).T
        return centres[np.argsort(members)]


def _write_fasta(path: Path, sequences: Sequence[str]) -> None:
    path.write_text("".join(f">{index}\n{sequence}\n" for index, sequence in enumerate(sequences)))


def _run(arguments: str, folder: Path) -> str:
    """Paths are relative to `folder`, because MMseqs2's own scripts mishandle spaces."""
    done = subprocess.run(["mmseqs", *arguments.split()], cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        last_lines = " ".join((done.stderr.strip() or done.stdout).splitlines()[-3:])
        raise UserError(f"mmseqs {arguments.split()[0]} failed with status {done.returncode}: {last_lines}")
    return done.stdout
