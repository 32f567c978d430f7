"""The failures that the command line reports as one message, without a traceback."""


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the cure; the command exits with 2."""


class LostWorkError(Exception):
    """Some work was not done. What is committed stays, a rerun tries the rest, and the command exits with 1."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside a message of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


class WriteError(LostWorkError):
    """A file could not be written, as on a full disk. That is no fault of the work's input."""
