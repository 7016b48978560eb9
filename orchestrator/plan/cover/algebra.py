"""Orthogonal arrays, which cover up to q + 1 axes of q values without waste. A search seldom finds them."""

from collections.abc import Callable, Iterator
from itertools import count, product

from orchestrator.plan.cover.space import Row, Space

Table = list[list[int]]


def field_order(least: int) -> int:
    """The smallest power of a prime from `least` up."""
    return next(order for order in count(max(least, 2)) if pow(_prime_of(order), order, order) == 0)


def sketches(space: Space, strength: int, order: int) -> Iterator[Row]:
    """One partial row for each polynomial of `strength` terms: its value at every point, on the widest axes."""
    plus, times = _field(order)
    widest = sorted(space.present, key=len, reverse=True)
    for terms in product(range(order), repeat=strength):
        symbols = [terms[0]]
        for point in range(order):
            total = 0
            for term in terms:
                total = plus[times[total][point]][term]
            symbols.append(total)
        yield [values[symbol] for values, symbol in zip(widest, symbols, strict=False) if symbol < len(values)]


def _prime_of(order: int) -> int:
    return next(divisor for divisor in count(2) if order % divisor == 0)


def _field(order: int) -> tuple[Table, Table]:
    """Addition and multiplication in the finite field. An element's digits in the prime's base are a polynomial."""
    prime = _prime_of(order)
    places = [prime**power for power in range(order) if prime**power < order]
    elements = range(order)

    def add(a: int, b: int) -> int:
        return sum((a // place + b // place) % prime * place for place in places)

    plus = _table(add, order)
    # Try each meaning of the first power that overflows, until the powers of x reach every element but 0.
    for overflow in elements:
        powers = [1]
        for _ in range(order - 1):
            carries, shifted = divmod(powers[-1] * prime, order)
            for _ in range(carries):
                shifted = plus[shifted][overflow]
            powers.append(shifted)
        if powers.pop() == 1 and len(set(powers)) == order - 1:
            break
    log = {element: power for power, element in enumerate(powers)}

    def multiply(a: int, b: int) -> int:
        return powers[(log[a] + log[b]) % (order - 1)] if a and b else 0

    return plus, _table(multiply, order)


def _table(operation: Callable[[int, int], int], order: int) -> Table:
    return [[operation(a, b) for b in range(order)] for a in range(order)]
