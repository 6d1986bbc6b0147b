import json
import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import corpus_bleu
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.metrics.lib_ter import translation_edit_rate

from consumers.learner.reports import compare
from consumers.learner.state import Tally
from tests.support.oracles import FRENCH
from trainer.metrics import ter
from trainer.metrics.scoring import Scorer, total


def test_summed_counts_give_the_scores_of_the_sacrebleu_command(tmp_path):
    outputs = [" ".join(line.split()[1:] + line.split()[:1]) for line in FRENCH[:90]]
    outputs += ["", *FRENCH[:149]]
    for name, lines in (("outputs", outputs), ("references", FRENCH)):
        (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")
    options = ["references", "-i", "outputs", "-m", "bleu", "chrf", "ter", "-w", "8"]
    printed = subprocess.check_output([sys.executable, "-m", "sacrebleu", *options], cwd=tmp_path)
    scorer = Scorer("fr")
    ours = scorer.scores(total(scorer.count_each(list(zip(outputs, FRENCH, strict=True)))))
    theirs = json.loads(printed)
    assert list(ours.values()) == pytest.approx([metric["score"] for metric in theirs], abs=1e-7)
    assert list(scorer.signatures().values()) == [metric["signature"] for metric in theirs]


PIECES = [*"aAé1.,-( \t\n\xa0语😀", " ", " ", "a ", "&amp;", "&lt;", "<skipped>"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@pytest.mark.parametrize(("language", "tokenize"), [("fr", "13a"), ("zh", "zh"), ("ja", "char")])
@given(st.lists(st.tuples(TEXTS, TEXTS), max_size=4))
def test_each_pairs_counts_equal_sacrebleus(language, tokenize, pairs):
    metrics = BLEU(tokenize=tokenize), CHRF(), TER()
    expected = [
        [n for metric in metrics for n in metric._extract_corpus_statistics([output], [[ref]])[0]]
        for output, ref in pairs
    ]
    assert Scorer(language).count_each(pairs) == expected


def test_workers_give_the_same_counts_and_end_with_a_parent_that_is_killed():
    program = """if True:
        import os
        from trainer.metrics.scoring import Scorer
        pairs = [(f"a {i} b {i % 7}", f"b {i % 5} a {i}") for i in range(400)]
        shared = Scorer("fr", workers=2)
        print(shared.count_each(pairs) == Scorer("fr").count_each(pairs), flush=True)
        os.kill(os.getpid(), 9)"""
    # The workers hold the pipe too, so this returns only once they have ended.
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (ended.stdout, ended.returncode) == (b"True\n", -9)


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


def test_there_is_no_bleu_where_no_output_has_four_words():
    scorer = Scorer()
    for text, bleu in ("Page suivante", None), ("Voir la page suivante", pytest.approx(100)):
        (counts,) = scorer.count_each([(text, text)])
        scores = compare(scorer, Tally(segments=1, counts=counts, baseline_counts=counts))
        assert (scores.bleu, scores.chrf) == (bleu, 100)
