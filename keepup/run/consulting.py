"""One stream follows another's memory. Nothing flows back.

The other's pairs enter its log as imports, so that a replay of the log has them too. What is
revised, retracted, rolled back or erased there is retracted or erased here.
"""

import json
from datetime import UTC, datetime

from consumers.files import written_aside
from keepup.run import retracting
from keepup.run.finding import Search
from keepup.run.folder import Run
from streams.interpreter import Interpreter
from streams.log import Entry, Log
from streams.segments import KEYS, Origin, Retract, Segment, as_entry
from streams.view import PAGE, Pair, View

REACHED = "consulted.json"  # how far each other log has been followed


class Follower:
    def __init__(
        self, run: Run, log: Log, ours: Interpreter, other: Run, its_log: Log, theirs: Interpreter
    ) -> None:
        self._run, self._log, self._ours = run, log, ours
        self._name, self._its_log, self._theirs = other.stream, its_log, theirs
        self._file = run.folder / REACHED

    def step(self) -> None:
        """It goes by what both logs hold, so a step that is cut short may be done again."""
        theirs = self._theirs
        theirs.catch_up(self._its_log)
        reached = json.loads(self._file.read_bytes()) if self._file.exists() else {}
        self._ours.catch_up(self._log)
        # A roll-back here sets copies aside too, so then all are looked at again.
        name, view = f"{self._its_log.identity} {len(self._ours.rollbacks(0))}", theirs.view()
        start = reached.get(name, 0)
        if start == view.position:
            return
        first = 0 if theirs.rollbacks(start) else theirs.count(start)
        for page in range(first, theirs.count(view.position), PAGE):
            # With the earlier wordings of each, which it may have taken the place of.
            ids = "id IN (SELECT id FROM pairs WHERE ordinal >= ? AND ordinal < ?)"
            self._follow(theirs.ever(ids, page, page + PAGE), view)
        for gone in {pair.id for pair in theirs.retracted(start)}:
            self._follow(theirs.ever("id = ?", gone), view)
        self._erase(theirs.retracted(start, erase=True))
        with written_aside(self._file) as aside:
            aside.write_text(json.dumps(reached | {name: view.position}))

    def _follow(self, pairs: list[Pair], view: View) -> None:
        self._ours.catch_up(self._log)
        counting, ours = set(view.at([pair.ordinal for pair in pairs])), self._ours.view()
        events: list[Entry] = []
        for pair in pairs:
            copy = ours.with_id(name := self._id(pair))
            if pair in counting and not copy:
                sent = pair._asdict() | {"id": name, "time": datetime.fromtimestamp(pair.time, UTC)}
                segment = Segment(**sent | {"shown": None, "served": None})
                events.append(as_entry(segment, KEYS[Origin.IMPORTED]))
            elif copy and pair not in counting:
                events.append(as_entry(Retract(type="retract", id=name, by=self._name)))
        self._log.append("segments", events)

    def _erase(self, pairs: list[Pair]) -> None:
        self._ours.catch_up(self._log)
        ids = [n for n in map(self._id, pairs) if self._ours.ever("id = ? AND source != ''", n)]
        if ids:
            plan = retracting.plan(self._run, self._ours, ids, Search(), erase=True)
            plan.send(self._run, self._log, self._ours, self._name)

    def _id(self, pair: Pair) -> str:
        return f"{self._name}@{pair.position}"
