"""How a parser refuses a file. The caller adds the file's name."""

MOST_CHARACTERS = 10_000_000
"""Of one document, which is tokenised whole."""


class FormatError(Exception):
    """The file is damaged or ambiguous."""

    def __init__(self, place: int | str | None, cause: str) -> None:
        super().__init__(cause)
        self.place = f"line {place}" if isinstance(place, int) else place

    def message(self, location: str) -> str:
        return f"{location}, {self.place}: {self}" if self.place else f"{location}: {self}"


class ForeignError(FormatError):
    """The file is of a kind that holds no documents. In a folder, it is passed over and counted."""

    def __init__(self, place: int | str | None, cause: str, kind: str) -> None:
        super().__init__(place, cause)
        self.kind = kind
