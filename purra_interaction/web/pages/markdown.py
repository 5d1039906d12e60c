"""A model's Markdown as HTML that can run nothing, load nothing and hide nothing.

Raw HTML stays text. The only thing that can be clicked is a link's own address. No class, style or
heading comes from the text, so it cannot be made to look like a part of the page.
"""

from collections.abc import Iterator, Sequence
from html import escape
from urllib.parse import urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from purra_interaction.presentation.formatting import visible

_LONGEST = 200_000  # characters; longer text is shown as it is, since parsing it would be slow
_DEEPEST = 20  # the parser drops what is nested deeper

# A link's definition would vanish from the text, so references are off.
_parser = MarkdownIt("commonmark", {"html": False, "breaks": True, "maxNesting": _DEEPEST})
_parser.enable(["table", "strikethrough"]).disable("reference")


def blocks(text: str) -> list[Markup]:
    """The HTML of each paragraph, list, table and so on, so that each can be sent alone."""
    text = visible(text)
    tokens = _parser.parse(text) if len(text) <= _LONGEST else []
    if not tokens or any(token.level >= _DEEPEST - 1 for token in tokens):
        return [Markup('<p class="text">{}</p>').format(text)] if text else []
    for token in tokens:
        _restrict(token)
    rendered = (_parser.renderer.render(block, _parser.options, {}) for block in _split(tokens))
    # An entity such as `&#x202e;` has only now become an invisible character.
    return [Markup(visible(html)) for html in rendered]


def _split(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    start = 0
    for end, token in enumerate(tokens, 1):
        if token.level == 0 and token.nesting <= 0:
            yield tokens[start:end]
            start = end


def _restrict(token: Token) -> None:
    if token.type in ("heading_open", "heading_close"):
        token.tag, token.attrs = "p", {"class": "subhead"} if token.nesting > 0 else {}
    elif token.type == "table_open":
        token.attrs = {"tabindex": "0"}  # so that a wide one can be scrolled by keyboard
    elif token.type == "fence":
        token.info = ""
    elif style := token.attrs.pop("style", None):  # the content policy allows no inline style
        token.attrs["class"] = str(style).replace("text-align:", "align-")
    elif token.children:
        token.children = list(_with_addresses(token.children))


def _with_addresses(tokens: Sequence[Token]) -> Iterator[Token]:
    """Replace each link and image by its words, followed by its address."""
    opened: list[Token] = []
    for token in tokens:
        if token.type == "image":
            yield Token("text", "", 0, content=f"[Image not shown: {token.content}]")
            yield _html(f" ({escape(str(token.attrs['src']))})")
        elif token.type == "link_open":
            opened.append(token)
        elif token.type == "link_close":
            link = opened.pop()
            address = _address(str(link.attrs["href"]))
            yield _html(address if link.markup == "autolink" else f" ({address})")
        elif not (opened and opened[-1].markup == "autolink"):
            yield token


def _address(url: str) -> str:
    shown = escape(url)
    if not _is_safe(url):
        return shown
    return f'<a href="{shown}" target="_blank" rel="noopener noreferrer nofollow">{shown}</a>'


def _is_safe(url: str) -> bool:
    """`https://bank.example@other.example` is not: it reads as one host, and leads to another."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    if parts.scheme in ("http", "https"):
        return bool(parts.netloc) and "@" not in parts.netloc
    return parts.scheme == "mailto"


def _html(content: str) -> Token:
    return Token("html_inline", "", 0, content=content)
