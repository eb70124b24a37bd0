"""The one exception that users are meant to see."""


class ChromeballError(Exception):
    """A failure with a cause outside the program. Its message is one line: what, why, and the way out."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise ChromeballError(message)


def cause(error: BaseException) -> str:
    """The gist of another library's exception, fit for the middle of a one-line message."""
    text = (isinstance(error, OSError) and error.strerror) or str(error).strip() or type(error).__name__
    return text.splitlines()[0].rstrip(".")
