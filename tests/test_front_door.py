"""What `import foldlab` offers, in memory."""

import re
import subprocess
import sys
from pathlib import Path

import biotite.structure as struc
import gemmi
import numpy as np
import pytest
import torch
from biotite.structure.io import load_structure
from torch.utils.data import DataLoader

import foldlab
from foldlab.benchmark.batches import training_batch
from foldlab.benchmark.entries.recipes import DataSettings
from foldlab.structure.residues import CA, CB
from foldlab.structure.superposition import rmsd
from foldlab.training.samples import micro_batches
from helpers import ROOT, contents, rigid_motion
from helpers import foldlab as command


@pytest.fixture(scope="module")
def histone(sample):
    return foldlab.read_structure(sample / "1a7w_A.pdb")


@pytest.fixture(scope="module")
def predicted(sample):
    return foldlab.load_model().predict(foldlab.read_alignment(sample / "1a7w_A.a3m"))


def as_batch(chain):
    return tuple(torch.tensor(values)[None] for values in (chain.positions, chain.mask, chain.aatype))


def imported_by(program):
    listing = f"import sys, foldlab; {program}; print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True, check=True).stdout.split()
    )


def test_a_name_loads_only_what_it_needs(sample, tmp_path):
    assert not imported_by("pass") & {"numpy", "pydantic", "foldlab.base"}
    sources = [str(sample / f"1a7w_A.{extension}") for extension in ("pdb", "a3m")]
    assert not imported_by(f"foldlab.build_dataset({sources}, {str(tmp_path)!r})") & {"torch", "numba"}
    assert all(getattr(foldlab, name).__doc__ for name in foldlab.__all__)
    assert (Path(foldlab.__file__).parent / "py.typed").exists()


def test_a_prediction_in_memory_is_the_command_s(predicted, histone, sample, tmp_path):
    assert command("predict", sample / "1a7w_A.a3m", "--out", tmp_path).status == 0
    written = foldlab.read_structure(tmp_path / "1a7w_A.cif").chains[0]
    np.testing.assert_allclose(predicted.chains[0].positions, written.positions, atol=1e-3)
    np.testing.assert_allclose(predicted.plddt, written.b_factors, atol=0.01)
    assert foldlab.score(predicted, histone)["mean"]["lddt_ca"] > 0.6


def test_contact_probabilities_are_those_of_true_contacts(predicted, chain):
    points = np.where(chain.mask[:, CB, None], chain.positions[:, CB], chain.positions[:, CA])
    touching, found = (
        np.linalg.norm(points[:, None] - points, axis=-1) < 8,
        predicted.contacts[:-1, :-1],
    )  # The last is unresolved.
    assert (found == found.T).all() and found.min() >= 0 and found.max() == 1
    assert touching[found > 0.8].mean() > 0.9 and touching[found < 0.05].mean() < 0.02
    assert found.sum() == pytest.approx(touching.sum(), rel=0.2)


