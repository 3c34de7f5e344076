"""Hash tables of tokens: open addressing over an array of indices into the keys."""

import numpy as np

from leastloss.arrays import Ints
from leastloss.threads import kernel


@kernel
def table_size(entries: int) -> int:
    """A power of two that leaves a hash table at least half empty."""
    size = 2
    while size < 2 * entries:
        size *= 2
    return size


@kernel
def find_slot(slots: Ints, keys: Ints, wanted: int) -> int:
    """In a table of indices into `keys`: the slot that holds this key, or the empty one where it belongs."""
    slot = wanted & (len(slots) - 1)
    while slots[slot] >= 0 and keys[slots[slot]] != wanted:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def number_tokens(hashes: Ints) -> tuple[Ints, Ints]:
    """The distinct hashes in order of appearance, and each token's index among them."""
    keys, indices, count = np.empty(len(hashes), np.int64), np.empty(len(hashes), np.int32), 0
    slots = hash_table(keys[:0], 1024)
    for i in range(len(hashes)):
        if 2 * count >= len(slots):
            slots = hash_table(keys[:count], 4 * count)
        slot = find_slot(slots, keys, hashes[i])
        if slots[slot] < 0:
            slots[slot], keys[count], count = count, hashes[i], count + 1
        indices[i] = slots[slot]
    return keys[:count].copy(), indices


@kernel
def hash_table(keys: Ints, room: int) -> Ints:
    slots = np.full(table_size(room), -1, np.int32)
    for index in range(len(keys)):
        slots[find_slot(slots, keys, keys[index])] = index
    return slots


@kernel
def look_up(slots: Ints, keys: Ints, hashes: Ints) -> Ints:
    """Each token's index among the keys, or -1."""
    indices = np.empty(len(hashes), np.int32)
    for i in range(len(hashes)):
        indices[i] = slots[find_slot(slots, keys, hashes[i])]
    return indices
