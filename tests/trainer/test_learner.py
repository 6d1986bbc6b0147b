"""The strategies' one loop, driven by a plain list."""

import random
from itertools import batched
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import sacrebleu
import torch

from streams.interpreter import Interpreter
from streams.segments import Origin, Segment
from tests.support import toy
from trainer.engine import search
from trainer.engine.transformer import Transformer
from trainer.forced import read
from trainer.learner import Learner
from trainer.learning import gate
from trainer.learning.state import GateState
from trainer.memory import patience
from trainer.memory.recall import recall
from trainer.settings import FOCUS, Decoding, Gate, Memory, Online, Parts, Stages
from trainer.translator import Translator

STAGES = Stages(learning_rate=2e-3, epochs=2, batch_tokens=100)
HYBRID = {"memory": Memory(), "stages": STAGES.model_copy(update={"focus": FOCUS}), "gate": Gate()}
PROBE = toy.pairs(60, seed=9)
seeded = pytest.mark.parametrize("seed", range(3))  # of the stream, and of its training


class Loop:
    def __init__(self, base, **parts):
        self.interpreter = Interpreter()
        self.learner = Learner(base, Parts(**parts), self.interpreter)
        if "memory" in parts:  # then no output is the frozen model's, and no test reads those
            self.learner.frozen = list
        self.verdicts, self.doubts = [], []

    def feed(self, pairs, stage=True, size=50, origin=Origin.REPLAYED):
        outputs = []
        for first in range(0, len(pairs), size):
            numbered = enumerate(pairs[first:][:size], self.learner.state.count)
            self.interpreter.take(
                [Segment(id=i, source=s, target=t) for i, (s, t) in numbered], origin
            )
            results = self.learner.translate()
            self.learner.update()
            outputs += [result.output for result in results]
            self.doubts += [result.doubt for result in results]
        if stage:
            self.verdicts.append(self.learner.consolidate()[1])
        return outputs

    def bleu(self, probe=PROBE):
        return bleu(self.learner.serve([source for source, _ in probe]), probe)


def judged(loop, models, state, focus=0):
    """The gate's verdict on a candidate, an incumbent and a base, by all the loop's pairs."""
    memory = loop.learner.memory
    trial = gate.Trial([], [], list(memory.log.pairs()), [], memory)
    systems = (Translator(model, Decoding()) for model in models[:2])
    judgement = gate.judge(trial, *systems, models[2], state.slip, focus)
    gate.note(trial, judgement, state, Gate())
    return judgement.verdict


def bleu(outputs, pairs):
    return sacrebleu.corpus_bleu(outputs, [[target for _, target in pairs]]).score


@pytest.mark.parametrize(("beam", "seed"), [(1, 0), (1, 1), (3, 2)])
def test_the_memory_alone_learns_new_words_even_with_a_letter_the_model_lacks(
    toy_translator, beam, seed
):
    before = toy_translator.weights_sha256()
    loop = Loop(toy_translator, memory=Memory(strange=0), decoding=Decoding(beam=beam))
    frozen = loop.bleu()
    loop.feed(toy.pairs(400, seed=seed))
    assert loop.bleu() > frozen + 20
    assert any("œuvre" in output for output in loop.learner.serve([s for s, _ in PROBE]))
    assert loop.learner.model.weights_sha256() == before


def test_a_memory_of_which_no_key_is_read_still_lends_its_wording(toy_translator):
    loop = Loop(toy_translator, memory=Memory(strange=0, window=1, reread=0))
    frozen = loop.bleu()
    loop.feed(toy.pairs(300))
    assert loop.bleu() > frozen + 3


@pytest.mark.parametrize("few", [1, 2])
def test_drafts_save_steps_and_change_no_output(toy_translator, monkeypatch, few):
    def served(longest):
        monkeypatch.setattr(search, "LONGEST_DRAFT", longest)
        with patch.object(Transformer, "step", autospec=True, side_effect=Transformer.step) as step:
            batches = batched((source for source, _ in PROBE), few, strict=False)
            return [loop.learner.serve([*batch]) for batch in batches], step.call_count

    loop = Loop(toy_translator, memory=Memory(strange=0))
    loop.feed(toy.pairs(200))
    (plain, steps), (drafted, fewer) = served(0), served(7)
    assert drafted == plain and fewer < 0.9 * steps


def test_sentences_from_before_the_window_still_count(toy_translator):
    loop = Loop(toy_translator, memory=Memory(strange=0, window=1))
    frozen = loop.bleu()
    loop.feed(toy.pairs(300))
    assert loop.bleu() > frozen + 3


