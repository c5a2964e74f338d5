"""Show that the paper's architecture learns: at a reduced width, all 16 layers memorise eight short chains.

Usage: python benchmarks/memorise.py

The chains are the bundled sample's shortest from 40 residues on. They are decoded from no structure, through the
quantizer and without search.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from foldlab.base.progress import start_logging
from foldlab.demo.sample import unpack_sample
from foldlab.tokenizers.evaluation import evaluate_tokenizer
from foldlab.tokenizers.files.sources import Sources
from foldlab.tokenizers.foldtoken.training import train_foldtoken

STEPS = 500
MODEL = {"width": 48, "edge_width": 32, "points": 4, "adapter_width": 32, "adapter_depth": 3}
TRAINING = {
    "held_out_share": 0,
    "min_crop": 64,
    "micro_batch_size": 8,
    "optimizer": "muon",
    "lr": 0.006,
    "diversity_weight": 0,
}

if __name__ == "__main__":
    start_logging()
    with TemporaryDirectory() as folder:
        sample, out = unpack_sample(Path(folder)), Path(folder, "tokenizer")
        chains = sorted(
            (one for one in Sources.find(sorted(sample.glob("*.pdb"))).backbones([]) if len(one) >= 40), key=len
        )[:8]
        files = [sample / f"{one.layout.name}.pdb" for one in chains]
        overrides = [
            f"{part}.{key}={value}"
            for part, values in (("model", MODEL), ("training", TRAINING))
            for key, value in values.items()
        ]
        seconds = train_foldtoken(files, out, "paper", overrides, samples=8 * STEPS)["training_seconds"]
        print(f"{', '.join(f'{one.layout.name} ({len(one)})' for one in chains)}; {seconds:.0f} s")
        for row in evaluate_tokenizer(files, out, search=False)["sizes"]:
            print(f"{row['codes']:>5} codes: mean {row['rmsd']['mean']:.2f} Å, worst {row['rmsd']['worst']:.2f} Å")
