"""The server and its addresses. Those that change something take only the page's own POSTs."""

import json
import re
import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from functools import partial
from importlib import resources
from typing import Any, TypeAlias, get_args

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.types import Receive, Scope, Send

from mnist_store._base.checks import integer
from mnist_store._base.errors import MnistStoreError
from mnist_store._base.text import printable
from mnist_store._viewer.findings import BackgroundAudit
from mnist_store._viewer.mark_store import Action
from mnist_store._viewer.review import Decision
from mnist_store._viewer.session import Opening, ReopenedError, Session
from mnist_store._viewer.split_view import Filter, SplitView

Query: TypeAlias = Mapping[str, str]

_LOOPBACK = "127.0.0.1"
_HIGHEST_PORT = 65535
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # the next viewer on this port shows other data
}
_ADVICE = "This address lacks the page's secret. Use the whole address that browse gave."
_REOPENED = "The data has just been opened anew, so nothing was done. Try again."
_ACTIONS = (*get_args(Action), None)
_REFUSAL = Response(_ADVICE, 403, _HEADERS, "text/plain")


def start(session: Session, port: int | None) -> tuple[str, Callable[[], None]]:
    """Serve on a thread. Returns the page's address, and what stops it."""
    token = secrets.token_hex(16)
    options: Any = {"log_config": None, "access_log": False, "lifespan": "off", "ws": "none"}
    app = _application(session, token)
    server = uvicorn.Server(uvicorn.Config(app, timeout_graceful_shutdown=1, **options))
    # Listening before the thread starts means that the address works as soon as it is returned.
    listener = _listen(0 if port is None else integer("port", port, 0))
    url = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{token}/"
    thread = threading.Thread(target=server.run, args=([listener],), name="viewer", daemon=True)
    thread.start()

    def stop() -> None:
        session.stop()
        while thread.is_alive() and not server.started:  # or it would skip closing what it opened
            thread.join(0.01)
        server.should_exit = True
        thread.join()
        listener.close()

    return url, stop


