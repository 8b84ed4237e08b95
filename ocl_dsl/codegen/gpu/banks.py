"""Bank conflicts in local memory."""

from collections import Counter
from collections.abc import Sequence

_WORD = 4


def conflict_ways(addresses: Sequence[int], nbytes: int, banks: int) -> int:
    """The most words that one bank must serve at once, when work-items each touch `nbytes`.

    As many neighbours go together as could all be served in one clock. Equal addresses are free.
    """
    words = max(nbytes // _WORD, 1)
    together, ways = max(banks // words, 1), 1
    for first in range(0, len(addresses), together):
        starts = {address // _WORD for address in addresses[first : first + together]}
        touched = {start + i for start in starts for i in range(words)}
        ways = max(ways, *Counter(word % banks for word in touched).values())
    return ways