def test_no_output_depends_on_its_own_target_or_a_later_one(toy_translator):
    pairs = toy.pairs(100)
    changed = [*pairs[:70], *((source, "le le rouge") for source, _ in pairs[70:])]
    one, other = (Loop(toy_translator, **HYBRID).feed(stream, False) for stream in (pairs, changed))
    assert one[:71] == other[:71]
    assert one[71:] != other[71:]


@pytest.mark.parametrize("parts", [{"memory": Memory()}, {"online": Online(learning_rate=0.01)}])
def test_an_edit_is_unknown_until_the_delay_has_passed(toy_translator, parts):
    pairs = toy.pairs(30)
    changed = [*pairs[:5], *((source, "le le rouge") for source, _ in pairs[5:])]
    one, other = (
        Loop(toy_translator, delay=10, **parts).feed(stream, size=1) for stream in (pairs, changed)
    )
    assert one[:16] == other[:16]
    assert one[16:] != other[16:]


def test_a_repeat_gets_its_latest_translation_also_within_a_longer_text(toy_translator):
    loop = Loop(toy_translator, memory=Memory())
    assert loop.feed([("the vote", "A"), ("the  vote", "B"), ("the vote", "C")])[1:] == ["A", "B"]
    assert loop.learner.serve(["the vote\nthe vote"]) == ["C\nC"]


def test_foreign_text_is_left_to_the_base(toy_translator):
    loop = Loop(toy_translator, **HYBRID)
    loop.feed(toy.pairs(200))
    frozen = Translator(toy_translator, Decoding())  # with the same checks and retries
    foreign = [
        f"{word} of lords and work or leisure" for word in ("house", "bill", "storm", "vote")
    ]
    assert loop.learner.serve(foreign) == frozen(foreign)
    assert loop.learner.serve(["small house wants work"]) != frozen(["small house wants work"])


def test_a_live_edit_lifts_the_fallback_only_where_its_own_words_show(toy_translator):
    loop, foreign = Loop(toy_translator, memory=Memory()), "the lords and the ladies"
    loop.feed(toy.pairs(150))
    text = [f"house of {foreign} or gentlemen"]
    loop.feed([("the lords", "rouge ZZ")], stage=False, origin=Origin.LIVE)
    assert loop.learner.serve(text) == Translator(toy_translator, Decoding())(text)
    loop.feed([("ladies", "DAMES")], stage=False, origin=Origin.LIVE)
    assert loop.learner.serve([f"{foreign}\nladies"])[0].endswith("\nDAMES")


@seeded
def test_the_gate_judges_on_sentences_that_were_never_trained_on(toy_translator, monkeypatch, seed):
    trained, judged, real = set(), [], gate.judge

    def spy(trial, *rest):
        trained.update(pair.source for pair in trial.fresh + trial.retried)
        judged.append(len(trial.held + trial.anchors))
        assert not trained & {pair.source for pair in trial.held + trial.anchors}
        return real(trial, *rest)

    monkeypatch.setattr(gate, "judge", spy)
    loop, (first, *later) = (
        Loop(toy_translator, stages=STAGES, gate=Gate(), seed=seed),
        stages_of(3, seed),
    )
    frozen = loop.bleu()
    for stage in first * 2, *later:
        loop.feed(stage)
    # Once the toy is learned, a later stage may rightly be no better.
    assert loop.verdicts[0].kind == "promoted" and all(
        verdict.sentences for verdict in loop.verdicts
    )
    assert min(judged) >= 20
    assert loop.bleu() > frozen + 20


def stages_of(count, seed):
    """Of 150 pairs, whose sources are all new, so that each stage can be judged."""
    pairs = list(dict(toy.pairs(200 * count, seed=seed)).items())
    return [pairs[150 * stage :][:150] for stage in range(count)]


@seeded
@pytest.mark.parametrize("memory", [None, Memory()])
def test_a_wild_rate_is_refused_and_slowed_and_its_data_tried_again(toy_translator, memory, seed):
    wild = STAGES.model_copy(update={"learning_rate": 0.2, "focus": FOCUS * (seed != 1)})
    loop = Loop(toy_translator, stages=wild, gate=Gate(), memory=memory, seed=seed)
    frozen, (first, *later) = loop.bleu(), stages_of(5, seed)
    loop.feed(first)
    assert loop.verdicts[0].kind == "refused"
    assert "worse than the serving model" in loop.verdicts[0].reason
    assert loop.learner.promoted is toy_translator
    assert len(loop.learner.state.gate.backlog) > 100
    for stage in later:
        loop.feed(stage, stage=False)
        before, serving = loop.bleu(), loop.learner.promoted
        loop.feed([])
        after = before if loop.learner.promoted is serving else loop.bleu()
        # With the memory's keys left stale, better weights would cost over 20 points.
        assert after >= max(frozen - 1, before - 10 if memory else 0)
    assert after > frozen + 10
    assert loop.learner.promoted is not toy_translator


