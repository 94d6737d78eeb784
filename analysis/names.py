"""Long names of datasets and branches, made short enough for a figure and kept apart."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

_LONGEST = 32
_WORD = re.compile(r"(?:\\\$|\$[^$]*\$|\S)+")
"""Spaces within matplotlib's mathematics do not end a word."""


def _parts(name: str) -> list[str]:
    return re.findall(r"[^_/.-]{1,20}[_/.-]*|[_/.-]+", name)


def _abbreviated(name: str, needed: Collection[str] = ()) -> str:
    """Keep the `needed` parts, and as many of the first as there is room for."""
    parts = _parts(name)
    room = _LONGEST - sum(len(part) for part in parts if part in needed)
    kept = []
    for part in parts:
        if part not in needed:
            room -= len(part)
        kept.append(part if part in needed or room >= 0 else "…")
    return re.sub(r"[_/.-]*…+", "…", "".join(kept))


def shortened(texts: Sequence[str]) -> list[str]:
    """Return the texts with their long words abbreviated, so that no two become the same."""
    words = {word for text in texts for word in _WORD.findall(text)}
    alike = defaultdict(list)
    for word in words:
        # Mathematics and cuts stay whole.
        if len(word) > _LONGEST and not re.search("[$<>]", word):
            alike[_abbreviated(word)].append(word)
    short: dict[str, str] = {}
    for group in alike.values():
        common = set.intersection(*(set(_parts(word)) for word in group))
        own = {word: _abbreviated(word, set(_parts(word)) - common) for word in group}
        if len(set(own.values())) == len(group):
            short |= own
    return [_WORD.sub(lambda word: short.get(word[0], word[0]), text) for text in texts]


def wrapped(text: str, width: int) -> str:
    """Break the text's lines between words, and within a word that is longer than a line."""
    lines = []
    for paragraph in text.split("\n"):
        line = ""
        for word in _breakable(_WORD.findall(paragraph), width):
            if line and drawn_length(f"{line} {word}") > width:
                lines.append(line)
                line = ""
            line = f"{line} {word}".lstrip()
        lines.append(line)
    return "\n".join(lines)


def _breakable(words: Iterable[str], width: int) -> Iterable[str]:
    for word in words:
        if "$" in word:
            yield word
        else:
            yield from (word[start : start + width] for start in range(0, len(word), width))


def drawn_length(text: str) -> int:
    """Return about how many characters wide the longest line is drawn."""
    plain = re.sub(r"\$[^$]*\$", lambda math: re.sub(r"\\\w+|[${}_^\\]", "", math[0]), text)
    return max(map(len, plain.split("\n")))


def listed(names: Sequence[str], most: int = 4) -> str:
    """Return "a, b and c", or the first few and the number of the others."""
    shown = shortened(names)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
