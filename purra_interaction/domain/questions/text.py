"""What every reader of typed answers needs: tidying input, and quoting it back."""

import re
import unicodedata

# Copying from a web page or a spreadsheet brings these along unseen.
_INVISIBLE = "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"
_BLANK = "".join(filter(str.isspace, map(chr, range(0x3001)))) + _INVISIBLE

# Not NFKC, which would read "10²" as 102.
_PLAIN = {
    **{wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)},
    **dict.fromkeys(map(ord, _INVISIBLE)),
    **str.maketrans("\u2010\u2011\u2012\u2013\u2212‘’。", "-----''."),
}

_ENCLOSING = {'""', "''", "``", "**", "“”", "‘’", "„“", "«»", "「」", "[]", "()"}
# One full stop, since "Production..." hesitates. No dash before a digit, which may be a minus.
_BULLET_OR_STOP = re.compile(r"\A[-*•] +(?![\d ])|(?<![.。!！])(?:[.。]|[!！]{1,3})\Z")
_MOST_LAYERS = 4


class Unreadable(ValueError):
    """A value does not answer its question. The message follows the value: "is not a date"."""


def trim(text: str) -> str:
    """Drop spaces and invisible marks from both ends."""
    return text.strip(_BLANK)


def tidy(text: str) -> str:
    """Trim the ends and turn CRLF into LF. The rest is the person's own."""
    # The whole run of CRs goes, or tidying "\r\r\n" a second time would change it again.
    return re.sub(r"\r+(\n?)", lambda found: found[1] or found[0], trim(text))


def unwrap(text: str) -> str:
    """Drop what people put around a word: quotes, brackets, a bullet, a closing full stop."""
    text = trim(text)
    for _ in range(_MOST_LAYERS):
        enclosed = len(text) > 2 and text[0] + text[-1] in _ENCLOSING
        text = trim(text[1:-1] if enclosed else _BULLET_OR_STOP.sub("", text)) or text
    return text


def fold(text: str) -> str:
    """Even out letter case, character width, dashes and spaces."""
    words = text.translate(_PLAIN).casefold().split()
    # Normalising a run of combining marks takes quadratic time, and no real word is this long.
    return " ".join(unicodedata.normalize("NFC", w) if len(w) <= 1000 else w for w in words)


def quoted(value: object, width: int = 60) -> str:
    """Quote a value from outside on one short line, with no control characters."""
    try:
        text = repr(value[: width + 1] if isinstance(value, str) else value)
    except (ValueError, RecursionError):
        return f"a very large {type(value).__name__}"
    if not text.isprintable():
        text = ascii(text)[1:-1]
    return text if len(text) <= width else text[: width - 3] + "..."