def test_a_run_and_a_floor_predict_from_a_sequence_and_write_nothing(tiny_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before, state, model = contents(tiny_run), torch.get_rng_state(), foldlab.load_model(foldlab.Run(tiny_run))
    found = model.predict("mktay iakqr\nQISF*")
    assert found.chains[0].sequence == "MKTAYIAKQRQISF" and found.contacts.shape == (14, 14)
    np.testing.assert_array_equal(found.atoms, foldlab.load_model(str(tiny_run)).predict("MKTAYIAKQRQISF").atoms)
    floor = foldlab.load_model("helix").predict("MKTAY")
    assert floor.plddt is None and floor.contacts is None
    assert (contents(tiny_run), contents(tmp_path)) == (before, {}) and torch.get_rng_state().equal(state)
    for query, message in (("", "neither"), ("MK-T", "neither"), ("no.a3m", "no.a3m"), ("ATGGCTAGCAAAGG", "DNA")):
        with pytest.raises(foldlab.UserError, match=message):
            model.predict(query)
    with pytest.raises(foldlab.UserError, match="quick-1"):
        foldlab.load_model("quick-0")


def test_structures_score_as_their_files_do(predicted, histone, sample, tmp_path):
    foldlab.write_structure(predicted, model := tmp_path / "model.cif")
    printed = command("score", model, sample / "1a7w_A.pdb", "--json").json
    assert foldlab.score(foldlab.read_structure(model), histone) == foldlab.score(model, histone) == printed


def test_each_residue_s_lddt_is_biotite_s(predicted, histone):
    row = foldlab.score(predicted, histone, per_residue=True)["chains"][0]
    truth = foldlab.to_biotite(histone)
    made = predicted.atoms[:-1][histone.chains[0].mask]
    np.testing.assert_allclose(row["residue_lddt"], struc.lddt(truth, made, "residue"), atol=1e-3)
    is_ca = truth.atom_name == "CA"
    np.testing.assert_allclose(row["residue_lddt_ca"], struc.lddt(truth[is_ca], made[is_ca], "residue"), atol=1e-3)


def test_a_padded_batch_scores_as_its_chains_do(small_split, tiny_run):
    run, batch = foldlab.Run(tiny_run), foldlab.collate(list(foldlab.TorchDataset(small_split[0], "val")))
    atoms = torch.nn.utils.rnn.pad_sequence([torch.tensor(run.prediction(id_)) for id_ in batch["chain_id"]], True)
    labels = [batch[key] for key in ("atom14_positions", "atom14_mask", "aatype", "residue_mask")]
    found = foldlab.score_batch(atoms.requires_grad_(), *labels)
    assert not batch["residue_mask"].all() and (np.isnan(found["residue_lddt_ca"]) == ~batch["ca_mask"].numpy()).all()
    for index, id_ in enumerate(batch["chain_id"]):
        expected = run.chain_scores()[id_]
        assert {name: found[name][index] for name in expected} == pytest.approx(expected)
    np.testing.assert_allclose(np.nanmean(found["residue_lddt_ca"], 1), found["lddt_ca"], atol=1e-6)
    with pytest.raises(foldlab.UserError, match="same two axes"):
        foldlab.score_batch(atoms[:2], *labels)


def test_a_data_loader_s_workers_give_the_runner_s_samples(small_split, tmp_path):
    (tmp_path / "track.yaml").write_text("samples: 24\ncrop_size: 32\nmsa_depth: 4\n")
    crops = foldlab.TorchDataset(small_split[0], track=tmp_path / "track.yaml", seed=3)
    batches = list(DataLoader(crops, 8, collate_fn=foldlab.collate, num_workers=1, multiprocessing_context="spawn"))
    assert len(batches) == 3
    for step, batch in enumerate(batches):
        (samples,) = micro_batches(3, range(8 * step, 8 * step + 8), [32] * len(crops.data), 8)
        expected = training_batch(crops.data, DataSettings(crop_size=32, msa_depth=4), samples)
        assert batch.pop("chain_id") == expected.pop("chain_id")
        torch.testing.assert_close(batch, expected, rtol=0, atol=0)


@pytest.mark.parametrize("all_atoms", [False, True])
def test_the_losses_are_their_definitions(chain, all_atoms):
    true, mask, _ = as_batch(chain)
    made = true + 3 * torch.randn(true.shape, generator=torch.Generator().manual_seed(0))
    chosen = chain.mask & (all_atoms or np.arange(14) == CA)

    def seen_from_each_residue(atoms):
        x, towards = atoms[:, 2] - atoms[:, 1], atoms[:, 0] - atoms[:, 1]
        axes = np.stack([x, np.cross(np.cross(x, towards), x), np.cross(x, towards)], -1)
        return (atoms[chosen] - atoms[:, 1, None]) @ (axes / np.linalg.norm(axes, axis=1, keepdims=True))

    errors = np.linalg.norm(seen_from_each_residue(made[0].numpy()) - seen_from_each_residue(chain.positions), axis=-1)
    for clamp, limit in ((True, 10), (False, np.inf)):
        expected = errors.clip(max=limit).mean() / 10
        assert foldlab.fape(made, true, mask, clamp, all_atoms).item() == pytest.approx(expected, rel=1e-3)
    ours, wanted = (torch.pdist(atoms[0][chosen]) for atoms in (made, true))
    kept = [(limit - (ours - wanted).abs()[wanted < 15]).sigmoid().mean() for limit in (0.5, 1, 2, 4)]
    assert foldlab.smooth_lddt(made, true, mask, all_atoms).item() == pytest.approx(np.mean(kept), rel=1e-3)


def test_gradients_are_finite_beside_missing_atoms_and_at_the_truth(chain):
    true, mask, aatype = as_batch(chain)
    mask[:, 5:9] = False
    labels, made = true.masked_fill(~mask[..., None], torch.nan), (true * mask[..., None]).requires_grad_()
    assert (
        foldlab.fape(torch.tensor(rigid_motion(true.numpy())), labels, mask)
        < 0.002
        < foldlab.fape(-true, labels, mask) / 100
    )
    losses = [loss(made, labels, mask, all_atoms=True) for loss in (foldlab.fape, foldlab.smooth_lddt)]
    angles, measured = foldlab.torsions(made, mask, aatype)
    for value in (*losses, angles[measured], foldlab.backbone_frames(made)[mask[..., CA]]):
        assert torch.autograd.grad(value.sum(), made, retain_graph=True)[0].isfinite().all()


def test_conversions_agree_with_each_library_s_own_reader(shared):
    for path in sorted(shared("ordinary-files").rglob("*.cif"))[:4]:
        ours, parsed = foldlab.read_structure(path), gemmi.read_structure(str(path))
        models, atoms = (
            len(parsed),
            load_structure(path, use_author_fields=True, altloc="all", extra_fields=["occupancy"]),
        )
        round_trips = foldlab.from_gemmi(foldlab.to_gemmi(ours)), foldlab.from_biotite(foldlab.to_biotite(ours))
        for found in (foldlab.from_gemmi(parsed), foldlab.from_biotite(atoms), *round_trips):
            for first, second in zip(found.chains, ours.chains, strict=True):
                assert (first.name, first.sequence) == (second.name, second.sequence)
                np.testing.assert_array_equal(first.numbers, second.numbers)
                np.testing.assert_allclose(first.positions, second.positions, atol=1e-3)
        assert len(parsed) == models


def test_biotite_gets_the_atoms_that_it_reads_itself(histone, sample):
    ours, theirs = foldlab.to_biotite(histone), load_structure(sample / "1a7w_A.pdb")
    assert {*zip(ours.res_id, ours.res_name, ours.atom_name, ours.element, map(bytes, ours.coord), strict=True)} == {
        (one.res_id, one.res_name, one.atom_name, one.element, bytes(one.coord))
        for one in theirs
        if one.atom_name != "OXT"
    }
    with pytest.raises(foldlab.UserError, match="no atoms"):
        foldlab.from_biotite(ours[:0])


@pytest.mark.parametrize(("name", "limit"), [("steps", 0.3), ("foldtoken4-1", 0.3), ("foldtoken4", 0.6)])
def test_arrays_become_tokens_and_come_back_in_their_own_form(chain, name, limit):
    tokenizer, atoms = foldlab.load_tokenizer(name), chain.positions[:, :4]
    whole, part = tokenizer.encode_arrays([atoms, atoms[:30]], codes=512)
    np.testing.assert_array_equal(tokenizer.encode_arrays(atoms, codes=512), whole)
    mask = torch.arange(len(atoms)) < torch.tensor([[len(atoms)], [30]])
    padded = tokenizer.encode_arrays(torch.tensor(np.stack([atoms, atoms])), 512, mask)
    assert padded.tolist() == [whole.tolist(), part.tolist() + [-1] * (len(atoms) - 30)]
    decoded = tokenizer.decode_arrays(padded, codes=512)
    np.testing.assert_allclose(decoded[1, :30], tokenizer.decode_arrays([part], codes=512)[0], atol=1e-3)
    assert rmsd(atoms.reshape(-1, 3), decoded[0].numpy().reshape(-1, 3)) < limit and not decoded[1, 30:].any()
    for call, given in (
        (tokenizer.encode_arrays, chain.positions),
        (tokenizer.decode_arrays, [3, 512]),
        (tokenizer.decode_arrays, [0.5]),
    ):
        with pytest.raises(foldlab.UserError):
            call(given, codes=512)


def test_records_print_briefly(histone, predicted, dataset, small_split, tiny_run, sample):
    tokenizer, backbone = foldlab.load_tokenizer("steps"), foldlab.Backbone.of(histone)
    records = [histone, histone.chains[0], predicted, foldlab.read_alignment(sample / "1a7w_A.a3m"), dataset]
    records += [foldlab.Benchmark(small_split[0]), foldlab.Run(tiny_run), foldlab.load_model("helix")]
    records += [tokenizer, backbone, tokenizer.encode(backbone, 32), foldlab.TorchDataset(small_split[0])]
    assert [text for text in map(repr, records) if not re.fullmatch(r"<[A-Z]\w+ .{10,150}>", text)] == []


def test_the_example_trains_a_model_in_under_40_lines(small_split):
    script = ROOT / "examples/train_own_model.py"
    done = subprocess.run([sys.executable, script, small_split[0], "320"], capture_output=True, text=True)
    assert done.returncode == 0 and len(script.read_text().splitlines()) < 40, done.stderr
    assert float(done.stdout.split()[-1]) > 0.3
