"""The one policy for requests that fail: which are tried again, how often, and after how long."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from mnist_store._base.threads import stop_if_abandoned
from mnist_store._disk.atomic import REMEDIES

_TRIES = 4
_TIMED_OUT_TRIES = 2
_FIRST_PAUSE = 0.1
LONGEST_PAUSE = 300
"""A server that asks for a longer wait, in seconds, is given up on."""


class BadReplyError(OSError):
    """A reply is not what was asked for, though its status says so."""


def retried(count: int, attempt: Callable[[list[int]], dict[int, Any]]) -> dict[int, Any]:
    """The result or the last error of each of `count` requests, by its number.

    `attempt` makes some or all of the requests that it is given. A round in which any succeeds is
    not counted, so a server that lets through only a few at a time is read to the end.
    """
    answers: dict[int, Any] = {}
    waiting = list(range(count))
    failed_rounds = timeouts = 0
    while waiting:
        done = attempt(waiting)
        answers |= done
        failed = {number: answer for number, answer in done.items() if is_retryable(answer)}
        waiting = [number for number in waiting if number in failed or number not in done]
        if not failed:
            continue
        failed_rounds = failed_rounds + 1 if len(failed) == len(done) else 1
        if any(map(is_timeout, failed.values())):
            timeouts += 1
        backoff = _FIRST_PAUSE * 2 ** (failed_rounds - 1)
        seconds = max(backoff, *map(retry_after, failed.values()))
        if failed_rounds == _TRIES or timeouts == _TIMED_OUT_TRIES or seconds > LONGEST_PAUSE:
            break
        _pause(seconds)
    return answers


def _pause(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        stop_if_abandoned()
        time.sleep(min(left, 0.05))


def is_retryable(answer: object) -> bool:
    """Whether this is a failure that another try could mend."""
    if not isinstance(answer, Exception):
        return False
    is_answer = is_past_the_end(answer) or already_exists(answer)
    return not (is_missing(answer) or is_refused(answer) or is_answer or is_disk_error(answer))


def is_past_the_end(error: Exception) -> bool:
    return status_of(error) == 416


def already_exists(error: Exception) -> bool:
    """Whether a write that was only to create a file has met one."""
    return isinstance(error, FileExistsError) or status_of(error) == 412


def is_disk_error(error: Exception) -> bool:
    """Whether it is our own disk that failed, as a download was written to it."""
    is_of_a_disk = isinstance(error, OSError) and error.errno in REMEDIES
    return is_of_a_disk and not is_refused(error) and status_of(error) is None


def should_back_off(error: Exception) -> bool:
    """Whether the requests that have not begun should wait for the next round."""
    return is_timeout(error) or retry_after(error) > 0


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _reply(error: BaseException) -> tuple[int | None, Any]:
    """The HTTP status and headers behind an error, as aiohttp and botocore report them."""
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        metadata = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
        if status := getattr(cause, "status", None) or metadata.get("HTTPStatusCode"):
            return int(status), getattr(cause, "headers", None) or metadata.get("HTTPHeaders", {})
    return None, {}


def status_of(error: BaseException) -> int | None:
    return _reply(error)[0]


def code_of(error: BaseException) -> str | None:
    """S3's own word for what is wrong, such as `ExpiredToken`."""
    for cause in _causes(error):
        if isinstance(response := getattr(cause, "response", None), dict):
            code = str(response.get("Error", {}).get("Code", ""))
            return code if code.isalpha() else None
    return None


def retry_after(error: BaseException) -> float:
    """The seconds in a `Retry-After`, which is a number or a date (RFC 9110, section 10.2.3)."""
    from email.utils import mktime_tz, parsedate_tz

    value = _reply(error)[1].get("retry-after", "").strip()
    if value.isdecimal():
        return float(value)
    if date := parsedate_tz(value):
        return max(0.0, mktime_tz(date) - time.time())
    return 0.0


def is_refused(error: BaseException) -> bool:
    return isinstance(error, PermissionError) or status_of(error) in (401, 403)


def is_unlisted_folder(answer: object) -> bool:
    """Whether a web server led to a folder's own address, and then would not show it."""
    request = getattr(answer, "request_info", None)
    is_forbidden = getattr(answer, "status", None) == 403
    return is_forbidden and request is not None and request.url.path.endswith("/")


def is_missing(error: BaseException) -> bool:
    """fsspec also says `FileNotFoundError` for a server that it cannot reach, giving the cause."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
        return False
    if status := status_of(error):
        return status == 404
    cause = error.__cause__
    is_from_aiohttp = type(cause).__module__.startswith("aiohttp")
    return not (is_from_aiohttp or isinstance(cause, TimeoutError | ConnectionError))


def is_timeout(error: BaseException) -> bool:
    return any("Timeout" in type(cause).__name__ for cause in _causes(error))
