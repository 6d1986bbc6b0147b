"""The live page's routes."""

import json
import math
import os
import threading
import time
from collections.abc import Callable, Sequence

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse

from consumers.errors import RunError
from dashboards.page import answers, report
from keepup.run.folder import Run

PATH = "/dashboard"
ASKS_EVERY = 2  # seconds, as page.js has it
OTHER_TABS = 3  # seconds after one tab has the final results, in which the others ask
ANSWERING_SHARE = 0.02  # of a core, at most, however many watch: the trainer needs the rest
_NEVER_KEPT = {"Cache-Control": "no-store"}


def _named(runs: Sequence[Run]) -> dict[str, Run]:
    """By as much of their paths as tells them apart."""
    folders = [run.folder.resolve() for run in runs]
    shared = os.path.commonpath([folder.parent for folder in folders])
    return {str(at.relative_to(shared)): run for at, run in zip(folders, runs, strict=True)}


def document(runs: Sequence[Run], whole: bool = False) -> answers.Document:
    """If `whole`, also what the live page asks for only when it is opened."""
    named = _named(runs)
    results = answers.document({name: run.results for name, run in named.items()})
    for shown in results["runs"]:  # on Kafka its roles may be elsewhere
        run = named[shown["name"]]
        shown["running"] = None if run.settings.kafka else run.is_in_use()
        shown["terms"] = answers.terms_sentences(run.results, shown) if whole else None
    return results


class Page:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        self._lock, self._last_words_read = threading.Lock(), threading.Event()
        self._answer, self._ending = "", ""
        self._asked, self._fresh_until = -math.inf, -math.inf

    def numbers(self) -> bytes:
        try:
            return report.numbers(document(self.runs))
        except RunError as error:
            raise HTTPException(503, str(error)) from error

    def sentences_with(self, name: str, term: str) -> answers.Document:
        if not (run := _named(self.runs).get(name)):
            raise HTTPException(404, "there is no such run")
        with run.results.connect() as connection:
            return answers.Asker(connection, run.results.stream).sentences_with(term)

    def end(self, command: str) -> None:
        """If a browser is watching, waits for it to fetch the final results, and the command that
        shows them again.
        """
        with self._lock:
            self._ending, self._fresh_until = command, -math.inf
        if time.monotonic() - self._asked < 2 * ASKS_EVERY:
            self._last_words_read.wait(2 * ASKS_EVERY)
            time.sleep(OTHER_TABS)

    def data(self) -> str:
        with self._lock:
            self._asked, spent = time.monotonic(), time.thread_time()
            if self._asked >= self._fresh_until:
                try:
                    results = document(self.runs, bool(self._ending)) | {"ended": self._ending}
                    if self._ending:
                        results["numbers"] = report.numbers_address(results)
                    self._answer = json.dumps(results)
                    self._fresh_until = self._asked + (time.thread_time() - spent) / ANSWERING_SHARE
                except RunError as error:
                    self._answer = json.dumps({"trouble": str(error)})
            if self._ending:
                self._last_words_read.set()
            return self._answer


def router(page_for: Callable[[Request], Page]) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    @routes.get(PATH)
    def page(request: Request) -> Response:
        page_for(request)
        return HTMLResponse(report.live_page(PATH))

    @routes.get(f"{PATH}/data")
    def data(request: Request) -> Response:
        content = page_for(request).data()
        return Response(content, media_type="application/json", headers=_NEVER_KEPT)

    @routes.get(f"{PATH}/data/term")
    def term(request: Request, run: str = "", term: str = "") -> Response:
        return JSONResponse(page_for(request).sentences_with(run, term), headers=_NEVER_KEPT)

    @routes.get(f"{PATH}/numbers.csv")
    def numbers(request: Request) -> Response:
        return Response(page_for(request).numbers(), media_type="text/csv", headers=_NEVER_KEPT)

    @routes.get(f"{PATH}/{{name}}")
    def asset(name: str) -> Response:
        if name not in report.ASSETS:
            raise HTTPException(404)
        return FileResponse(report.ASSETS[name], headers={"Cache-Control": "no-cache"})

    return routes
