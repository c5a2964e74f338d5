"""Write foldlab's table of ideal atom positions: medians over the bundled sample's chains of 2 Å or better.

Usage: python tools/measure_rigid_groups.py > src/foldlab/geometry/rigid_groups.tsv
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from foldlab.demo.sample import unpack_sample
from foldlab.geometry.frames import to_local
from foldlab.geometry.measuring import ATOM_GROUP, group_frames
from foldlab.structure.reading import read_structure
from foldlab.structure.residues import ATOM_NAMES, NAMES


def main() -> None:
    with TemporaryDirectory() as folder:
        structures = [read_structure(path) for path in sorted(unpack_sample(Path(folder)).glob("*.pdb"))]
    chains = [structure.chains[0] for structure in structures if (structure.resolution or 99) <= 2]
    aatype, positions, mask = (
        torch.tensor(np.concatenate([getattr(chain, name) for chain in chains]))
        for name in ("aatype", "positions", "mask")
    )
    frames, frame_mask = (values[0] for values in group_frames(positions[None], mask[None], aatype[None]))
    print(
        f"# Each atom in its rigid group's frame, in Angstrom: medians over {len(chains)} chains of the wwPDB archive."
    )
    print("residue\tatom\tx\ty\tz")
    for kind, name in enumerate(NAMES):
        rows = aatype == NAMES.index("ALA" if name == "UNK" else name)
        for slot, atom in enumerate(ATOM_NAMES[kind]):
            group = ATOM_GROUP[kind, slot]
            seen = rows & mask[:, slot] & frame_mask[:, group]
            local = to_local(frames[seen, group], positions[seen, slot, None])[:, 0].median(0).values
            print(name, atom, *(f"{round(value, 3) + 0.0:.3f}" for value in local.tolist()), sep="\t")


if __name__ == "__main__":
    main()