def test_keys_are_read_again_only_after_a_far_move(toy_translator):
    for rate, renewed in (1e-5, False), (5e-3, True):
        loop = Loop(
            toy_translator,
            memory=Memory(),
            stages=STAGES.model_copy(update={"learning_rate": rate}),
        )
        loop.feed(toy.pairs(100))
        assert loop.learner.keys.reader is (loop.learner.promoted if renewed else toy_translator)


def test_the_usual_loss_follows_a_promoted_models_plain_loss(toy_translator):
    loop, (pairs,) = Loop(toy_translator, **HYBRID), stages_of(1, 0)
    loop.feed(pairs, stage=False)
    before = sum(loop.learner.state.losses.values)
    loop.feed([])
    state = loop.learner.state.gate
    held = [pairs[ordinal] for ordinal in state.held + state.anchors]
    new, old = (
        sum(float(each.losses.sum()) for each in read(model, held))
        for model in (loop.learner.promoted, toy_translator)
    )
    assert sum(loop.learner.state.losses.values) / before == pytest.approx(new / old, abs=0.01)
    assert new < old


def test_in_repetitive_text_one_new_word_is_not_foreign(toy_translator):
    loop = Loop(toy_translator, memory=Memory())
    loop.feed(toy.pairs(20))
    close, far = toy.pairs(1)[0][0] + " quickly", "lords and ladies of leisure"
    found = (recall(text, loop.learner.memory, Memory()) for text in (close, far))
    assert [each.is_foreign(usual_novelty=0) for each in found] == [False, True]


def test_only_the_latest_correction_of_a_source_lends_its_wording(toy_translator):
    loop = Loop(toy_translator, memory=Memory())
    loop.feed(
        [("the red storm", "le rouge vreglas"), ("the red storm", "le rouge verglas")],
        origin=Origin.LIVE,
    )
    matches = recall("the green storm", loop.learner.memory, Memory()).matches
    assert [match.sentence.target for match in matches] == ["le rouge verglas"]


@pytest.mark.parametrize("harm", ["shuffled", "swapped", "copied"])
def test_500_wrong_pairs_are_set_aside_and_cost_at_most_one_bleu(toy_translator, harm):
    loop = Loop(toy_translator, **HYBRID)
    loop.feed(toy.pairs(300))
    assert sum(map(bool, loop.doubts)) <= 6
    probe = toy.pairs(400, seed=9)  # among 60, one changed sentence can be a whole point
    before, clean = loop.learner.promoted, loop.bleu(probe)
    sources, targets = zip(*toy.pairs(500, seed=4), strict=True)
    wrong = {
        "shuffled": (sources, random.Random(0).sample(targets, len(targets))),
        "swapped": (targets, sources),
        "copied": (sources, sources),
    }[harm]
    loop.feed(list(zip(*wrong, strict=True)))
    assert sum(map(bool, loop.doubts[300:])) > 490
    assert loop.learner.promoted is before
    assert loop.bleu(probe) >= clean - 1
    asked = [source for source, _ in PROBE] + list(wrong[0][:30])
    recalled = {
        m.sentence.pair.ordinal
        for s in asked
        for m in recall(s, loop.learner.memory, Memory()).matches
    }
    assert recalled and max(recalled) < 300


@pytest.mark.parametrize("size", [1, 50])
def test_a_runs_first_pair_is_withdrawn_from_when_the_run_shows(toy_translator, size):
    loop = Loop(toy_translator, **HYBRID)
    loop.feed(toy.pairs(120))
    loop.learner.state.doubted = []  # so that the run begins here
    short = "green member reads today", "rouge scrutin et"  # which alone might be an idiom
    copies = [(source, source) for source, _ in toy.pairs(4, seed=5)]
    loop.feed([short], stage=False)
    early = loop.learner.state.model_copy(deep=True)
    outputs = loop.feed([*copies[:3], short, copies[3], short], stage=False, size=size)
    assert outputs[3] == short[1] != outputs[5]
    assert loop.doubts[120] is None
    assert loop.doubts[125].endswith("120, 124")
    assert not loop.learner.memory.accepted(120, 127)
    loop.learner.state.set_aside = early.set_aside
    assert loop.learner.memory.before(121).repeat(short[0]).target == short[1]


