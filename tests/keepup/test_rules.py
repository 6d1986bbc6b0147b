"""Whatever is sent and undone, everything that reads a run agrees on which pairs count."""

import json
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from lxml import etree

from keepup.run import commands, export
from keepup.run.folder import Run
from keepup.run.replay import replay
from keepup.run.status import status
from streams.interpreter import Interpreter
from streams.segments import FLUSH, as_entry
from tests.server.servers import app_on
from tests.support.commands import keepup

SOURCES = "red vote", "green storm"
IDS = st.sampled_from("abc")


class Rules:
    def __init__(self):
        self.pairs, self.versions = {}, {0: {}}  # by id, the latest last; by version

    def edit(self, name, pair):
        if self.pairs.get(name) != pair:
            self.pairs = {k: v for k, v in self.pairs.items() if k != name} | {name: pair}

    def retract(self, name):
        for pairs in (self.pairs, *self.versions.values()):
            pairs.pop(name, None)

    def roll_back(self, version):
        self.pairs = dict(self.versions[version])


def stay_behind():
    commands.SHORT_BACKLOG = -1  # the trainer runs only when a step says so


def exported(run, file):
    export.tmx(run, file)
    return [(tu.get("tuid"), tuple(tu.itertext())) for tu in etree.parse(file).iter("tu")]


def test_the_server_the_exports_status_and_a_rebuild_follow_the_rules(toy_options, tmp_path):
    (tmp_path / "first.tsv").write_text("en\tfr\nsmall vote\tpetit scrutin\n")
    options = [*toy_options, "--set=dashboard.enabled=false", "--set=keep_versions=2"]
    keepup("replay", tmp_path / "first.tsv", "--run", tmp_path / "first", *options)
    keepup("rollback", "--run", tmp_path / "first", "--to", 0)
    with (
        Run(tmp_path / "first", {}).log() as log,
        Run(tmp_path / "first", {}).interpreter(log) as first,
    ):
        (first_pair,) = first.ever("true")

    class Desk(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.scratch = Path(tempfile.mkdtemp(dir=tmp_path))
            self.folder = shutil.copytree(tmp_path / "first", self.scratch / "run")
            self.rules, self.sent, self.stack = Rules(), set(), ExitStack()
            self.rules.versions[1] = {first_pair.id: (first_pair.source, first_pair.target)}
            self.restart(lose_tables=False)

        @property
        def run(self):
            return Run(self.folder, {})

        @rule(name=IDS, source=st.sampled_from(SOURCES), wording=st.sampled_from("XY"))
        def edit(self, name, source, wording):
            pair = source, f"{wording}{SOURCES.index(source)}"
            self.client.teach(*pair, id=name)
            self.rules.edit(name, pair)
            self.sent.add(name)

        @rule(name=IDS)
        def retract(self, name):
            if name in self.sent:
                keepup("retract", name, "--run", self.folder, "--keep-weights", before=stay_behind)
                self.rules.retract(name)

        @rule(data=st.data())
        def roll_back(self, data):
            kept = self.run.checkpoints.versions()
            version = kept[data.draw(st.integers(0, 3)) % len(kept)]
            commands.roll_back(self.run, version)
            self.rules.roll_back(version)

        @rule()
        def checkpoint(self):
            with self.run.log() as log:
                log.append("segments", [as_entry(FLUSH)])
            replay(self.run, None)
            self.rules.versions.setdefault(status(self.run)["version"], dict(self.rules.pairs))
            export.outputs(self.run, self.scratch / "outputs", None, None)
            rows = map(json.loads, (self.scratch / "outputs").read_text().splitlines())
            listed = [(row["id"], (row["source"], row["target"])) for row in rows]
            assert len(dict(listed)) == len(listed) and self.rules.pairs.items() <= set(listed)
            assert status(self.run)["learned"] == status(self.run)["segments"]

        @rule(lose_tables=st.booleans())
        def restart(self, lose_tables):
            self.stack.close()
            for file in self.folder.glob("memory.sqlite*") if lose_tables else ():
                file.unlink()
            self.client = self.stack.enter_context(app_on(self.folder))

        @invariant()
        def all_agree(self):
            run, wanted = self.run, list(self.rules.pairs.items())
            latest = dict(self.rules.pairs.values())
            for number, (source, output) in enumerate(
                zip(SOURCES, self.client.translate(*SOURCES), strict=True)
            ):
                assert output == latest[source] if source in latest else output[1:] != str(number)
            assert exported(run, self.scratch / "memory.tmx") == wanted
            assert status(run)["pairs"] == len(wanted)
            rebuilt = Interpreter(kept=run.checkpoints.positions)
            with run.log() as log:
                rebuilt.catch_up(log)
            assert [(p.id, (p.source, p.target)) for p in rebuilt.view().pairs()] == wanted

        def teardown(self):
            self.stack.close()
            self.checkpoint()
            keys = (
                "version",
                "learned",
                "pairs",
                "duplicates",
                "revisions",
                "weights_sha256",
                "scores",
            )
            before = status(self.run)
            for place in (self.folder / "checkpoints", *self.folder.glob("[mkr]*.sqlite*")):
                shutil.rmtree(place) if place.is_dir() else place.unlink()
            replay(self.run, None)
            after = status(self.run)
            assert [after[key] for key in keys] == [before[key] for key in keys]
            assert exported(self.run, self.scratch / "memory.tmx") == list(self.rules.pairs.items())

    run_state_machine_as_test(Desk, settings=settings(max_examples=6, stateful_step_count=30))
