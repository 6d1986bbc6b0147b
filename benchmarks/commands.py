"""The commands and routes, each on a small input and on one ten times as large.

    python benchmarks/commands.py HANSARD/1997-1*.tsv.gz [--only 'import|read']

A command's time includes starting it. Memory is the process's peak, which Linux reports; for a
route, that is the server's so far. The bare loop does the same model work as the replay below it,
the frozen model's included, and neither scores nor stores.
"""

import argparse
import csv
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from xml.sax.saxutils import escape

import httpx
from sample_documents import KINDS, write_documents

PAIR = ("en", "fr")
READ_MORE = 100  # times as many pairs for the readers, which are quick
READERS = {"TSV": "a.tsv", "CSV": "a.csv", "JSON Lines": "a.jsonl", "aligned text": "a.en a.fr"}
READERS |= {"TMX": "a.tmx", "XLIFF": "a.xlf", "House XML": "a-en.xml a-fr.xml"}
STAGES = 2  # in the small run


def write_inputs(folder, rows):
    """The same pairs in every format."""
    from producers.cat.tmx import as_tmx

    def write(name, *parts):
        (folder / name).write_text("".join(parts), "utf-8")

    table = [("date", *PAIR, "id")]
    table += [(str(row.time.date()), row.source, row.target, str(i)) for i, row in enumerate(rows)]
    write("a.tsv", *("\t".join(cells) + "\n" for cells in table))
    with (folder / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(table)
    write("a.jsonl", *(json.dumps(dict(zip(table[0], c, strict=True))) + "\n" for c in table[1:]))
    (folder / "a.tmx").write_bytes(b"".join(as_tmx((("", *row[1:4]) for row in rows), PAIR)))
    unit = '<trans-unit id="{}"><source>{}</source><target>{}</target></trans-unit>\n'
    units = (unit.format(i, escape(row.source), escape(row.target)) for i, row in enumerate(rows))
    start = '<xliff version="1.2"><file source-language="en" target-language="fr"><body>'
    write("a.xlf", start, *units, "</body></file></xliff>")
    items = dict.fromkeys(("ParliamentNumber", "SessionNumber", "MetaNumberNumber"), 1)
    items |= {"MetaDateNumYear": 2015, "MetaDateNumMonth": 12, "MetaDateNumDay": 4}
    header = "".join(f'<ExtractedItem Name="{k}">{v}</ExtractedItem>' for k, v in items.items())
    for side, code in enumerate(PAIR, 1):
        texts = [cells[side] for cells in table[1:]]
        write(f"a.{code}", *(f"{text}\n" for text in texts))
        write(
            f"a-{code}.xml",
            f'<Hansard xml:lang="{code}"><ExtractedInformation>{header}</ExtractedInformation>',
            "<HansardBody>",
            *(f'<ParaText id="{i}">{escape(text)}</ParaText>\n' for i, text in enumerate(texts)),
            "</HansardBody></Hansard>",
        )


def prepare(folder, options, size):
    from keepup.run.inputs import fit_rows
    from producers.replay import Selection

    rows = list(islice(fit_rows(Selection(options.files), PAIR), READ_MORE * size + 3000))
    write_inputs(folder, list(islice(cycle(rows), READ_MORE * size)))
    unseen = [(row.source, row.target) for row in rows[-(size // 5) :]]
    (folder / "asked.txt").write_text("".join(f"{source}\n" for source, _ in unseen), "utf-8")
    (folder / "unseen.json").write_text(json.dumps(unseen))
    write_documents(folder, [source for source, _ in unseen])


def bare_loop(model, strategy, stage, size):
    from keepup.run import models
    from keepup.run.settings import validated
    from producers.replay import Selection
    from streams.interpreter import Interpreter
    from streams.segments import Segment
    from trainer.learner import Learner

    settings = validated({"pair": "en-fr", "model": model, "strategy": strategy, "stage": stage})
    base, interpreter = models.placed(models.named_model(settings), settings), Interpreter()
    learner = Learner(base, settings.plan, interpreter)
    rows = Selection([Path("a.tsv")], limit=int(size)).rows(PAIR)
    while whole := [
        Segment(source=r.source, target=r.target) for r in islice(rows, settings.stage)
    ]:
        step = settings.rule.updates or len(whole)
        for first in range(0, len(whole), step):
            interpreter.take(whole[first : first + step])
            learner.translate()
            learner.update()
        learner.consolidate()


def commands(model, stage, size):
    """Names, inputs and arguments. Later ones use the runs of the replays."""
    keepup, pair = ["-m", "keepup"], ["--pair", "en-fr"]
    yield "--help", 0, [*keepup, "--help"]
    for name, files in READERS.items():
        yield f"read {name}", READ_MORE * size, [*keepup, "read", *files.split(), *pair]
    split = ["split", "a.tsv", "--out", "split", "--stage", size, *pair]
    sizes = f"stages=12 held_out=10 recent={size} epilogue={size} tuning_stages=2"
    split += [f"--set=split.{each}" for each in sizes.split()]
    yield "split", READ_MORE * size, [*keepup, *split]
    for strategy, pairs in (("online", size // 10), ("stages", size), ("hybrid", size)):
        yield f"bare loop, {strategy}", pairs, [__file__, "--bare", model, strategy, stage, pairs]
        replay = [*keepup, "replay", "a.tsv", "--limit", pairs, "--run", strategy, *pair]
        replay += ["--model", model, "--strategy", strategy, "--stage", stage]
        yield f"replay, {strategy}", pairs, replay
    yield "resume, with nothing left", size, replay
    for words in (
        "status", "history", "export --outputs outputs.jsonl", "export --tmx memory.tmx",
        "export --huggingface exported", "find government", "backup --out copy",
    ):  # fmt: skip
        yield " ".join(words.split()[:2]), size, [*keepup, *words.split(), "--run", "hybrid"]
    yield "report", size, [*keepup, "report", "hybrid", "--out", "report.html"]
    translate = [*keepup, "translate", "--model", model, *pair]
    yield "translate", size // 5, translate
    yield "translate, beam 5", size // 5, [*translate, "--set", "decoding.beam=5"]
    yield "translate --run", size // 5, [*keepup, "translate", "--run", "hybrid"]
    for kind in KINDS:
        yield f"translate {kind}", size // 5, [*translate, f"document.{kind}", "--out", "done"]
    bring = [*keepup, "import", "a.tmx", "--run", "imported", *pair, "--model", model]
    yield "import", READ_MORE * size, bring
    yield "import again", READ_MORE * size, bring
    for words in (
        "find government", "key add desk", "configure --stage 7", f"rebase --model {model}",
    ):  # fmt: skip
        name = f"{words.split()[0]}, imported"
        yield name, READ_MORE * size, [*keepup, *words.split(), "--run", "imported"]
    yield "erase", size, [*keepup, "erase", "2", "--yes", "--run", "copy"]
    yield "retract", size, [*keepup, "retract", "1", "--run", "hybrid"]
    yield "rollback", size, [*keepup, "rollback", "--to", "0", "--run", "stages"]


def requests(size):
    unseen = json.loads(Path("unseen.json").read_text())[:1000]
    texts, languages = [source for source, _ in unseen], {"source": "en", "target": "fr"}
    edits = [{"source": source, "target": target} for source, target in unseen]
    for path in (
        "/health", "/metrics", "/dashboard/data", "/dashboard/numbers.csv", "/v1/status",
        "/v1/history", "/v1/authors", "/v1/find?text=government", "/v1/glossary",
    ):  # fmt: skip
        yield f"GET {path}", size, None
    yield "POST /v1/glossary", len(texts), {"terms": [{"source": t[:25]} for t in texts]}
    yield "POST /v2/translate", len(texts[::4]), {"text": texts[::4], "target_lang": "FR"}
    yield "POST /v1/translate", len(texts), {"texts": texts}
    yield "POST /translate", len(texts), {"q": [f"<b>A</b> {t}" for t in texts], **languages}
    yield "POST /MtRestService/TranslatePost", len(texts) // 20, {"input": " ".join(texts[19::20])}
    yield "POST /v1/edits", len(edits), {"edits": edits}
    yield "POST /MtRestService/Customize", len(edits), {"input": edits}
    yield "POST /suggest", 1, {"q": texts[0], "s": unseen[0][1], **languages}
    content = {"sentence": texts[0], "translation": unseen[0][1], **languages}
    yield "POST /memories/content", 1, content


def start(arguments):
    with Path("asked.txt").open() as lines, Path("messages").open("w") as messages:
        command = [sys.executable, *map(str, arguments)]
        return subprocess.Popen(command, stdin=lines, stdout=subprocess.DEVNULL, stderr=messages)


def time_command(arguments):
    started = time.perf_counter()
    _, status, usage = os.wait4(start(arguments).pid, 0)
    if status:
        sys.exit(f"{arguments}: {Path('messages').read_text()}")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def time_server(size):
    started = time.perf_counter()
    server = start(["-m", "keepup", "serve", "--run", "hybrid", "--port", 0])

    def used():
        ticks = Path(f"/proc/{server.pid}/stat").read_text().split()[13:15]
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak) / 1024

    try:
        while not (found := re.search(r"(http://\S+)/dashboard", Path("messages").read_text())):
            if server.poll() is not None:
                sys.exit(Path("messages").read_text())
            time.sleep(0.05)
        yield "serve, until it answers", size, (time.perf_counter() - started, *used())
        time.sleep(10)  # its children are still starting
        with httpx.Client(base_url=found[1], timeout=600, trust_env=False) as client:
            for name, count, body in requests(size):
                modernmt = {"MMT-ApiKey": "any"} if "memories" in name else {}
                started, before = time.perf_counter(), used()[0]
                client.request(*name.split(), json=body, headers=modernmt).raise_for_status()
                seconds, (after, peak) = time.perf_counter() - started, used()
                yield name, count, (seconds, after - before, peak)
    finally:
        server.terminate()
        server.wait()


def measure(folder, options, size):
    folder.mkdir()
    # Elsewhere, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        other.submit(prepare, folder, options, size).result()
    os.chdir(folder)
    wanted = partial(re.search, options.only)
    for name, count, arguments in commands(options.model, options.size // STAGES, size):
        if wanted(name):
            yield name, count, time_command(arguments)
    if wanted("serve"):
        yield from time_server(size)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=lambda name: Path(name).resolve(), nargs="+")
    parser.add_argument("--model", default="google-t5/t5-small", help="a name, or a whole path")
    parser.add_argument("--size", type=int, default=20, help="pairs in the small run")
    parser.add_argument("--only", default="", help="a pattern; most rows need 'replay, hybrid'")
    options, table = parser.parse_args(), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for size in (options.size, 10 * options.size):
            for name, count, figures in measure(Path(folder, str(size)), options, size):
                print(name, count, *(round(figure, 2) for figure in figures), file=sys.stderr)
                table[name].append((count, *figures))
    print("| | Pairs or texts | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|---|")
    for name, rows in table.items():
        columns = zip(zip(*rows, strict=True), (",", ".2f", ".2f", ".0f"), strict=True)
        print("|", name, "|", *(f"{a:{form}} → {b:{form}} |" for (a, b), form in columns))


if __name__ == "__main__":
    bare_loop(*sys.argv[2:]) if sys.argv[1:2] == ["--bare"] else main()
