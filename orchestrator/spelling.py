"""Which valid word a mistyped one was meant to be. A wrong guess costs more than none, so only slips count."""

import heapq
import re
from collections.abc import Collection
from itertools import takewhile
from operator import eq

_KEYBOARD_ROWS = "qwertyuiop asdfghjkl zxcvbnm"
_VOWELS = "aeiouy"
_SHORTEST_GUESSED = 3
# Digits do not count, since an rtx3080 is no misspelt rtx3090, nor a b100 a v100.
_FEWEST_LETTERS_FOR_A_WRONG_KEY = 4
_FEWEST_LETTERS_FOR_TWO_SLIPS = 7
#: Of more words than this, such as the ids of a large matrix, only the most alike are compared letter by letter.
_MOST_COMPARED = 500


def nearest_word(word: str, valid: Collection[str]) -> str | None:
    """The one that it misspells, or else the only one that begins with it, if it is at least a third of that."""
    if meant := misspelt_word(word, valid):
        return meant
    typed = _folded(word)
    if len(typed) < _SHORTEST_GUESSED or any(letter.isdigit() for letter in word):
        return None  # An a16 is no short form of an a160.
    completions = {each for each in valid if _folded(each).startswith(typed)}
    return next((each for each in completions if len(completions) == 1 and len(_folded(each)) <= 3 * len(typed)), None)


def misspelt_word(word: str, valid: Collection[str]) -> str | None:
    """The first of those that it takes the fewest slips to reach: one in a short word, or two in a long one."""
    typed = _folded(word)
    # Of two that are equally near, the one with the same letters is the likelier: reprot is report, not repro.
    candidates = sorted(_most_alike(word, valid), key=lambda each: sorted(_folded(each)) != sorted(typed))
    wrong_keys = _letters(word) >= _FEWEST_LETTERS_FOR_A_WRONG_KEY
    for slips in range(_most_slips(word) + 1):
        for candidate in candidates:
            if _is_within(slips, typed, _folded(candidate), wrong_keys) and slips <= _most_slips(candidate):
                return candidate
    return None


def _folded(word: str) -> str:
    """Without what is easily misremembered: case, separators, O for zero, and the plural of -y."""
    return re.sub("ies$", "y", word.lower()).replace("-", "").replace("_", "").replace("0", "o")


def _most_slips(word: str) -> int:
    return (len(_folded(word)) >= _SHORTEST_GUESSED) + (_letters(word) >= _FEWEST_LETTERS_FOR_TWO_SLIPS)


def _letters(word: str) -> int:
    return sum(map(str.isalpha, word))


def _most_alike(word: str, valid: Collection[str]) -> Collection[str]:
    if len(valid) <= _MOST_COMPARED:
        return valid
    pieces = set(word.split("-"))

    def likeness(other: str) -> tuple[int, int]:
        return len(pieces.intersection(other.split("-"))), _letters_in_common(word, other)

    return heapq.nlargest(_MOST_COMPARED, valid, key=likeness)


def _is_within(slips: int, typed: str, meant: str, wrong_keys: bool) -> bool:
    """A slip adds a letter, drops one, swaps two, or with `wrong_keys` hits a similar one."""
    if typed == meant:
        return True
    if slips == 0 or abs(len(typed) - len(meant)) > slips:
        return False
    same = _letters_in_common(typed, meant)
    typed, meant = typed[same:], meant[same:]
    repairs = [(typed[1:], meant), (typed, meant[1:])]
    if typed[:2] == meant[:2][::-1]:
        repairs.append((typed[2:], meant[2:]))
    if wrong_keys and typed and meant and _are_similar(typed[0], meant[0]):
        repairs.append((typed[1:], meant[1:]))
    return any(_is_within(slips - 1, *rest, wrong_keys) for rest in repairs)


def _letters_in_common(one: str, other: str) -> int:
    """At their start."""
    return sum(takewhile(bool, map(eq, one, other)))


def _are_similar(one: str, other: str) -> bool:
    are_neighbours = one + other in _KEYBOARD_ROWS or other + one in _KEYBOARD_ROWS
    return are_neighbours or (one in _VOWELS and other in _VOWELS)
