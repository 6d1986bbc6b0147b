"""`keepup demo`: six made-up sittings, in which new terms come up and recur."""

from pathlib import Path

from keepup.cli import display
from keepup.run import replay, status
from keepup.run.folder import Run
from keepup.run.inputs import Playback
from keepup.run.settings import Values, merged
from producers.replay import Selection
from producers.terms import read_terms

SITTINGS = Path(__file__).parent.with_name("demo.tsv")
TERMS = SITTINGS.with_name("demo-terms.tsv")
# A sitting here has 40 sentences, not 3,000, so it takes smaller batches, and fewer can judge it.
SETTINGS = {
    "pair": "en-fr",
    "model": "google-t5/t5-small",
    "stage": "day",
    "terms": str(TERMS),
    "stages": {"batch_tokens": 256},
    "gate": {"fewest": 15},
}


def show(folder: Path, given: Values) -> None:
    # An earlier demo's folder goes on with the settings that it began with.
    fresh = not (folder / "run.json").exists()
    run, out = Run(folder, merged(SETTINGS, given) if fresh else given), display.console()
    out.print("Replaying six model-written sittings. Each line is translated, then learned.")
    replay.replay(run, Playback(Selection([SITTINGS])))
    rows = list(run.results.outputs())
    for (term,), (wanted,) in read_terms(TERMS, ("en", "fr")):
        uses = [row for row in rows if term in row["source"].lower()]
        right = {of: sum(wanted in row[of] for row in uses) for of in ("baseline", "output")}
        out.print(f"\n{term} → {wanted}", style="bold", end="")
        out.print(f"   right in {right['output']} of {len(uses)}; frozen {right['baseline']}")
        last = next((row for row in reversed(uses) if wanted not in row["baseline"]), uses[-1])
        for label, key in (("source", "source"), ("before", "baseline"), ("after", "output")):
            out.print(f"  {label:7}{last[key]}", soft_wrap=True)
    out.print("\nEach example is the frozen model's last miss, translated before it was learned.\n")
    display.print_status(run, status.status(run))
    display.print_next_steps(run)
