"""Texts as the sets of tokens that they hold.

The tokens are words, pairs of neighbouring words, and the runs of 1 to 4 characters within each stretch
between spaces. The runs are what relates 대출을 to 무료대출, and they need no dictionary for Chinese or
Japanese. A token is its 64-bit hash, so the vocabulary is open. Policy files hold these hashes: a change
here is a change of format.

Tokens are looked up in hash tables with open addressing: `slots` is an array of indices into `keys`, -1 where empty.
"""

import re
import sys
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from leastloss.jit import threads
from leastloss.jit.threads import kernel
from leastloss.tables.disguises import MAY_DISGUISE, may_disguise, undisguised
from leastloss.utils import Flags, Ints

MOST_CHARACTERS = 20_000
"""The most characters of a text that are read."""
CIPHERTEXT = "[ciphertext]"
"""The text that stands for one which cannot be read. It gives no evidence."""
LETTER, STEM, PHRASE = 1, 2, 3
"""The roles of the tokens by which a language is known; any other token has 0.

A stem is a word or a longest run. A phrase is a pair of words, or two letters of a script such as Han or Hangul, in
which one letter says as much as a stem. Digits and signs, which languages share, have no role.
"""
_ROLES = 4
_WIDE = 0x2E80  # Han, kana and Hangul syllables come after this
# Further into a text, words say enough and runs would be most of the work. That is not so for the scripts
# from Thai on, among them Hangul and Han, whose words are inflected or not spaced.
_CHARACTERS_IN_RUNS, _THAI = 200, 0x0E00
_LONGEST_RUN = 4
_BLOCK_ROWS = 512
_BATCH = 1024
_SPACE = 32
_SPACES = re.compile(r"[^\S\x1c-\x1f]+")  # Unicode's white space, which is what Polars takes for it
_WORD, _RUN, _BLANK = np.uint64(1), np.uint64(2), 3
_LOOKED_UP: Flags = np.zeros(sys.maxunicode + 1, bool)
_IN_WORD: Ints = np.zeros(sys.maxunicode + 1, np.uint8)
_ALPHABETIC = 2
_CLASSES = {"N": 1, "M": 1, "L": _ALPHABETIC}


class Tokens(NamedTuple):
    """The tokens of a column of texts. Row i holds `hashes[starts[i] : starts[i + 1]]`, each once."""

    starts: Ints
    """The offset of each row's tokens, and then their total: (n_rows + 1,)."""
    hashes: Ints
    """The tokens of all the rows, (n_tokens,)."""
    roles: Ints
    """Each token's role, such as `STEM`: (n_tokens,)."""


