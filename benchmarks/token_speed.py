"""Time step tokens in this process and through the command line.

Usage: python benchmarks/token_speed.py BACKBONES.jsonl PDB_FOLDER
"""

import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from foldlab.base.workers import map_threads
from foldlab.tokenizers.interface import load_tokenizer
from foldlab.tokenizers.sources import Sources


def seconds(work, repeats=3):
    """The median, after a first call that may compile."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def time_in_process(path):
    tokenizer, backbones = load_tokenizer(), list(Sources.find([path]).backbones([]))
    print("| Codes | Encoding on every core, residues a second | Decoding on one |\n|---|---|---|")
    for codes in (32, 256, 4096):
        encode, residues = partial(tokenizer.encode, codes=codes), sum(map(len, backbones))
        records = list(map(encode, backbones))
        encoding = seconds(lambda encode=encode: list(map_threads(encode, backbones)))
        decoding = seconds(lambda records=records: list(map(tokenizer.decode, records)))
        print(f"| {codes} | {residues / encoding:,.0f} | {residues / decoding:,.0f} |")


def time_commands(files):
    def command(*words):
        run = partial(
            subprocess.run,
            [sys.executable, "-m", "foldlab", "tokens", *words, "--force"],
            check=True,
            capture_output=True,
        )
        return seconds(run, repeats=1)

    with TemporaryDirectory() as folder:
        tokens, out = Path(folder, "tokens.jsonl"), Path(folder, "out")
        print(
            f"One file: encode {command('encode', files[0], '--out', tokens):.2f} s, "
            f"decode {command('decode', tokens, '--out', out):.2f} s"
        )
        encoding, decoding = command("encode", *files, "--out", tokens), command("decode", tokens, "--out", out)
        print(
            f"{len(files)} files: encode {len(files) / encoding:.0f} a second, "
            f"decode {len(files) / decoding:.0f} a second"
        )


if __name__ == "__main__":
    time_in_process(Path(sys.argv[1]))
    time_commands(sorted(Path(sys.argv[2]).glob("*.pdb"))[:1000])
