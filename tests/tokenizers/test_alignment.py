from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from foldlab.structure.reading import read_structure
from foldlab.tokenizers.alignment import local_pairs, local_score
from foldlab.tokenizers.backbone import Backbone
from foldlab.tokenizers.foldtoken.anchored.relatives import find_relatives
from foldlab.tokenizers.interface import load_tokenizer
from foldlab.tokenizers.steps.aligner import GAP_EXTEND, GAP_OPEN, LetterAligner
from helpers import rigid_motion

TABLE = load_tokenizer().substitution_matrix()


@given(st.integers(0, 10**6), st.integers(1, 80))
def test_scores_are_pyopal_s_and_the_pairs_add_up_to_them(seed, length):
    generator = np.random.default_rng(seed)
    first = generator.integers(26, size=length)
    second = np.insert(first[generator.random(length) < 0.9], 0, generator.integers(26, size=3))
    second = np.insert(second, len(second) // 2, generator.integers(26, size=2))
    scores = np.ascontiguousarray(TABLE[first][:, second], np.float32)
    expected = LetterAligner(TABLE).align([first], [second])[0, 0]
    pairs = local_pairs(scores, GAP_OPEN, GAP_EXTEND)
    gaps = np.diff(pairs, axis=0) - 1
    assert local_score(scores, GAP_OPEN, GAP_EXTEND) == expected and (gaps >= 0).all()
    assert scores[*pairs.T].sum() - (GAP_OPEN + (gaps[gaps > 0] - 1) * GAP_EXTEND).sum() == expected


def test_relatives_are_found_with_their_matching_residues(sample):
    histone, homologue, *others = (
        Backbone.of(read_structure(path))
        for path in [sample / "1a7w_A.pdb", sample / "1b67_A.pdb", *sorted(sample.glob("*.pdb"))[100:103]]
    )
    shorter = histone.cropped(7, len(histone))
    matches = find_relatives(
        [histone, *others, replace(shorter, atoms=rigid_motion(shorter.atoms).astype(float)), homologue]
    )
    assert set(matches[:, 0]) == {0, 4, 5}
    own = matches[(matches[:, 0] == 0) & (matches[:, 1] == 4)]
    assert len(own) == len(shorter) and (own[:, 2] - own[:, 3] == 7).all()
