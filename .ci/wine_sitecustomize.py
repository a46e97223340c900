"""Keep asyncio from hanging under Wine. Every Python that `.ci/wine` starts runs this first.

A thread wakes an event loop by sending it a byte. Wine 8 refuses that send while another thread's
is under way, and asyncio ignores the refusal, so the loop sleeps on with work to do. That hangs
zarr-python once in about 2,000 reads. Here a loop also wakes by itself.
"""

import asyncio

LONGEST_SLEEP_SECONDS = 0.05
select = asyncio.IocpProactor.select


def select_briefly(proactor, timeout=None):
    is_long = timeout is None or timeout > LONGEST_SLEEP_SECONDS
    return select(proactor, LONGEST_SLEEP_SECONDS if is_long else timeout)


asyncio.IocpProactor.select = select_briefly