@dataclass(frozen=True, eq=False)
class Texts:
    """One column of texts, which is tokenised when first needed."""

    strings: pl.Series
    blank_is_token: bool = False
    keeps_disguises: bool = False
    """Whether look-alike letters and invisible marks make tokens of their own, as they did in format 1."""

    @staticmethod
    def blanks(count: int) -> "Texts":
        """Return a column of `count` blank texts."""
        return FewTexts.of([""] * count)

    @cached_property
    def blank(self) -> Flags:
        """Whether each text is blank, (n_rows,)."""
        return (self.strings.str.strip_chars() == "").to_numpy()

    @cached_property
    def is_ciphertext(self) -> Flags:
        """Whether each text stands for one that cannot be read, (n_rows,)."""
        return self.strings.eq_missing(CIPHERTEXT).to_numpy()

    @cached_property
    def tokens(self) -> Tokens:
        """The tokens of every row."""
        parts = threads.run(self._tokenised, threads.slices(len(self.strings), _BLOCK_ROWS))
        lengths = np.concatenate([[0], *(np.diff(part[0]) for part in parts)])
        hashes = np.concatenate([np.empty(0, np.int64), *(part[1] for part in parts)])
        roles = np.concatenate([np.empty(0, np.uint8), *(part[2].astype(np.uint8) & (_ROLES - 1) for part in parts)])
        return Tokens(np.cumsum(lengths), hashes, roles)

    @cached_property
    def vocabulary(self) -> tuple[Ints, Ints]:
        """The distinct hashes, (n_distinct,), and each token's index among them, (n_tokens,)."""
        return number_tokens(self.tokens.hashes)

    def part(self, rows: slice) -> "Texts":
        """Return a slice of the rows, to be tokenised on its own."""
        return replace(self, strings=self.strings[rows])

    def take(self, rows: Ints) -> "Texts":
        """Return these rows with their tokens, so that the folds of a fit share one tokenising."""
        return replace(self, strings=self.strings.gather(rows))._with_tokens(self.tokens, rows, True)

    def without_tokens(self, rows: Flags) -> "Texts":
        """Return the same texts, with no tokens in the rows that `rows`, (n_rows,), marks."""
        if not np.diff(self.tokens.starts)[rows].any():
            return self
        return replace(self)._with_tokens(self.tokens, np.arange(len(rows)), ~rows)

    def stretches(self, row: int) -> tuple[list[str], Ints]:
        """Return a row's stretches between spaces, and the one in which each token first ends, (n_tokens,)."""
        rows = slice(row, row + 1)
        return self._joined(rows)[0].split(" "), self._tokenised(rows)[2] // _ROLES

    def _with_tokens(self, tokens: Tokens, rows: Ints, kept: Flags | bool) -> "Texts":
        """Give each text the tokens of one of these rows if it is `kept`, and return the texts."""
        starts, sources = np.cumsum(np.append(0, np.diff(tokens.starts)[rows] * kept)), tokens.starts[rows]
        vars(self)["tokens"] = Tokens(starts, *(_gathered(each, sources, starts) for each in tokens[1:]))
        return self

    def _tokenised(self, rows: slice) -> tuple[Ints, Ints, Ints]:
        joined, lengths = self._joined(rows)
        characters = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
        return tokenise(characters, np.cumsum(lengths, dtype=np.int64), _in_word(characters), self.blank_is_token)

    def _joined(self, rows: slice) -> tuple[str, Ints]:
        """Return some texts end to end, folded and with no disguise unless those are kept, and their lengths."""
        strings = self.strings[rows]
        plain = _folded(strings, self.keeps_disguises)
        if not self.keeps_disguises and (is_suspect := plain.str.contains(MAY_DISGUISE)).any():
            suspects = strings.filter(is_suspect).str.slice(0, 3 * MOST_CHARACTERS)
            plain.scatter(is_suspect.arg_true(), _folded(pl.Series(list(map(undisguised, suspects)), dtype=pl.String)))
        return plain.str.join("").item(), plain.str.len_chars().to_numpy()


class FewTexts(Texts):
    """Texts that Python folds one by one, to the same tokens. Polars is slower for a few, and hangs after a fork."""

    @classmethod
    def of(cls, texts: list[str], blank_is_token: bool = False) -> "FewTexts":
        return cls(pl.Series(texts, dtype=pl.String), blank_is_token)

    @cached_property
    def blank(self) -> Flags:
        return np.array([not _SPACES.sub("", text) for text in self.strings.to_list()], bool)

    @cached_property
    def is_ciphertext(self) -> Flags:
        return np.array([text == CIPHERTEXT for text in self.strings.to_list()], bool)

    def _joined(self, rows: slice) -> tuple[str, Ints]:
        def folded(text: str) -> str:
            return _SPACES.sub(" ", unicodedata.normalize("NFKC", text).lower()).strip(" ")[:MOST_CHARACTERS]

        texts = [text[: 3 * MOST_CHARACTERS] for text in self.strings.to_list()[rows]]
        plain = [folded(undisguised(text)) if may_disguise(each := folded(text)) else each for text in texts]
        return "".join(plain), np.array(list(map(len, plain)), np.int64)


def _folded(strings: pl.Series, drops_formatting: bool = False) -> pl.Series:
    """Return the texts composed, narrow, in lower case and with single spaces; on request, without category Cf."""
    folded = pl.first().str.slice(0, 3 * MOST_CHARACTERS).str.normalize("NFKC").str.to_lowercase()
    folded = folded.str.replace_all(r"\p{Cf}", "") if drops_formatting else folded
    spaced = folded.str.replace_all(r"\s{2,}|[^\S ]", " ")
    return strings.to_frame().select_seq(spaced.str.strip_chars().str.slice(0, MOST_CHARACTERS)).to_series()


