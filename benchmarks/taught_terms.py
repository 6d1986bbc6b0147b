"""How often a term that was corrected twice holds in new sentences.

    python benchmarks/taught_terms.py 1998-11.tsv.gz --history 1997-10.tsv.gz

The sentences are Hansard's, and the new wordings model-written. Each term's first two references
are sent as edits, with its usual French replaced. Its next sentences are then translated: with
nothing else in the memory; after a history that has the usual French; and after more stages.
"""

import argparse
import json
import re
import tempfile
from itertools import islice
from pathlib import Path

import httpx
from calls import keepup, translated
from serving import server

from producers.files import read_rows

PAIR, ASKED = ("en", "fr"), 6
TERMS = {  # the English, its usual French, and the bureau's
    "choose": """farmers:agriculteurs:fermiers, workers:travailleurs:ouvriers,
        students:étudiants:écoliers, pesticides:pesticides:phytocides, tobacco:tabac:pétun,
        report:rapport:compte rendu, hospitals:hôpitaux:centres de soins,
        airport:aéroport:aérodrome,
        surplus:excédent:boni, magazines:périodiques:illustrés, police:police:maréchaussée,
        prison:prison:geôle, poverty:pauvreté:misère, unions:syndicats:groupements ouvriers""",
    "report": """taxpayers:contribuables:imposables, veterans:anciens combattants:vétérans,
        banks:banques:caisses, children:enfants:jeunots, deficit:déficit:découvert,
        fishermen:pêcheurs:marins, lawyers:avocats:procureurs, weapons:armes:armes de guerre,
        committee:comité:groupe de travail, victims:victimes:personnes lésées,
        highway:route:chaussée, universities:universités:facultés, soldiers:soldats:fantassins,
        drugs:drogues:substances illicites, petition:pétition:supplique,
        referendum:référendum:plébiscite,
        unemployment:chômage:sous-emploi, judges:juges:magistrats""",
}


def has(word, text):
    return bool(re.search(rf"(?i)\b{word}\b", text))


def lessons(file, half):
    """For each term: itself, its new French, two edits, and the sources to ask for."""
    rows = {row.source: row.target for row in read_rows([file], PAIR) if len(row.source) < 160}
    terms = [each.strip().split(":") for each in TERMS[half].split(",")]
    for term, usual, wanted in terms:
        others = "|".join(other for other, *_ in terms if other != term)
        uses = [(s, t) for s, t in rows.items() if has(term, s) and has(usual, t)]
        uses = [(s, t) for s, t in uses if not has(f"({others})", s)]
        edits = [(s, re.sub(rf"(?i)\b{usual}\b", wanted, t)) for s, t in uses[:2]]
        if len(uses) > 2:
            yield term, wanted, edits, [source for source, _ in uses[2 : 2 + ASKED]]


def teach(folder, options, taught):
    edits = [{"source": s, "target": t} for _, _, edits, _ in taught for s, t in edits]
    with server(folder, options) as address:
        httpx.post(f"{address}/v1/edits", json={"edits": edits}, trust_env=False).raise_for_status()


def show(name, folder, taught):
    asked = [(wanted, source) for _, wanted, _, sources in taught for source in sources]
    outputs = translated([source for _, source in asked], "--run", folder / "run")
    held = sum(has(wanted, output) for (wanted, _), output in zip(asked, outputs, strict=True))
    print(f"{name}: {held} of {len(asked)} ({held / len(asked):.0%})", flush=True)


def main(args):
    taught = list(lessons(args.file, args.half))
    options = ["--pair", "en-fr", "--model", args.model, "--stage", "500"]
    with tempfile.TemporaryDirectory() as name:
        teach(Path(name), options, taught)
        show("alone", Path(name), taught)
    rows, terms = read_rows([args.history], PAIR), "|".join(term for term, *_ in taught)
    history = list(islice(rows, args.size))
    history += islice((row for row in rows if not has(f"({terms})", row.source)), args.size)
    with tempfile.TemporaryDirectory() as name:
        folder, lines = Path(name), ({"source": r.source, "target": r.target} for r in history)
        (file := folder / "history.jsonl").write_text("\n".join(map(json.dumps, lines)))
        replay = ["replay", file, "--run", folder / "run", *options]
        keepup(*replay, "--limit", args.size)
        teach(folder, options, taught)
        show(f"after {args.size} pairs", folder, taught)
        keepup(*replay)
        show(f"{args.size} pairs later", folder, taught)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--history", type=Path, required=True)
    parser.add_argument("--size", type=int, default=1000, help="pairs before, and again after")
    parser.add_argument("--half", choices=TERMS, default="report")
    parser.add_argument("--model", default="google-t5/t5-small")
    main(parser.parse_args())
