"""Train a small model of your own in a plain PyTorch loop: python examples/train_own_model.py BENCHMARK [SAMPLES]"""

import sys

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader

import foldlab

network = nn.Sequential(nn.Conv1d(22, 64, 9, padding=4), nn.GELU(), nn.Conv1d(64, 14, 9, padding=4))


def fold(batch):
    """Seven torsion angles for each residue from the alignment's profile, and the atoms that they give."""
    profile = (F.one_hot(batch["msa"], 22) * batch["msa_mask"][..., None]).sum(1).float()
    angles = network(F.normalize(profile, p=1, dim=-1).mT).mT.unflatten(-1, (7, 2))
    return foldlab.build_chain(F.normalize(angles, dim=-1), batch["aatype"])


if __name__ == "__main__":
    crops = foldlab.TorchDataset(sys.argv[1], "train", samples=int(sys.argv[2]) if sys.argv[2:] else 2000)
    optimizer = torch.optim.AdamW(network.parameters(), 3e-3)
    for batch in DataLoader(crops, batch_size=8, collate_fn=foldlab.collate, num_workers=1):
        compared = fold(batch), batch["atom14_positions"], batch["atom14_mask"]
        optimizer.zero_grad()
        (foldlab.fape(*compared) - foldlab.smooth_lddt(*compared)).mean().backward()
        optimizer.step()

    batch = foldlab.collate(list(foldlab.TorchDataset(sys.argv[1], "val")))
    labels = (batch[key] for key in ("atom14_positions", "atom14_mask", "aatype", "residue_mask"))
    scores = foldlab.score_batch(fold(batch), *labels)
    print(f"Validation: FoldScore {scores['foldscore'].mean():.3f}, lDDT-CA {scores['lddt_ca'].mean():.3f}")