def _in_word(characters: Ints) -> Ints:
    """Return, by code point, 2 for a letter, 1 for a mark or a digit, or 0. It is right for these characters at least.

    To look up all of Unicode would take longer than most batches do. Threads can only write the same answers.
    """
    new = np.unique(characters[~_LOOKED_UP[characters]])
    _IN_WORD[new] = [_CLASSES.get(unicodedata.category(chr(code))[0], 0) for code in new.tolist()]
    _LOOKED_UP[new] = True
    return _IN_WORD


@kernel
def _gathered(values: Ints, sources: Ints, starts: Ints) -> Ints:
    """Return the hashes or roles of some rows, each moved from its offset in `sources` to its offset in `starts`."""
    gathered = np.empty(starts[-1], values.dtype)
    for row in range(len(sources)):
        source, target = values[sources[row] :], gathered[starts[row] : starts[row + 1]]
        for i in range(len(target)):
            target[i] = source[i]
    return gathered


@kernel
def _mix(state: np.uint64, value: np.uint64) -> np.uint64:
    """Return the state after one round of a multiply-and-shift hash. The factor is 2⁶⁴ over the golden ratio."""
    state = (state ^ value) * np.uint64(0x9E3779B97F4A7C15)
    return state ^ (state >> np.uint64(29))


@kernel
def tokenise(characters: Ints, ends: Ints, in_word: Ints, blank_is_token: bool) -> tuple[Ints, Ints, Ints]:
    """Return the starts, (n_rows + 1,), and hashes, (n_tokens,), of `Tokens`, and each token's tag, (n_tokens,).

    A tag is `_ROLES` times the number of the stretch in which the token ends, plus its role.
    `characters`, (n_characters,), holds the code points of all the texts, and `ends`, (n_rows,), where each stops.
    """
    room = (_LONGEST_RUN + 2) * (len(characters) + 2 * len(ends))
    starts, hashes, tags = np.zeros(len(ends) + 1, np.int64), np.empty(room, np.int64), np.empty(room, np.int32)
    count = 0
    for row in range(len(ends)):
        text = characters[ends[row - 1] if row else 0 : ends[row]]
        end = _words(text, in_word, hashes, tags, count)
        end = _runs(text, in_word, hashes, tags, end)
        if blank_is_token and not len(text):
            hashes[end], tags[end], end = _BLANK, 0, end + 1
        starts[row + 1] = count = count + _drop_repeats(hashes[count:end], tags[count:end])
    return starts, hashes[:count].copy(), tags[:count].copy()


@kernel
def _words(text: Ints, in_word: Ints, hashes: Ints, tags: Ints, count: int) -> int:
    """Write a text's words and pairs of words to `hashes` from index `count` on, and return the new count.

    `tags` gets their tags.
    """
    word, previous, stretch = _WORD, _WORD, 0
    has_letter = had_letter = False
    for i in range(len(text)):
        stretch += _ROLES * (text[i] == _SPACE)
        if in_word[text[i]]:
            word = _mix(_mix(word, np.uint64(text[i])), _WORD)
            has_letter |= in_word[text[i]] == _ALPHABETIC
            if i + 1 == len(text) or not in_word[text[i + 1]]:
                hashes[count], tags[count], count = np.int64(word), stretch + STEM * has_letter, count + 1
                if previous != _WORD:
                    tag = stretch + PHRASE * (has_letter & had_letter)
                    hashes[count], tags[count], count = np.int64(_mix(_mix(previous, _RUN), word)), tag, count + 1
                word, previous, has_letter, had_letter = _WORD, word, False, has_letter
    return count


