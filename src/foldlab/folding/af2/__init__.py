"""The AlphaFold2 reference model behind the four submission hooks."""

from typing import cast

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from foldlab.folding.af2.network import AlphaFold
from foldlab.folding.af2.objective import loss_terms
from foldlab.folding.af2.settings import FINE_TUNING_TERMS, Settings
from foldlab.folding.batch import Batch
from foldlab.folding.settings import Config
from foldlab.nn.averaging import Averaged


def build_model(cfg: Config) -> Averaged:
    size = Settings.of(cfg).model
    return Averaged(AlphaFold(size), size.average_decay)


def build_optimizer(cfg: Config, model: Averaged) -> torch.optim.Optimizer:
    optim = Settings.of(cfg).optim
    optimizer = torch.optim.Adam(
        model.parameters(), optim.lr, (optim.beta1, optim.beta2), optim.eps, optim.weight_decay, fused=True
    )
    optimizer.register_step_post_hook(model.update)
    return optimizer


def build_scheduler(cfg: Config, optimizer: torch.optim.Optimizer) -> LambdaLR:
    schedule, steps = Settings.of(cfg).schedule, cfg["train"]["max_steps"]
    return LambdaLR(optimizer, lambda step: schedule.lr_factor(step, steps))


def run_batch(model: Averaged, batch: Batch, cfg: Config, training: bool) -> dict[str, Tensor]:
    settings = Settings.of(cfg)
    if not training:
        outputs = model(
            batch, torch.zeros_like(batch["aatype"][:, 0]), settings.model.cycles, cfg.get("_contacts", False)
        )
        contacts = {} if outputs.contacts is None else {"contacts": outputs.contacts}
        return {"pred_atom14": outputs.folded.atoms, "plddt": outputs.plddt} | contacts

    seed, step, steps, seeds = cfg["seed"], cfg["_runtime"]["step"], cfg["train"]["max_steps"], batch["sample_seed"]
    cycles, ramp = settings.model.training_cycles(seed, step), settings.schedule.ramp(step, steps)
    clamped = settings.loss.clamp_weights(seed, step, settings.schedule.is_fine_tuning(step, steps), seeds)
    outputs = model(batch, seeds, cycles)
    terms = loss_terms(cast(AlphaFold, model.network).heads, outputs, batch, clamped, fine_tuning=ramp > 0)
    weighted = {
        name: term * getattr(settings.loss.weights, name) * (ramp if name in FINE_TUNING_TERMS else 1)
        for name, term in terms.items()
    }
    total = torch.stack(list(weighted.values())).sum(0)
    return {
        "pred_atom14": outputs.folded.atoms,
        # The supplement weighs each example by the root of its length (section 1.9).
        "loss": (total * batch["residue_mask"].sum(1).sqrt()).mean(),
        "total": total.detach(),
        **{name: term.detach() for name, term in terms.items()},
        **{f"weighted_{name}": term.detach() for name, term in weighted.items()},
        "clamped": clamped,
        "cycles": torch.full_like(clamped, cycles),
        "fine_tuning_ramp": torch.full_like(clamped, ramp),
    }
