"""The inputs of one size, each made on first use. Imports are late, to keep them out of a measured process."""

import json
import random
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path


@dataclass(frozen=True)
class Size:
    chains: int
    """In a data set or a token file."""
    few: int
    """Chains to predict or to evaluate on, and runs to compare."""
    residues: int
    rows: int
    """Of one chain, and its alignment."""
    samples: int
    runs: int
    """To train."""


SIZES = {
    "small": Size(chains=20, few=2, residues=50, rows=1, samples=8, runs=1),
    "usual": Size(chains=272, few=20, residues=150, rows=200, samples=64, runs=2),
    "large": Size(chains=2720, few=200, residues=1500, rows=2000, samples=640, runs=20),
}


def foldlab(*words):
    subprocess.run([sys.executable, "-m", "foldlab", *map(str, words)], check=True, stdout=sys.stderr)


def made(make):
    """A property for the folder that `make` fills."""

    @wraps(make)
    def folder(self):
        path, done = self.folder / make.__name__, self.folder / f"{make.__name__}.done"
        if not done.exists():
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir(parents=True)
            make(self, path)
            done.touch()
        return path

    return property(folder)


@dataclass(frozen=True)
class Inputs:
    source: Path
    folder: Path
    size: Size
    seed: int
    server: str
    """The address on loopback of the folder above."""

    def drawn(self, count=None):
        files = sorted(self.source.glob("*.pdb"))
        return random.Random(self.seed).sample(files, count or len(files))

    @made
    def structures(self, path):
        for file in self.drawn(self.size.chains):
            shutil.copy(file, path)

    @made
    def few_structures(self, path):
        for file in self.drawn(self.size.few):
            shutil.copy(file, path)

    @made
    def few_alignments(self, path):
        for file in self.drawn(self.size.few):
            shutil.copy(file.with_suffix(".a3m"), path)

    @made
    def models(self, path):
        from foldlab.structure.reading import read_structure

        for file in self.structures.iterdir():
            self._write_blurred(read_structure(file), path / file.name)

    @made
    def chain(self, path):
        """`true.cif`, of real chains side by side; a `model.cif` of it; and `chain.a3m`, with rows mutated from it."""
        import numpy as np

        from foldlab.structure.reading import read_structure
        from foldlab.structure.record import Chain, Structure
        from foldlab.structure.residues import to_letters
        from foldlab.structure.writing import write_structure

        parts, length, generator = [], self.size.residues, np.random.default_rng(self.seed)
        for file, place in zip(self.drawn(), np.ndindex(9, 3, 3), strict=False):
            one = read_structure(file).chains[0]
            moved = one.positions - one.positions[one.mask].mean(0) + 40 * np.array(place)
            parts.append((one.aatype.clip(max=19), moved, one.mask))
        chain = Chain.from_atoms(*(np.concatenate(column)[:length] for column in zip(*parts, strict=True)))
        write_structure(Structure("true", (chain,)), path / "true.cif")
        self._write_blurred(Structure("model", (chain,)), path / "model.cif")
        shape = self.size.rows - 1, length
        rows = np.where(generator.random(shape) < 0.5, generator.integers(20, size=shape), chain.aatype)
        (path / "chain.a3m").write_text("".join(f">row\n{to_letters(row)}\n" for row in (chain.aatype, *rows)))

    @made
    def raw(self, path):
        """mmCIF and a3m files in the official layout, which both programs read. Each chain has an entry of its own."""
        import numpy as np

        from foldlab.data.example import chain_stem
        from foldlab.structure.reading import read_structure
        from foldlab.structure.writing import write_structure

        for index, file in enumerate(self.drawn(self.size.chains)):
            entry, structure = f"1{np.base_repr(index, 36).lower():0>3}", read_structure(file)
            chains = (replace(structure.chains[0], name="A"),)
            write_structure(replace(structure, chains=chains, entry=entry), path / "mmcif" / f"{entry}.cif")
            (folder := path / "roda_pdb" / chain_stem(f"{entry}_A")).mkdir(parents=True)
            shutil.copy(file.with_suffix(".a3m"), folder / "uniref90_hits.a3m")

    @made
    def dataset(self, path):
        foldlab("data", "build", self.raw, "--out", path)

    @made
    def tables(self, path):
        """The data set as `cache.json` and `all.txt`, and made-up `embeddings.npz` as wide as the paper's."""
        import numpy as np

        from foldlab.data.store import Dataset

        chains = Dataset(self.dataset).chains
        cache = {id_: {"seq": one.sequence, "resolution": one.resolution or 2.0} for id_, one in chains.items()}
        (path / "cache.json").write_text(json.dumps(cache))
        (path / "all.txt").write_text("\n".join(chains))
        vectors = np.random.default_rng(self.seed).standard_normal((len(chains), 1280), np.float32)
        np.savez(path / "embeddings.npz", ids=list(chains), embeddings=vectors)

    @made
    def mirror(self, path):
        """What `data pull openproteinset` asks its hosts for."""
        from foldlab.data import openproteinset
        from foldlab.data.example import chain_stem

        def place(url):
            (file := path / url.partition("//")[2]).parent.mkdir(parents=True, exist_ok=True)
            return file

        place(openproteinset.TABLES[openproteinset.DUPLICATES]).touch()
        for id_ in (self.tables / "all.txt").read_text().split():
            alignment = self.raw / "roda_pdb" / chain_stem(id_) / "uniref90_hits.a3m"
            place(openproteinset.ALIGNMENT_URL.format(chain=id_)).symlink_to(alignment)
            structure = self.raw / "mmcif" / f"{id_[:4]}.cif"
            place(openproteinset.STRUCTURE_URL.format(entry=id_[:4].upper())).symlink_to(structure)

    @property
    def mirror_url(self):
        return f"{self.server}/{self.mirror.relative_to(self.folder.parent)}"

    @made
    def split(self, path):
        held_out = f"--val={self.size.few // 4 + 2}", f"--hidden={self.size.few // 4 + 2}"
        foldlab("split", self.dataset, "--out", path / "public", "--private", path / "private", *held_out)

    @property
    def benchmark(self):
        return self.split / "public"

    @property
    def private(self):
        return self.split / "private"

    @property
    def unused_private(self):
        """Without the scores that an earlier submission left, which would spare the next its work."""
        shutil.rmtree(self.private / "run-scores", ignore_errors=True)
        return self.private

    @made
    def npz(self, path):
        foldlab("data", "export", self.benchmark, "--out", path)

    @made
    def parquet(self, path):
        foldlab("data", "export", self.benchmark, "--out", path, "--format=parquet")

    @made
    def submission(self, path):
        foldlab("new", path)

    @made
    def run(self, path):
        foldlab("train", self.benchmark, "--recipe=af2-tiny", "--samples=16", "--out", path)

    @made
    def runs(self, path):
        """Copies of one run, as if each had another rate."""
        result = json.loads((self.run / "result.json").read_text())
        for index in range(self.size.few):
            copy = shutil.copytree(self.run, path / f"run-{index}", ignore=shutil.ignore_patterns("state.pt", "check*"))
            result["recipe"]["optim"]["lr"] = 1e-3 * (index + 1)
            (copy / "result.json").write_text(json.dumps(result | {"benchmark": str(self.benchmark), "off_track": []}))

    def study(self, folder, runs):
        """Of the floor, which costs nothing to train, so that the time is the study's own."""
        small = replace(self, folder=self.folder.with_name("small"), size=SIZES["small"])
        folder.mkdir(exist_ok=True)
        study = {"benchmark": str(small.benchmark), "recipe": "helix", "seeds": list(range(runs))}
        (folder / "study.yaml").write_text(json.dumps(study))
        return folder.resolve()

    @made
    def finished_study(self, path):
        """Its runs are copies of the first."""
        foldlab("study", "run", self.study(path, 1))
        for seed in range(1, self.size.few):
            shutil.copytree(path / "runs/helix-seed0", path / f"runs/helix-seed{seed}")
            shutil.copy(path / "logs/helix-seed0.json", path / f"logs/helix-seed{seed}.json")
        self.study(path, self.size.few)

    def tokens(self, tokenizer, of_one_chain=False):
        path = self.folder / f"{tokenizer}-{'chain' if of_one_chain else 'all'}.jsonl"
        if not path.exists():
            source = self.chain / "true.cif" if of_one_chain else self.token_sources(tokenizer)
            foldlab("tokens", "encode", source, "--tokenizer", tokenizer, "--out", path)
        return path

    def token_sources(self, tokenizer):
        return self.structures if tokenizer == "steps" else self.few_structures

    def _write_blurred(self, structure, path):
        import numpy as np

        from foldlab.structure.writing import write_structure

        blur = np.random.default_rng(self.seed).normal
        chains = (replace(chain, positions=blur(chain.positions, 0.7)) for chain in structure.chains)
        write_structure(replace(structure, chains=tuple(chains)), path)
