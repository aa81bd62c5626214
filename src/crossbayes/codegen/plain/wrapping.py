"""Breaking long lines of generated Python."""

import re

_WIDTH = 116


def wrapped(line: str) -> list[str]:
    """Broken inside its brackets, at the fewest that will do."""
    margin = " " * (len(line) - len(line.lstrip()))
    if len(line) <= _WIDTH or "#" in line:
        return [line]
    match = re.fullmatch(r" *(\w+ = |return )(.*)", line)
    if match and any(depth == 0 for depth, _ in _breaks(match[2])):
        return [f"{margin}{match[1]}(", *_filled(match[2], margin + "    "), f"{margin})"]
    opening = re.fullmatch(r"([^(]*\()(.*)(\):?)", line)
    if opening and all(depth >= 0 for depth, _ in _breaks(opening[2] + ", ")) and ")." not in _outermost(opening[2]):
        return [opening[1], *_filled(opening[2], margin + "    "), margin + opening[3]]
    return [line]


def _outermost(text: str) -> str:
    while (shorter := re.sub(r"\([^()]*\)", "", text)) != text:
        text = shorter
    return text


def _breaks(text: str) -> list[tuple[int, int]]:
    """Each space before an operator or after a comma, and how many brackets it is inside."""
    places = (match.start() for match in re.finditer(r" (?=[-+*/@&] )|(?<=,) ", text))
    return [(sum(map(text[:i].count, "([")) - sum(map(text[:i].count, ")]")), i) for i in places]


def _filled(text: str, margin: str) -> list[str]:
    lines, room = [], _WIDTH - len(margin)
    while len(text) > room:
        fitting = [
            (depth + (text[i - 1] != ",") / 3 + (text[i + 1] in "*/@") / 3, -i)
            for depth, i in _breaks(text)
            if room // 4 < i <= room
        ]
        if not fitting:
            break
        cut = -min(fitting)[1]
        lines.append(margin + text[:cut])
        text = text[cut + 1 :]
    return [*lines, margin + text]
