"""The server and its addresses. Those that change something take only the page's own POSTs."""

import re
import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from functools import partial
from importlib import resources
from typing import Any, TypeAlias

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.types import Receive, Scope, Send

from mnist_store._base.checks import integer
from mnist_store._base.errors import MnistStoreError
from mnist_store._base.text import printable
from mnist_store._viewer.session import Session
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
_REFUSAL = Response(_ADVICE, 403, _HEADERS, "text/plain")


def start(title: str, session: Session, port: int | None) -> tuple[str, Callable[[], None]]:
    """Serve on a thread. Returns the page's address, and what stops it."""
    token = secrets.token_hex(16)
    options: Any = {"log_config": None, "access_log": False, "lifespan": "off", "ws": "none"}
    app = _application(title, session, token)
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


def _application(title: str, session: Session, token: str) -> Starlette:
    """Everything lies under `/TOKEN/`, because every user of the machine can reach the port."""

    def view(query: Query) -> SplitView:
        return session.views[query["split"]]

    def wanted(query: Query) -> Filter:
        return Filter(*(query.get(name, "") for name in Filter._fields))

    def numbers(query: Query, *names: str) -> list[int]:
        if wrong := [name for name in names if not re.fullmatch(r"\d{1,18}", query.get(name, "0"))]:
            raise ValueError(f"In the address, {wrong[0]} must be a whole number, 0 or more.")
        return [int(query.get(name, 0)) for name in names]

    answers: dict[str, Callable[[Query], Any]] = {
        "source": lambda _: {
            "title": printable(title),
            "splits": [
                {"name": name, "title": printable(name), **view.facts()}
                for name, view in session.views.items()
            ],
        },
        "state": lambda _: session.state(),
        "choices": lambda query: view(query).choices(query["field"]),
        "classes": lambda query: view(query).classes(wanted(query)._replace(label="")),
        "count": lambda query: len(view(query).matching(wanted(query))),
        "position": lambda query: view(query).position(wanted(query), *numbers(query, "row")),
        "sheet": lambda query: view(query).sheet(wanted(query), *numbers(query, "number")),
        "row": lambda query: view(query).row(*numbers(query, "row")),
        "pixel": lambda query: view(query).pixel(*numbers(query, "row", "y", "x")),
        "audit": lambda query: session.audits[bool(query.get("deep"))].page(
            query["kind"], *numbers(query, "first")
        ),
    }
    changes: dict[str, Callable[[Query], None]] = {
        "mark": lambda query: session.marks.set(
            query["split"], numbers(query, "row")[0], query["mark"]
        ),
        "undo": lambda _: session.marks.undo(),
        "save": lambda _: session.save(),
        "refresh": lambda _: session.refresh(),
    }

    def download(_: Request) -> Response:
        headers = _HEADERS | {"Content-Disposition": 'attachment; filename="marks.csv"'}
        return Response(session.marks.as_csv(), 200, headers, "text/csv")

    routes = [Route(f"/api/{name}", partial(_answer, ask)) for name, ask in answers.items()]
    routes += (
        Route(f"/api/{name}", partial(_change, session, change), methods=["POST"])
        for name, change in changes.items()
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


def _change(session: Session, change: Callable[[Query], None], request: Request) -> Response:
    """Another site cannot add a header to a request without our leave, which we never give."""

    def answer(query: Query) -> Any:
        with session.lock:
            if request.headers["X-Opening"] != session.opening:
                raise ValueError("The data has been opened anew, in another tab. Reload the page.")
            change(query)
            return session.state()

    return _answer(answer, request) if "X-Opening" in request.headers else _REFUSAL


def _answer(answer: Callable[[Query], Any], request: Request) -> Response:
    try:
        return JSONResponse(answer(request.query_params), headers=_HEADERS)
    except (LookupError, OverflowError):
        problem = "The address names a split, row, field or finding that is not here."
    except (MnistStoreError, OSError, ValueError) as error:
        problem = str(error)
    return JSONResponse({"problem": printable(problem)}, 400, _HEADERS)
