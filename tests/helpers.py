"""What many tests need, other than fixtures."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from itertools import count, takewhile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from foldlab.base.workers import core_count, map_processes
from foldlab.cli import main
from foldlab.structure.residues import LETTERS

ROOT = Path(__file__).parents[1]
FILES = ROOT / "tests" / "files"
SHARED = ROOT.parent / "shared" / "data"
FOLDLAB = [sys.executable, "-m", "foldlab"]
SALT = "a salt for tests, long enough to be accepted"


def needs(program):
    return pytest.mark.skipif(shutil.which(program) is None, reason=f"{program} is not installed")


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.status == 0, self.stderr
        return json.loads(self.stdout, parse_constant=pytest.fail)


def foldlab(*arguments):
    """The command line, in this process."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["foldlab", *map(str, arguments)]),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return Outcome(ended.value.code or 0, stdout.getvalue(), stderr.getvalue())


def foldlab_process(*arguments, **options):
    done = subprocess.run([*FOLDLAB, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    return Outcome(done.returncode, done.stdout, done.stderr)


def refused(outcome, *phrases):
    """One message, status 2, and nothing on stdout."""
    assert (outcome.status, outcome.stdout) == (2, ""), outcome
    assert "Traceback" not in outcome.stderr
    for phrase in phrases:
        assert str(phrase) in outcome.stderr, outcome.stderr
    return True


def read_tsv(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def rigid_motion(points, seed=0):
    generator = np.random.default_rng(seed)
    return (points @ Rotation.random(random_state=generator).as_matrix() + generator.normal(0, 30, 3)).astype(
        np.float32
    )


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def serving(handler):
    """The address of a server on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.handle_error = lambda *_: None  # Clients hang up on it by design.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def random_sequence(generator, length):
    return "".join(generator.choice(list(LETTERS), length))


def mutated(generator, sequence, identity):
    return "".join(letter if generator.random() < identity else random_sequence(generator, 1) for letter in sequence)


def write_cache(path, sequences):
    """A chain cache with an entry for each sequence."""
    path.write_text(
        json.dumps(
            {f"1{index:03d}_A": {"seq": sequence, "resolution": 2.0} for index, sequence in enumerate(sequences)}
        )
    )
    return path


several_cores = pytest.mark.skipif(core_count() < 2, reason="one core needs no workers")


def in_a_worker(act):
    """What `act` gives in the first worker process that takes an item."""
    parent, deadline = os.getpid(), time.monotonic() + 60
    items = takewhile(lambda _: time.monotonic() < deadline, count())
    results = map_processes(lambda _: time.sleep(0.002) if os.getpid() == parent else [act()], items)
    return next(filter(None, results))[0]
