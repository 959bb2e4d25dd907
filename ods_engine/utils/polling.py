"""Waits for something that gives no notice when it is free, such as a lease in the store."""

from collections.abc import Callable
from typing import TypeVar

Answer = TypeVar("Answer")


def poll(
    attempt: Callable[[], Answer],
    is_blocked: Callable[[Answer], bool],
    *,
    timeout_secs: float,
    pause_secs: float,
) -> Answer:
    """Repeats `attempt` while its answer is blocked and time remains, and returns the last answer.

    An exception from `attempt` ends the wait.
    """
    if not is_blocked(answer := attempt()):
        return answer
    import tenacity  # Slow to import, and most commands never wait.

    return tenacity.Retrying(
        retry=tenacity.retry_if_result(is_blocked),
        stop=tenacity.stop_after_delay(timeout_secs),
        wait=tenacity.wait_fixed(pause_secs),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(attempt)