def _listen(port: int) -> socket.socket:
    if port > _HIGHEST_PORT:
        raise ValueError(f"there is no port {port}. The highest is {_HIGHEST_PORT}.")
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise OSError(
            error.errno,
            f"port {port} is in use, or closed to you. Choose another, or leave it out to get a "
            "free one.",
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _numbers(query: Query, *names: str) -> list[int]:
    if wrong := [name for name in names if not re.fullmatch(r"\d{1,18}", query.get(name, "0"))]:
        raise ValueError(f"In the address, {wrong[0]} must be a whole number, 0 or more.")
    return [int(query.get(name, 0)) for name in names]


def _questions(session: Session) -> dict[str, Callable[[Query], Any]]:
    """Each names the opening that it is about, so that no page mixes the rows of two."""

    def opening(query: Query) -> Opening:
        return session.opened(query.get("opening"))

    def view(query: Query) -> SplitView:
        return opening(query).views[query["split"]]

    def wanted(query: Query) -> Filter:
        return Filter(*(query.get(name, "") for name in Filter._fields))

    def labels(query: Query) -> dict[str, Any]:
        choices = opening(query).marker.choices[query["split"]]
        names = view(query).table.names
        classes = [[label, printable(names.get(label, ""))] for label in choices.labels]
        return {"classes": classes, "areOpen": choices.are_open}

    def audit(query: Query) -> BackgroundAudit:
        return opening(query).audits[bool(query.get("deep"))]

    return {
        "source": lambda _: session.description(),
        "state": lambda query: session.state(is_urgent="urgent" in query),
        "renumbered": lambda query: session.renumbering(query["since"]).row(
            query["split"], *_numbers(query, "row")
        ),
        "labels": labels,
        "choices": lambda query: view(query).choices(query["field"]),
        "classes": lambda query: view(query).classes(wanted(query)._replace(label="")),
        "reading": lambda query: view(query).predictions.read_as,
        "confusion": lambda query: view(query).confusion(wanted(query)),
        "count": lambda query: len(view(query).matching(wanted(query))),
        "position": lambda query: view(query).position(wanted(query), *_numbers(query, "row")),
        "sheet": lambda query: view(query).sheet(wanted(query), *_numbers(query, "number")),
        "row": lambda query: view(query).row(*_numbers(query, "row")),
        "pixel": lambda query: view(query).pixel(*_numbers(query, "row", "y", "x")),
        "audit": lambda query: audit(query).page(query["kind"], *_numbers(query, "first")),
        "members": lambda query: audit(query).members(
            query["kind"], *_numbers(query, "number", "first")
        ),
    }


def _changes(session: Session) -> dict[str, Callable[[str, bytes], str | None]]:
    """Each takes the page's opening and the request's body, and may give a message."""

    def locked(change: Callable[[bytes], str | None], _: str, body: bytes) -> str | None:
        with session.lock:
            return change(body)

    return {
        "mark": lambda opening, body: session.decide(opening, _decisions(body)),
        "undo": partial(locked, lambda _: session.review.undo()),
        "clear": partial(locked, lambda _: session.review.clear()),
        "discard": partial(locked, lambda _: session.review.discard_set_aside()),
        "load": partial(locked, session.review.load),
        "save": lambda opening, _: session.save(opening),
        "refresh": lambda *_: session.refresh(),
    }


def _decisions(body: bytes) -> list[Decision]:
    decisions = []
    for item in json.loads(body):
        match item:
            case [str(split), int(row), action, int() | None as label] if action in _ACTIONS:
                decisions.append(Decision(split, row, action, label))
            case _:
                raise ValueError("A mark is a split, a row, an action and a label.")
    return decisions


def _application(session: Session, token: str) -> Starlette:
    """Everything lies under `/TOKEN/`, because every user of the machine can reach the port."""

    def download(_: Request) -> Response:
        headers = _HEADERS | {"Content-Disposition": 'attachment; filename="marks.csv"'}
        with session.lock:
            return Response(session.review.as_csv(), 200, headers, "text/csv")

    routes = [
        Route(f"/api/{name}", partial(_answer, question))
        for name, question in _questions(session).items()
    ]
    routes += (
        Route(f"/api/{name}", partial(_change, session, change), methods=["POST"])
        for name, change in _changes(session).items()
    )
    routes.append(Route("/marks.csv", download))
    for file in (resources.files(__package__) / "page").iterdir():
        if kind := _TYPES.get(file.name.rpartition(".")[2]):
            path = "/" + file.name.removesuffix("index.html")
            routes.append(
                Route(path, Response(file.read_bytes(), 200, _HEADERS, kind), methods=["GET"])
            )
    # A site that points its own name at this machine must not be able to read the data.
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[_LOOPBACK, "localhost"])
    guarded = partial(_with_token, token, Router(routes))
    return Starlette(routes=[Mount("/{token}", guarded), Route("/", _REFUSAL)], middleware=[hosts])


async def _with_token(token: str, page: Router, scope: Scope, receive: Receive, send: Send) -> None:
    is_right = secrets.compare_digest(scope["path_params"]["token"].encode(), token.encode())
    await (page if is_right else _REFUSAL)(scope, receive, send)


async def _change(
    session: Session, change: Callable[[str, bytes], str | None], request: Request
) -> Response:
    """Another site cannot add a header to a request without our leave, which we never give."""
    if "X-Opening" not in request.headers:
        return _REFUSAL
    body = await request.body()

    def answer(_: Query) -> Any:
        message = change(request.headers["X-Opening"], body)
        return {"message": message and printable(message), **session.state()}

    return await run_in_threadpool(_answer, answer, request)


def _answer(answer: Callable[[Query], Any], request: Request) -> Response:
    try:
        return JSONResponse(answer(request.query_params), headers=_HEADERS)
    except ReopenedError:
        return JSONResponse({"problem": _REOPENED}, 409, _HEADERS)
    except (LookupError, OverflowError):
        problem = "The address names a split, row, field or finding that is not here."
    except (MnistStoreError, ImportError, OSError, ValueError) as error:
        problem = str(error)
    return JSONResponse({"problem": printable(problem)}, 400, _HEADERS)
