"""sacrebleu's TER counts, many times faster.

sacrebleu aligns, and rates each candidate shift, with a banded edit distance in Python. The
unbanded distance is never larger, and has bit-parallel algorithms. Where its path stays inside the
band, it is sacrebleu's path too; and if the best shift by it has the same banded distance, that is
sacrebleu's best shift. The rare other cases are left to sacrebleu.

A sentence is a string here, with one character for each word.
"""

from typing import Any, NamedTuple

from rapidfuzz.distance import LCSseq, Levenshtein
from sacrebleu.metrics import lib_ter

Words = Any  # sacrebleu expects lists, and strings do as well


class Alignment(NamedTuple):
    distance: int
    after: list[int]  # how many of the hypothesis's words the reference's first 0, 1, 2... use up
    wrong: int  # a bit for each of the hypothesis's words that is not matched
    missed: int  # and for each of the reference's


def edits(hypothesis: list[str], reference: list[str]) -> int:
    if not reference or hypothesis == reference:
        return len(hypothesis) - len(reference)
    letters = {word: chr(number) for number, word in enumerate({*hypothesis, *reference})}
    words, wanted = ("".join([letters[word] for word in each]) for each in (hypothesis, reference))
    places: dict[str, int] = {}  # a bit for each place in the reference
    for place, letter in enumerate(wanted):
        places[letter] = places.get(letter, 0) | 1 << place
    common = LCSseq.similarity("".join(sorted(words)), "".join(sorted(wanted)))
    least = max(len(words), len(wanted)) - common  # in any order of the words
    now, shifts, tried = _align(words, wanted, places), 0, 0
    while now.distance > least:
        distance, shifted, now_tried = _best_shift(words, wanted, places, now, tried)
        if distance >= now.distance or now_tried >= lib_ter._MAX_SHIFT_CANDIDATES:
            break
        if (then := _align(shifted, wanted, places)).distance != distance:
            gain, shifted, _ = _banded_shift(words, wanted, tried)
            if gain <= 0:
                break
            then = _align(shifted, wanted, places)
        words, now, shifts, tried = shifted, then, shifts + 1, now_tried
    return shifts + now.distance


def _align(words: str, wanted: str, places: dict[str, int]) -> Alignment:
    """Hyyrö's form of Myers's algorithm, traced back with Tercom's preferences."""
    i, j = len(words), len(wanted)
    up = full = (1 << j) - 1
    down, rows = 0, []
    for letter in words:
        same = places.get(letter, 0)
        level = ((((same & up) + up) ^ up) | same | down) & full  # equal to the diagonal's cell
        rising = down | (full ^ (level | up))  # one more than the last row's
        rows.append((level, rising))
        rising = rising << 1 | 1
        up, down = ((level & up) << 1 | ~(level | rising)) & full, rising & level
    after, distance, wrong, missed = [0] * (j + 1), 0, 0, 0
    slope, reach = j / (i or 1), lib_ter._BEAM_WIDTH - 1
    banded = j > reach
    while j:
        if banded and i and abs(j - i * slope) >= reach:
            return _banded_alignment(words, wanted)
        after[j] = i
        if i and words[i - 1] == wanted[j - 1]:
            i, j = i - 1, j - 1
            continue
        distance, bit = distance + 1, 1 << j - 1
        level, rising = rows[i - 1] if i else (bit, 0)
        if not level & bit:
            i, j, wrong, missed = i - 1, j - 1, wrong | 1 << i - 1, missed | bit
        elif rising & bit:
            i, wrong = i - 1, wrong | 1 << i - 1
        else:
            j, missed = j - 1, missed | bit
    if banded and i * slope >= reach:
        return _banded_alignment(words, wanted)
    return Alignment(distance + i, after, wrong | (1 << i) - 1, missed)


def _best_shift(
    words: Words, wanted: str, places: dict[str, int], now: Alignment, tried: int
) -> tuple[int, str, int]:
    """Its unbanded distance, the words after it, and the candidates tried so far."""
    _, after, wrong, missed = now
    best, far = (now.distance, 0, 0, 0, words), lib_ter._MAX_SHIFT_DIST
    for start, letter in enumerate(words):
        matches = places.get(letter, 0)
        while matches:
            place = matches.bit_length() - 1
            matches ^= 1 << place
            aligned = after[place + 1] - 1
            if aligned == start or abs(place - start) > far:
                continue
            for length in range(1, lib_ter._MAX_SHIFT_SIZE + 1):
                end, span = start + length, (1 << length) - 1
                if end > len(words) or start <= aligned < end:
                    break
                if not wanted.startswith(words[start:end], place):
                    break
                if wrong >> start & span and missed >> place & span:
                    for target in set(after[place : place + length + 1]):
                        shifted = lib_ter._perform_shift(words, start, length, target)
                        distance, tried = Levenshtein.distance(shifted, wanted), tried + 1
                        if distance <= best[0]:
                            best = min(best, (distance, -length, start, target, shifted))
        if tried >= lib_ter._MAX_SHIFT_CANDIDATES:
            break
    return best[0], best[-1], tried


def _banded_alignment(words: Words, wanted: Words) -> Alignment:
    distance, trace = lib_ter.BeamEditDistance(wanted)(words)
    aligned, missed, wrong = lib_ter.trace_to_alignment(lib_ter._flip_trace(trace))
    bits = (sum(flag << at for at, flag in enumerate(flags)) for flags in (wrong, missed))
    return Alignment(distance, [0, *(at + 1 for at in aligned.values())], *bits)


def _banded_shift(words: Words, wanted: Words, tried: int) -> tuple[int, Words, int]:
    return lib_ter._shift(words, wanted, lib_ter.BeamEditDistance(wanted), tried)
