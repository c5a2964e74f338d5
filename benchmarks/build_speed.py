"""Time `foldlab data build` beside the official preprocessing, as whole commands, and compare their arrays.

Usage: python benchmarks/build_speed.py NANOFOLD_CHECKOUT CHAINS [--count 500] [--copies 1]

CHAINS holds `<id>.pdb` or `<id>.cif` with `<id>.a3m`. Both programs read the same mmCIF and a3m files, laid out as
the official one needs. The official script needs Biopython and tqdm.
"""

import argparse
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from foldlab.data.example import chain_stem
from foldlab.data.store import Dataset
from foldlab.structure.reading import read_structure
from foldlab.structure.writing import write_structure


def lay_out(chains, count, copies, raw):
    """Each chain gets a made-up entry of its own. A PDB file becomes mmCIF; an mmCIF file is copied as it is."""
    ids = []
    for index, alignment in enumerate(sorted(chains.glob("*.a3m"))[:count] * copies):
        entry, chain = f"1{np.base_repr(index, 36).lower():0>3}", alignment.stem.partition("_")[2]
        ids.append(f"{entry}_{chain}")
        (folder := raw / "roda_pdb" / chain_stem(ids[-1])).mkdir(parents=True)
        (raw / "mmcif").mkdir(exist_ok=True)
        shutil.copy(alignment, folder / "uniref90_hits.a3m")
        if alignment.with_suffix(".cif").exists():
            shutil.copy(alignment.with_suffix(".cif"), raw / "mmcif" / f"{entry}.cif")
        else:
            structure = read_structure(alignment.with_suffix(".pdb"))
            write_structure(
                replace(structure, chains=(replace(structure.chains[0], name=chain),)), raw / "mmcif" / f"{entry}.cif"
            )
    return ids


def seconds(*command):
    started = time.perf_counter()
    subprocess.run([sys.executable, *command], check=True, capture_output=True)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("chains", type=Path)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--copies", type=int, default=1)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        ids = lay_out(options.chains, options.count, options.copies, folder / "raw")
        (folder / "all.txt").write_text("\n".join(ids))
        build = "-m", "foldlab", "data", "build", folder / "raw", "--out", folder / "ours", "--force"
        seconds(*build)  # Compiles the kernels, if they are not cached.
        ours = seconds(*build)
        paths = {
            "raw-root": "raw",
            "mmcif-root": "raw/mmcif",
            "manifest": "all.txt",
            "processed-features-dir": "features",
            "processed-labels-dir": "labels",
        }
        flags = [f"--{flag}={folder / path}" for flag, path in paths.items()]
        official = seconds(
            options.checkout / "scripts/preprocess.py", *flags, "--disable-templates", "--allow-failures"
        )
        dataset, equal = Dataset(folder / "ours"), {"msa": 0, "deletions": 0, "atom14_positions": 0}
        both = [id_ for id_ in dataset.ids if (folder / "labels" / f"{chain_stem(id_)}.npz").exists()]
        for id_ in both:
            theirs = {
                key: array
                for group in ("features", "labels")
                for key, array in np.load(folder / group / f"{chain_stem(id_)}.npz").items()
            }
            for key in equal:
                equal[key] += np.array_equal(theirs[key], (dataset.features(id_) | dataset.labels(id_))[key])
    print(f"{len(ids)} chains: ours {ours:.1f} s, official {official:.1f} s, ratio {official / ours:.1f}")
    print(f"Equal arrays among the {len(both)} chains that both keep: {equal}")


if __name__ == "__main__":
    main()
