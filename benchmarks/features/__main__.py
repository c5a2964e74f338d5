"""Time every feature through the command line and the Python API, with its peak memory and the ratio to a peer.

Usage: python benchmarks/features CHAINS [--nanofold CHECKOUT] [--foldtoken CHECKOUT] [--only REGEX] [--seed 0]

CHAINS holds at least 2,720 `<id>.pdb` with `<id>.a3m`, from which inputs of three sizes are drawn. Every measurement
has a process of its own. A command is timed from start to exit, and a function after a first call on the small input.
A peer is timed as a whole process too, and is stopped once it has taken both a minute and ten times as long as ours.
Where both are quick they take several turns, and the ratio is the median.
"""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread, Timer
from typing import NamedTuple

from catalogue import FEATURES
from inputs import SIZES, Inputs

PEER_SECONDS, PEER_RATIO = 60, 10
MAX_TURNS, TURN_SECONDS = 10, 25
COLUMNS = (
    *("Feature", "Small: command, s", "API, s", "Usual: API, s", "Large: command, s", "API, s"),
    *("Large: GiB of command, API", "Peer's time over ours: small, large"),
)


class Measured(NamedTuple):
    seconds: float
    gibibytes: float
    status: int
    output: str


def measure(words, folder, timeout=None):
    def leave_the_machine_a_quarter():
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))

    folder.mkdir(parents=True)
    with (folder / "output").open("w") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, words)],
            cwd=folder,
            stdout=output,
            stderr=output,
            preexec_fn=leave_the_machine_a_quarter,
        )
        stop = Timer(timeout or 86_400, process.kill)
        stop.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        stop.cancel()
    return Measured(seconds, usage.ru_maxrss / 2**20, status, (folder / "output").read_text())


def checked(measured):
    if measured.status:
        sys.exit(measured.output)
    return measured


def job(options, folder, *words):
    """This program again. A child's peak memory starts from its parent's, so the parent must stay small."""
    measured = checked(measure([Path(__file__).parent, "--job", json.dumps([options, *words])], folder))
    return json.loads(measured.output.splitlines()[-1]), measured.gibibytes


def do_job(options, kind, name, sizes):
    feature = FEATURES[name]

    def inputs(size):
        return Inputs(
            Path(options["chains"]), Path(options["work"], size), SIZES[size], options["seed"], options["url"]
        )

    if kind == "commands":
        return {size: [*map(str, feature.command(inputs(size), Path(size).resolve()))] for size in sizes}
    if kind == "peer":
        return [*map(str, feature.peer.command(Path(options[feature.peer.project]), inputs(sizes[0]), Path.cwd()))]
    feature.call(inputs("small"), Path("warm"))
    seconds = {}
    for size in sizes:
        started = time.perf_counter()
        feature.call(inputs(size), Path(size))
        seconds[size] = time.perf_counter() - started
    return seconds


def peer_ratio(options, name, size, ours, folder):
    words, patience = job(options, folder / "setup", "peer", name, [size])[0], max(PEER_SECONDS, PEER_RATIO * ours)
    peer = measure(words, folder / "run", patience)
    if peer.seconds >= patience:
        return f"over {int(patience / ours)}"
    if peer.status and re.search("can't allocate memory|MemoryError", peer.output):
        return "out of memory"
    ratios = [checked(peer).seconds / ours]
    for turn in range(min(MAX_TURNS, int(TURN_SECONDS / (peer.seconds + ours)))):
        command = job(options, folder / f"command-{turn}", "commands", name, [size])[0][size]
        again = checked(measure(["-m", "foldlab", *command], folder / f"ours-{turn}"))
        ratios.append(checked(measure(words, folder / f"peer-{turn}")).seconds / again.seconds)
    return f"{statistics.median(ratios):.1f}"


def row(options, name, folder):
    feature = FEATURES[name]
    sizes = options["sizes"] if feature.has_sizes else ["small"]
    job(options, folder / "inputs", "commands", name, ["small", *sizes])
    api, api_memory = job(options, folder / "api", "api", name, sizes) if feature.call else ({}, None)
    # Asked for again, which also clears what the calls left in the inputs.
    commands = job(options, folder / "commands", "commands", name, sizes)[0]
    ours = {
        size: checked(measure(["-m", "foldlab", *commands[size]], folder / size))
        for size in sizes
        if size != "usual" and not options["api_only"]
    }
    compared = ours if feature.peer and options[feature.peer.project] else {}
    ratios = [peer_ratio(options, name, size, ours[size].seconds, folder / f"peer-{size}") for size in compared]
    command = {size: measured.seconds for size, measured in ours.items()}
    times = command.get("small"), api.get("small"), api.get("usual"), command.get("large"), api.get("large")
    memory = ours[sizes[-1]].gibibytes if sizes[-1] in ours else None, api_memory
    return [name, *map(rounded, times), ", ".join(filter(None, map(rounded, memory))), ", ".join(ratios)]


def rounded(value):
    return "" if value is None else f"{value:.{3 if value < 0.1 else 2 if value < 10 else 1}f}"


def serve(folder):
    class Handler(SimpleHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
    Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("chains", type=os.path.abspath)
    parser.add_argument("--nanofold", type=os.path.abspath, help="nanoFold-Competition, with its submodule")
    parser.add_argument("--foldtoken", type=os.path.abspath, help="FoldToken_open")
    parser.add_argument("--only", default="", help="the features whose names match")
    parser.add_argument("--sizes", nargs="+", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--api-only", action="store_true")
    parser.add_argument("--seed", type=int, default=0, help="draws the inputs")
    parser.add_argument("--work", type=os.path.abspath, help="a folder that keeps the inputs for another run")
    options = vars(parser.parse_args())
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    with TemporaryDirectory() as temporary:
        options["work"] = str(Path(options["work"] or temporary, f"seed-{options['seed']}"))
        options["url"] = serve(options["work"])
        for name in filter(re.compile(options["only"]).search, FEATURES):
            with TemporaryDirectory() as folder:
                print(f"| {' | '.join(row(options, name, Path(folder)))} |", flush=True)


if __name__ == "__main__":
    print(json.dumps(do_job(*json.loads(sys.argv[2])))) if sys.argv[1:2] == ["--job"] else main()
