"""Why a request has no answer. These messages are shown to whoever asked, as they are."""


class NotFoundError(Exception):
    """An id that names nothing."""


class BadQueryError(Exception):
    """A parameter that can't be used."""


class UnavailableError(Exception):
    """The answer needs the store or the plan, and that can't be had now."""
