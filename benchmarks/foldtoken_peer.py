"""The authors' FoldToken4 at its released size, with random weights, on the CPU and at 256 codes.

Usage: python benchmarks/foldtoken_peer.py FOLDTOKEN_CHECKOUT encode|decode|train CHAINS.npz
"""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

BITS, NEIGHBOURS = 8, 30


class Peer:
    """Each task takes one chain's (L, 4, 3) atoms."""

    def __init__(self, checkout):
        sys.path.append(str(checkout / "foldtoken"))
        from src.models.FoldToken4 import PiFold_Model

        sizes = {"hidden_dim": 128, "k_neighbors": NEIGHBOURS, "dec_topk": NEIGHBOURS, "enc_layers": 8, "dec_layers": 8}
        self.model = PiFold_Model(SimpleNamespace(vq_space=12, levels=range(5, 13), condition_layer=6, **sizes))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-3)

    @torch.no_grad()
    def encode(self, atoms):
        self.model.eval().encoding(**graph(atoms), temp=1e-8, mode="eval", level=BITS)

    @torch.no_grad()
    def decode(self, atoms):
        """From random tokens, which cost what any do."""
        zeros = torch.zeros(len(atoms), dtype=torch.long)
        states = self.model.eval().vq.embed_id(torch.randint(2**BITS, zeros.shape), BITS)
        self.model.decoder_struct.infer_X(torch.rand_like(atoms), states, zeros, zeros, NEIGHBOURS, virtual_frame_num=3)

    def train(self, atoms):
        self.optimizer.zero_grad()
        inputs = graph(atoms)
        _, layers, similarity, *_ = self.model.train()(**inputs, X_t=torch.rand_like(atoms), temp=1.0, vqshortcut=True)
        (self.model.compute_loss(layers, atoms, inputs["batch_id"])["loss"] + similarity).backward()
        self.optimizer.step()


def graph(atoms):
    from src.modules.pifold_module_sae import GeoFeaturizer
    from torch_cluster import knn_graph

    zeros = torch.zeros(len(atoms), dtype=torch.long)
    edges = knn_graph(atoms[:, 1], k=NEIGHBOURS, batch=zeros, loop=True, flow="target_to_source")
    nodes, features, _, poses, owners, all_edges, chains = GeoFeaturizer.from_X_to_features(
        atoms, edges, zeros, zeros, virtual_frame_num=3
    )
    extended = {"V": nodes, "E": features, "T_ts": poses, "batch_id_extend": owners, "edge_idx_extend": all_edges}
    return {"X_true": atoms, "chain_encoding": chains, "edge_idx": edges, "batch_id": zeros, **extended}


if __name__ == "__main__":
    task = getattr(Peer(Path(sys.argv[1])), sys.argv[2])
    for chain in np.load(sys.argv[3]).values():
        task(torch.from_numpy(chain))
