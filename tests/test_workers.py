import os
import signal
import subprocess
import sys
import time

import pytest

from foldlab.base.errors import UserError
from foldlab.base.progress import log
from foldlab.base.workers import map_processes
from foldlab.base.workers.resuming import JOURNAL, map_resumably
from helpers import in_a_worker, several_cores


@pytest.mark.parametrize("size", [0, 1, 32, 2100])
def test_results_keep_their_order(size):
    results = map_processes(lambda number: time.sleep(0.001) or number**2, iter(range(size)))
    assert list(results) == [number**2 for number in range(size)]


@several_cores
def test_a_worker_is_no_fork_and_ends_with_its_job():
    worker, inherited = in_a_worker(lambda: (os.getpid(), "pytest" in sys.modules))
    assert not inherited
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


@several_cores
def test_a_worker_s_message_error_or_death_reaches_the_caller(caplog, monkeypatch):
    def refuse():
        raise UserError("fifty")

    monkeypatch.setattr(log, "propagate", True)
    in_a_worker(lambda: log.warning("%d%% odd", 50))
    assert "50% odd" in caplog.messages
    with pytest.raises(UserError, match="fifty"):
        in_a_worker(refuse)
    with pytest.raises(ChildProcessError, match="killed"):
        in_a_worker(lambda: os.kill(os.getpid(), signal.SIGKILL))


@several_cores
def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "import itertools, os, time\n"
        "from foldlab.base.workers import map_processes\n"
        "print('once')\n"
        "ids = map_processes(lambda _: time.sleep(0.002) or os.getpid(), itertools.count())\n"
        "next(id_ for id_ in ids if id_ != os.getpid())\n"
    )
    done = subprocess.run([sys.executable, "-Werror", tmp_path / "script.py"], capture_output=True, timeout=100)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"once\n", b"")


@pytest.mark.parametrize("spoil", [lambda text: text[:-2], lambda text: text[:-2] + b"\0\n"])
def test_only_what_the_journal_lacks_is_done_again(tmp_path, spoil):
    assert list(map_resumably(tmp_path, abs, [-1, -2, -33])) == [1, 2, 33]
    (tmp_path / JOURNAL).write_bytes(spoil((tmp_path / JOURNAL).read_bytes()))
    assert list(map_resumably(tmp_path, str, [-1, -2, -33, -4])) == [1, 2, "-33", "-4"]
    assert list(map_resumably(tmp_path, pytest.fail, [-1, -2, -33, -4])) == [1, 2, "-33", "-4"]
