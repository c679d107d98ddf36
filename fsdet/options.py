"""KEY VALUE pairs as words, before any config is there to take them."""

from collections.abc import Sequence

from fsdet.errors import UserError


def option_pairs(options: Sequence[str]) -> list[tuple[str, str]]:
    if isinstance(options, str):
        raise UserError(f"Options are a list of words, as in {options.split()}, not one text.")
    if len(options) % 2:
        words = " ".join(map(str, options))
        raise UserError(f"Options come as KEY VALUE pairs, but these are odd: {words}")
    return list(zip(options[::2], options[1::2], strict=True))


def with_bands(options: Sequence[str], bands: Sequence[int]) -> Sequence[str]:
    """`options`, and `bands` as one more, for a job whose result keeps them."""
    return [*options, "INPUT.BANDS", str(tuple(map(int, bands)))] if bands else options


def with_stretch(options: Sequence[str], stretch: Sequence[float] | None) -> Sequence[str]:
    """Likewise for a `Stretch`, if there is one."""
    return [*options, "INPUT.STRETCH", str(tuple(map(float, stretch)))] if stretch else options
