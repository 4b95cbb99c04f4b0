"""Short ways to write lists of SQL."""


def split(text):
    """The pieces between semicolons and line breaks."""
    return [piece.strip() for piece in text.replace("\n", ";").split(";") if piece.strip()]


def quoted(text, separator="|"):
    """The pieces between separators, as string literals. Blanks and empty pieces count."""
    return [f"'{piece}'" for piece in text.split(separator)]
