"""Train a small language model on structure tokens, and write the backbones that it generates.

Usage: python examples/token_language_model.py STRUCTURES...  --out generated/
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

import foldlab
from foldlab.tokenizers.backbone import Backbone, Layout
from foldlab.tokenizers.evaluation import read_backbones

PADDING, BATCH_SIZE, MAX_LENGTH = -1, 32, 256


class LanguageModel(nn.Module):
    """It is told how many residues remain, and the axis of the next anchor, which repeats after three."""

    def __init__(self, codes, width):
        super().__init__()
        self.tokens, self.axes = nn.Embedding(codes + 1, width), nn.Embedding(3, width)
        self.lengths = nn.Linear(2, width)
        self.layers, self.output = nn.LSTM(width, width, 2, batch_first=True), nn.Linear(width, codes)

    def forward(self, previous, places, lengths, state=None):
        known = torch.stack(torch.broadcast_tensors(lengths[:, None], lengths[:, None] - places), -1) / MAX_LENGTH
        hidden, state = self.layers(self.tokens(previous + 1) + self.axes(places % 3) + self.lengths(known), state)
        return self.output(hidden), state


def train(model, chains, steps):
    """Returns the last losses in bits to a token."""
    optimizer, losses = torch.optim.AdamW(model.parameters(), 5e-3, weight_decay=0.1), []
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        batch = [chains[index] for index in torch.randint(len(chains), (BATCH_SIZE,))]
        tokens = nn.utils.rnn.pad_sequence(batch, batch_first=True, padding_value=PADDING)
        previous, lengths = F.pad(tokens[:, :-1], (1, 0), value=PADDING), (tokens != PADDING).sum(1)
        loss = F.cross_entropy(
            model(previous, torch.arange(tokens.shape[1]), lengths)[0].mT, tokens, ignore_index=PADDING
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return np.mean(losses[-20:]) / np.log(2)


@torch.no_grad()
def generate(model, lengths):
    tokens, state = [torch.full((len(lengths), 1), PADDING)], None
    for place in range(lengths.max()):
        logits, state = model(tokens[-1], torch.tensor([place]), lengths, state)
        tokens.append(torch.multinomial(logits[:, 0].softmax(-1), 1))
    return [row[:length].numpy() for row, length in zip(torch.cat(tokens[1:], 1), lengths, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("structures", nargs="+")
    parser.add_argument("--tokenizer", default="foldtoken4")
    parser.add_argument("--out", type=Path, required=True)
    for name, default in {"codes": 256, "steps": 1000, "width": 128, "samples": 100}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    torch.manual_seed(0)
    tokenizer, backbones = foldlab.load_tokenizer(options.tokenizer), read_backbones(options.structures, [])
    # Bare tokens stand for one unbroken chain.
    whole = [one.atoms for one in backbones if len(one.layout.segments) == 1 and len(one) <= MAX_LENGTH]
    chains = [*map(torch.from_numpy, tokenizer.encode_arrays(whole, options.codes))]
    model = LanguageModel(options.codes, options.width)
    bits = train(model, chains, options.steps)
    lengths = torch.tensor([len(chains[index]) for index in torch.randint(len(chains), (options.samples,))])
    for number, atoms in enumerate(tokenizer.decode_arrays(generate(model, lengths), options.codes), 1):
        backbone = Backbone(Layout.of_unknown_chain(f"sample-{number}", len(atoms)), atoms)
        foldlab.write_structure(backbone.to_structure(), options.out / f"sample-{number}.cif")
    print(f"{len(chains):,} of {len(backbones):,} are short and unbroken. Bits to a token in training: {bits:.2f}")


if __name__ == "__main__":
    main()
