"""Hands out a result page by page. All its pages come from the same answer."""

import json
import re
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from ods_engine import ErrorCode, OdsError
from ods_engine.toolkit import digest
from ods_mcp.pages import Json, cut, encode

#: Paged results are kept up to this size in all, and the newest whatever its size.
MAX_KEPT_CHARS = 64 << 20
_CURSOR = re.compile(r"([0-9a-f]{16})-([1-9][0-9]{0,8})")
_ADVICE = "This is part of the result. Ask more narrowly, or again with `cursor` = next_cursor."
_PAGE_FIELD_BYTES = 250


class Pager:
    """Cuts results into pages, and keeps them for the cursors that follow.

    For one thread at a time.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        #: Each result's pages as JSON, by its request and mark. The last used is last.
        self._kept: OrderedDict[tuple[str, str], list[str]] = OrderedDict()

    def page(self, request: object, answer: Callable[[], Json], cursor: str | None) -> Json:
        """Gives the first page of an answer, or the cursor's.

        `request` is all that decides the answer. A result that fits has no `page` field.
        """
        asked = digest(request)
        mark, number = _parse(cursor) if cursor else (None, 1)
        if mark is None or (asked, mark) not in self._kept:
            # Half of a surrogate pair, as in a file name that isn't UTF-8, can't be sent.
            text = encode(answer()).encode(errors="replace")
            whole: Json = json.loads(text)
            if mark is None and len(text) <= self._limit:
                return whole
            found = digest(asked, self._limit, text.decode())[:16]
            if mark not in (None, found):
                raise _bad_cursor("is from another request, or the result has changed since")
            mark = found
            self._keep((asked, mark), self._pages(whole, mark))
        self._kept.move_to_end((asked, mark))
        pages = self._kept[asked, mark]
        if number > len(pages):
            raise _bad_cursor(f"is past the last page, {len(pages)}")
        page: Json = json.loads(pages[number - 1])
        return page

    def _pages(self, whole: Json, mark: str) -> list[str]:
        pages = list(cut(whole, self._limit - _PAGE_FIELD_BYTES))

        def about(number: int, starts_at: object) -> dict[str, Any]:
            is_last = number == len(pages)
            return {
                "number": number,
                "of": len(pages),
                "starts_at": starts_at,
                "next_cursor": None if is_last else f"{mark}-{number + 1}",
            } | ({} if is_last else {"note": _ADVICE})

        return [
            encode({"page": about(number, page.starts_at), **page.content})
            for number, page in enumerate(pages, start=1)
        ]

    def _keep(self, key: tuple[str, str], pages: list[str]) -> None:
        self._kept[key] = pages
        self._kept.move_to_end(key)
        total = sum(len(page) for each in self._kept.values() for page in each)
        while total > MAX_KEPT_CHARS and len(self._kept) > 1:
            total -= sum(map(len, self._kept.popitem(last=False)[1]))


def _parse(cursor: str) -> tuple[str, int]:
    match = _CURSOR.fullmatch(cursor)
    if match is None:
        raise _bad_cursor("is not one that this server gave")
    return match[1], int(match[2])


def _bad_cursor(fault: str) -> OdsError:
    hint = "repeat the arguments of the first page, or leave the cursor out to start again"
    return OdsError(ErrorCode.STATE_INPUT, f"the cursor {fault}", hint)
