import json
import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import corpus_bleu
from sacrebleu.metrics.lib_ter import translation_edit_rate

from tests.support.oracles import FRENCH
from trainer import ter
from trainer.scoring import Scorer, total


def test_summed_counts_give_the_scores_of_the_sacrebleu_command(tmp_path):
    outputs = [" ".join(line.split()[1:] + line.split()[:1]) for line in FRENCH[:90]]
    outputs += ["", *FRENCH[:149]]
    for name, lines in (("outputs", outputs), ("references", FRENCH)):
        (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")
    options = ["references", "-i", "outputs", "-m", "bleu", "chrf", "ter", "-w", "8"]
    printed = subprocess.check_output([sys.executable, "-m", "sacrebleu", *options], cwd=tmp_path)
    scorer = Scorer("fr")
    ours = scorer.scores(total(map(scorer.counts, outputs, FRENCH)))
    theirs = json.loads(printed)
    assert list(ours.values()) == pytest.approx([metric["score"] for metric in theirs], abs=1e-7)
    assert list(scorer.signatures().values()) == [metric["signature"] for metric in theirs]


@given(
    st.lists(st.sampled_from("abcdef"), max_size=14),
    st.lists(st.sampled_from("abcdef"), max_size=14),
)
def test_ter_equals_sacrebleus(hypothesis, reference):
    assert ter.edits(hypothesis, reference) == translation_edit_rate(hypothesis, reference)[0]


@pytest.mark.parametrize("seed", range(6))
def test_ter_equals_sacrebleus_where_its_band_or_its_limit_on_shifts_matters(seed):
    chooser = random.Random(seed)
    reference = [str(chooser.randrange(8 if seed == 0 else 70)) for _ in range(70)]
    hypothesis = reference[32:] + ["x"] * chooser.randrange(30) + reference[: chooser.randrange(32)]
    assert ter.edits(hypothesis, reference) == translation_edit_rate(hypothesis, reference)[0]


def test_volatility_compares_only_the_lines_that_changed():
    earlier, later = FRENCH[:4], [FRENCH[0], FRENCH[1] + " Merci.", FRENCH[2], FRENCH[5]]
    expected = corpus_bleu(later[1::2], [earlier[1::2]]).score
    assert Scorer().volatility(earlier, later) == (2, expected)
    assert Scorer().volatility(earlier, earlier) == (0, None)