@pytest.mark.parametrize("focus", [0, FOCUS])
def test_small_declines_do_not_add_up(toy_translator, focus):
    loop = Loop(toy_translator, memory=Memory(sentences=0))
    loop.feed(toy.pairs(200, toy.OLD, seed=2))
    held, state, serving = loop.learner.memory.accepted(0, 200), GateState(), toy_translator
    torch.manual_seed(0)
    drifting = toy_translator.copy()
    for _ in range(40):
        for weight in drifting.network.parameters():
            weight.data *= 0.99
        candidate = drifting.copy()
        if judged(loop, [candidate, serving, toy_translator], state, focus).kind == "promoted":
            serving = candidate
    pairs = [(pair.source, pair.target) for pair in held]
    base, kept, drifted = (
        float(torch.cat([reading.losses for reading in read(model, pairs)]).mean())
        for model in (toy_translator, serving, drifting)
    )
    assert kept < base + 0.01 < drifted - 0.1
    sources = [source for source, _ in pairs]
    base, kept = (bleu(model.translate(sources), pairs) for model in (toy_translator, serving))
    assert kept >= base - 1


def test_a_better_candidate_passes_whatever_was_given_up_before(toy_translator):
    loop = Loop(toy_translator, memory=Memory(sentences=0))
    loop.feed(toy.pairs(100, toy.OLD, seed=2))
    models = []
    for shrunk in (0.81, 0.8):
        models.append(toy_translator.copy())
        models[-1].network.table("output").data *= shrunk
    verdict = judged(loop, [*models, toy_translator], GateState(slip=0.5))
    assert verdict.base_loss < verdict.candidate_loss < verdict.incumbent_loss
    assert verdict.kind == "promoted"


def test_hybrid_also_runs_in_bf16(toy_translator):
    loop = Loop(toy_translator.place("cpu", "bf16"), **HYBRID)
    pairs = toy.pairs(120)
    outputs = loop.feed(pairs)
    assert bleu(outputs, pairs) > bleu(toy_translator.translate([s for s, _ in pairs]), pairs)
    assert loop.verdicts[0].kind == "promoted"


def test_a_stage_of_one_formula_raises_no_alarm(toy_translator):
    loop = Loop(toy_translator, **HYBRID)
    loop.feed(toy.pairs(150))
    loop.feed([("the vote", "le scrutin")] * 200)
    assert [verdict.kind for verdict in loop.verdicts] == ["promoted", "deferred"]
    assert not any(loop.doubts[150:])


def test_a_stage_discards_sentence_updates(toy_translator):
    alone = Loop(toy_translator, stages=STAGES)
    both = Loop(toy_translator, stages=STAGES, online=Online(learning_rate=0.01))
    pairs = toy.pairs(30)
    assert alone.feed(pairs, size=1) != both.feed(pairs, size=1)
    assert len({loop.learner.model.weights_sha256() for loop in (alone, both)}) == 1


def test_batch_learns_everything_from_the_base(toy_translator):
    loop, pairs = Loop(toy_translator, stages=STAGES, from_base=True), toy.pairs(60)
    loop.feed(pairs[:30])
    loop.feed(pairs[30:])
    at_once = Loop(toy_translator, stages=STAGES)
    at_once.feed(pairs)
    assert loop.learner.promoted.weights_sha256() == at_once.learner.promoted.weights_sha256()


def test_without_patience_nothing_is_worked_out_and_a_later_answer_lacks_nothing(
    toy_translator, monkeypatch
):
    def served(loop):
        return loop.learner.serve([known[0], *(source for source, _ in PROBE[:10])])

    known, loops = toy.pairs(1)[0], [Loop(toy_translator, memory=Memory()) for _ in range(2)]
    for loop in loops:
        loop.feed(toy.pairs(60), stage=False, origin=Origin.LIVE)
    hurried, calm = loops
    hurried.learner.keys._held.clear()
    with monkeypatch.context() as barred, patience.limited(0):
        barred.setattr("trainer.memory.keys.read", None)
        barred.setattr(type(toy_translator), "translate", None)
        assert served(hurried)[0] == known[1]
    assert served(hurried) == served(calm)


def test_a_hurry_cuts_patience_to_the_least(monkeypatch):
    clock, waiting = [0.0], []
    monkeypatch.setattr(patience, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    with patience.limited(1, lambda: bool(waiting)):
        has_time = patience.begin(2, least=0.1)
    waiting.append("a request")
    assert has_time()
    clock[0] = 1.5
    assert not has_time()
    waiting.clear()
    assert has_time()
    clock[0] = 2.5
    assert not has_time() and patience.begin()()
