"""Outlines of run-length masks, found from the runs: a mask's stated size costs no memory."""

from collections.abc import Sequence

from fsdet.data.formats.faults import FileFault


def run_outline(runs: Sequence[int], line_length: int) -> list[tuple[int, int]]:
    """Pixel corners, as (along a line, across lines), whose convex hull is the mask's.

    `runs` counts pixels line after line, in turn outside and inside the mask.
    """
    if line_length < 1 or min(runs, default=0) < 0:
        raise FileFault("the mask has a negative run, or no size")
    corners = []
    end = 0
    for outside, inside in zip(runs[0::2], runs[1::2], strict=False):
        start, end = end + outside, end + outside + inside
        if not inside:
            continue
        first, last = start // line_length, (end - 1) // line_length
        # A long run's lines between these are full, and add nothing to the hull.
        for line in {first, min(first + 1, last), max(last - 1, first), last}:
            offset = line * line_length
            ends = max(start - offset, 0), min(end - offset, line_length)
            corners += [(along, across) for along in ends for across in (line, line + 1)]
    return corners


def unpack_runs(text: str) -> list[int]:
    """COCO's compressed runs. pycocotools offers them only as a whole decoded image.

    A character gives five bits, lowest first, and a sixth says that more follow. From the fourth
    on, a number is the signed difference from the run before last.
    """
    runs: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - ord("0")
        if not 0 <= bits < 64 or shift > 60:
            raise FileFault("the mask's counts are not COCO's compressed runs")
        value, shift = value | (bits & 31) << shift, shift + 5
        if not bits & 32:
            if bits & 16:
                value -= 1 << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
