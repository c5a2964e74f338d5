"""Input past a limit of docs/limits.md is refused with that limit, by a process that may use 2 GiB and a minute."""

import gzip
import resource
import sys
import zipfile

import pytest

from helpers import foldlab_process, refused

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mapped memory against the cap")
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
BARE_LIST = b"[" + b"1," * 1_000_000 + b"1]"
COMMANDS = {
    "score": lambda path, out: ("score", path, path),
    "predict": lambda path, out: ("predict", path, "--out", out),
    "study": lambda path, out: ("study", "status", path),
    "decode": lambda path, out: ("tokens", "decode", path, "--tokenizer=steps", "--codes=256", "--out", out),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.mark.parametrize(
    ("command", "name", "start", "part", "repeats", "limit"),
    [
        pytest.param("score", "a.pdb.gz", b"", b" " * (1 << 22), 5000, "1,024 MiB", id="unpacked size"),
        pytest.param("score", "a.cif.gz", b"", b"\n" * 10**6, 21, "20,000,000 lines", id="lines"),
        pytest.param("predict", "a.a3m.gz", b">a\n", b"A" * (1 << 20), 129, "134,217,728 letters", id="letters"),
        pytest.param("predict", "a.fa.gz", b"", b">a\nM\n" * 10**5, 20, "100,000 sequences", id="sequences"),
        pytest.param("predict", "a.fa", b">a\n", b"A" * 10**6, 1, "limit is 2,048", id="length"),
        pytest.param("study", "a.yaml", b"", b"# note\n" * 10**5, 2, "1 MiB", id="settings"),
        pytest.param("study", "a.yaml", ALIASES.encode(), b"", 0, "1,000,000 values", id="aliases"),
        pytest.param("decode", "a.jsonl.gz", b"{", b" " * (1 << 22), 5000, "256 MiB", id="one line"),
        pytest.param("decode", "a.txt", BARE_LIST, b"", 0, "1000000 items", id="tokens"),
    ],
)
def test_a_refusal_is_quick_and_small(tmp_path, command, name, start, part, repeats, limit):
    pack = gzip.compress if name.endswith(".gz") else bytes
    (tmp_path / name).write_bytes(pack(start) + pack(part) * repeats)
    assert refused(foldlab_process(*COMMANDS[command](tmp_path / name, tmp_path / "out"), preexec_fn=cap), limit)


def test_an_npz_file_is_refused_before_it_is_unpacked(tmp_path):
    (tmp_path / "processed_features").mkdir()
    with zipfile.ZipFile(tmp_path / "processed_features/chain_61.npz", "w") as archive:
        archive.writestr("msa.npy", b"")
        archive.filelist[0].file_size = 3 << 30
    assert refused(foldlab_process("data", "import", tmp_path, "--out", tmp_path / "out", preexec_fn=cap), "1,024 MiB")
