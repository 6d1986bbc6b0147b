"""The page and the metrics on a port: alone, beside a replay, or beside a role."""

import logging
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from fastapi import APIRouter, FastAPI
from fastapi.responses import RedirectResponse

from consumers.errors import RunError
from keepup.run.access_keys import Role
from keepup.run.folder import Run
from keepup.server.access import protect
from keepup.server.dashboard import metrics, readings
from keepup.server.dashboard.page import PATH, Page
from keepup.server.dashboard.page import router as page_router
from keepup.server.dashboard.readings import Reader
from keepup.server.listen import listening

logger = logging.getLogger(__name__)


def dashboard(runs: Sequence[Run], port: int | None) -> None:
    """Until it is stopped."""
    for run in runs:
        run.results.exist()  # a database that can't be read is refused here, not in the browser
    with _shown(Page(runs), port):
        while True:
            time.sleep(60)


@contextmanager
def page_beside(run: Run) -> Iterator[None]:
    """The work matters more than its page, so a page that can't be served is only a warning."""
    page = Page([run])
    with ExitStack() as stack:
        if run.settings.dashboard.enabled:
            try:
                stack.enter_context(_shown(page, None))
            except RunError as error:
                logger.warning("no live page: %s", error)
        yield
        folder = shlex.quote(str(run.folder))
        page.end(f"keepup dashboard --run {folder}")


@contextmanager
def metrics_beside(run: Run, port: int, read: Reader) -> Iterator[None]:
    web = run.settings.web
    with listening(
        _app(metrics.router(lambda _: {run.stream: read}), [run], "reader"), web, port
    ) as address:
        logger.info("metrics at %s/metrics", address)
        yield


@contextmanager
def _shown(page: Page, port: int | None) -> Iterator[None]:
    """On that very port, if one is given."""
    settings = page.runs[0].settings
    readers = {run.stream: partial(readings.of_results, run) for run in page.runs}
    web, app = settings.web, _app(page_router(lambda _: page), page.runs, "translator")
    app.include_router(metrics.router(lambda _: readers))
    app.get("/")(lambda: RedirectResponse(PATH))
    with ExitStack() as stack:
        try:
            wanted = settings.dashboard.port if port is None else port
            address = stack.enter_context(listening(app, web, wanted))
        except RunError:
            if port is not None:
                raise
            address = stack.enter_context(listening(app, web, 0))
        logger.info("watch it at %s%s%s", address, PATH, "?token=TOKEN" if web.token else "")
        yield


def _app(router: APIRouter, runs: Sequence[Run], role: Role) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(router)
    protect(app, runs[0].settings.web, runs, role)
    return app
