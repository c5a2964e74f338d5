"""Time step tokens in memory, without the reading and writing of files.

Usage: python benchmarks/token_speed.py BACKBONES.jsonl
"""

import statistics
import sys
import time
from functools import partial
from pathlib import Path

from foldlab.base.workers import map_threads
from foldlab.tokenizers.files.sources import Sources
from foldlab.tokenizers.interface import load_tokenizer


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


if __name__ == "__main__":
    time_in_process(Path(sys.argv[1]))
