"""Which valid word a mistyped one was meant to be. A wrong guess costs more than none, so only slips count."""

import heapq
from collections.abc import Collection
from itertools import takewhile
from operator import eq

_KEYBOARD_ROWS = "qwertyuiop asdfghjkl zxcvbnm"
_VOWELS = "aeiouy"
_SHORTEST_WITH_A_SLIP = 3
_SHORTEST_WITH_TWO_SLIPS = 7
_SHORTEST_BEGINNING = 3
#: Of more words than this, such as the ids of a large matrix, only the most alike are compared letter by letter.
_MOST_COMPARED = 500


def nearest_word(word: str, valid: Collection[str]) -> str | None:
    """The one that it misspells, or else the only one that it is the beginning of."""
    if meant := misspelt_word(word, valid):
        return meant
    typed = _folded(word)
    if len(typed) < _SHORTEST_BEGINNING or any(letter.isdigit() for letter in word):
        return None  # An a16 is no short form of an a160.
    completions = {each for each in valid if _folded(each).startswith(typed)}
    return completions.pop() if len(completions) == 1 else None


def misspelt_word(word: str, valid: Collection[str]) -> str | None:
    """The first of those that it takes the fewest slips to reach: one in a short word, or two in a long one."""
    typed = _folded(word)
    candidates = {each: _folded(each) for each in _most_alike(word, valid)}
    for slips in range(_most_slips(typed) + 1):
        for candidate, meant in candidates.items():
            if slips <= _most_slips(meant) and _is_within(slips, typed, meant):
                return candidate
    return None


def _folded(word: str) -> str:
    """Without what is easily misremembered: case, separators, and O for zero."""
    return word.lower().replace("-", "").replace("_", "").replace("0", "o")


def _most_slips(word: str) -> int:
    return (len(word) >= _SHORTEST_WITH_A_SLIP) + (len(word) >= _SHORTEST_WITH_TWO_SLIPS)


def _most_alike(word: str, valid: Collection[str]) -> Collection[str]:
    if len(valid) <= _MOST_COMPARED:
        return valid
    pieces = set(word.split("-"))

    def likeness(other: str) -> tuple[int, int]:
        return len(pieces.intersection(other.split("-"))), _letters_in_common(word, other)

    return heapq.nlargest(_MOST_COMPARED, valid, key=likeness)


def _is_within(slips: int, typed: str, meant: str) -> bool:
    """A slip adds a letter, drops one, swaps two, or hits a similar one. Any other wrong letter is two slips."""
    if typed == meant:
        return True
    if slips == 0 or abs(len(typed) - len(meant)) > slips:
        return False
    same = _letters_in_common(typed, meant)
    typed, meant = typed[same:], meant[same:]
    repairs = [(typed[1:], meant), (typed, meant[1:])]
    if typed[:2] == meant[:2][::-1]:
        repairs.append((typed[2:], meant[2:]))
    if typed and meant and _are_similar(typed[0], meant[0]):
        repairs.append((typed[1:], meant[1:]))
    return any(_is_within(slips - 1, *rest) for rest in repairs)


def _letters_in_common(one: str, other: str) -> int:
    """At their start."""
    return sum(takewhile(bool, map(eq, one, other)))


def _are_similar(one: str, other: str) -> bool:
    are_neighbours = one + other in _KEYBOARD_ROWS or other + one in _KEYBOARD_ROWS
    return are_neighbours or (one in _VOWELS and other in _VOWELS)