@kernel
def _runs(text: Ints, in_word: Ints, hashes: Ints, tags: Ints, count: int) -> int:
    """Write a text's runs of characters to `hashes` from index `count` on, and return the new count.

    `tags` gets their tags. A run may start or end with the space at the edge of its stretch.
    """
    stretch = -_ROLES
    for first in range(-1, len(text)):
        at_edge = first < 0 or text[first] == _SPACE
        stretch += _ROLES * at_edge
        if first >= _CHARACTERS_IN_RUNS and not (text[first] >= _THAI and in_word[text[first]]):
            continue
        run = _mix(_mix(np.uint64(0), _RUN), np.uint64(_SPACE) if at_edge else np.uint64(text[first]))
        start = count
        if not at_edge:
            tag = stretch + LETTER * (in_word[text[first]] == _ALPHABETIC)
            hashes[count], tags[count], count = np.int64(run), tag, count + 1
        for last in range(first + 1, min(first + _LONGEST_RUN, len(text) + 1) if len(text) else 0):
            ends_here = last == len(text) or text[last] == _SPACE
            run = _mix(run, np.uint64(_SPACE) if ends_here else np.uint64(text[last]))
            hashes[count], tags[count], count = np.int64(run), stretch, count + 1
            if ends_here:
                break
        if first + 1 < len(text) and in_word[text[first + 1]] == _ALPHABETIC:
            if text[first + 1] < _WIDE:
                tags[count - 1] += STEM * (count - start + at_edge == _LONGEST_RUN)
            elif not at_edge and text[first] >= _WIDE and in_word[text[first]] == _ALPHABETIC:
                tags[start + 1] += PHRASE
    return count


@kernel
def _drop_repeats(hashes: Ints, tags: Ints) -> int:
    """Move the first of each hash to the front, with its tag, and return how many there are."""
    slots, count = np.full(table_size(4 * len(hashes)), -1, np.int32), 0
    for i in range(len(hashes)):
        slot = find_slot(slots, hashes, hashes[i])
        if slots[slot] < 0:
            slots[slot], hashes[count], tags[count], count = count, hashes[i], tags[i], count + 1
    return count


@kernel
def table_size(entries: int) -> int:
    """Return a power of two that leaves a hash table of this many entries at least half empty."""
    size = 2
    while size < 2 * entries:
        size *= 2
    return size


@kernel
def find_slot(slots: Ints, keys: Ints, wanted: int) -> int:
    """Return the slot that holds the wanted key, or the empty one where it belongs."""
    slot = wanted & (len(slots) - 1)
    while slots[slot] >= 0 and keys[slots[slot]] != wanted:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def number_tokens(hashes: Ints) -> tuple[Ints, Ints]:
    """Return the distinct hashes in order of appearance, (n_distinct,), and each token's index, (n_tokens,)."""
    keys, indices, count = np.empty(len(hashes), np.int64), np.empty(len(hashes), np.int32), 0
    slots = hash_table(keys[:0], 0)
    for start in range(0, len(hashes), _BATCH):
        batch = hashes[start : start + _BATCH]
        if 2 * (count + len(batch)) > len(slots):
            slots = hash_table(keys[:count], 2 * (count + len(batch)))
        codes = look_up(slots, keys, batch)
        for i in range(len(batch)):
            if codes[i] < 0:
                slot = find_slot(slots, keys, batch[i])
                if slots[slot] < 0:
                    slots[slot], keys[count], count = count, batch[i], count + 1
                codes[i] = slots[slot]
            indices[start + i] = codes[i]
    return keys[:count].copy(), indices


@kernel
def hash_table(keys: Ints, room: int) -> Ints:
    """Return the slots, (n_slots,), of a table of distinct keys, (n_keys,), that has room for `room` entries."""
    slots = np.full(table_size(room), -1, np.int32)
    for index in range(len(keys)):
        slot = keys[index] & (len(slots) - 1)
        while slots[slot] >= 0:  # the keys are distinct, so there is no need to read the others
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = index
    return slots


@kernel
def look_up(slots: Ints, keys: Ints, hashes: Ints) -> Ints:
    """Return each token's index among the keys, or -1: (n_tokens,).

    Most are settled by their first slot. Those are read in loops without a branch, so that the processor waits for
    memory once for many tokens.
    """
    indices, first_keys = np.empty(len(hashes), np.int32), np.empty(_BATCH, np.int64)
    for start in range(0, len(hashes), _BATCH):
        batch, codes = hashes[start : start + _BATCH], indices[start : start + _BATCH]
        for i in range(len(batch)):
            codes[i] = slots[np.uint64(batch[i] & (len(slots) - 1))]
        for i in range(len(batch) if len(keys) else 0):
            first_keys[i] = keys[np.uint64(max(codes[i], 0))]
        for i in range(len(batch)):
            if (codes[i] >= 0) & (first_keys[i] != batch[i]):
                codes[i] = slots[find_slot(slots, keys, batch[i])]
    return indices
