"""The benchmarks: their classes, their few-shot splits and their folders."""

from dataclasses import dataclass, replace

from fsdet.data.records import BoxKindName


@dataclass(frozen=True)
class Benchmark:
    folders: tuple[str, ...]  # under the datasets root: the download's own name, then others
    classes: tuple[str, ...]
    splits: tuple[tuple[str, ...], ...]  # the novel classes of split 1, 2, ...
    boxes: BoxKindName = "upright"
    shot_lists: str | None = None  # the folder of the published lists
    hold_out: int | None = None  # with no labelled val or test, every n-th scene stands in


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


# The splits of DIOR and NWPU are Table 1 of the HALD paper.
_DIOR = Benchmark(
    folders=("DIOR",),
    classes=_names(
        """airplane, airport, baseballfield, basketballcourt, bridge, chimney, dam,
        Expressway-Service-area, Expressway-toll-station, golffield, groundtrackfield, harbor,
        overpass, ship, stadium, storagetank, tenniscourt, trainstation, vehicle, windmill"""
    ),
    splits=(
        _names("baseballfield, basketballcourt, bridge, chimney, ship"),
        _names("airplane, airport, Expressway-toll-station, harbor, groundtrackfield"),
        _names("dam, golffield, storagetank, tenniscourt, vehicle"),
        _names("Expressway-Service-area, overpass, stadium, trainstation, windmill"),
    ),
    shot_lists="dior",
)

_NWPU = Benchmark(
    folders=("NWPU VHR-10.v2", "NWPUv2", "NWPU"),
    classes=_names(
        """airplane, baseball, basketball, bridge, groundtrackfield, harbor, ship, storagetank,
        tenniscourt, vehicle"""
    ),
    splits=(
        _names("airplane, baseball, tenniscourt"),
        _names("basketball, groundtrackfield, vehicle"),
    ),
    shot_lists="nwpuv2",
)

# Our own splits: the classes from the rarest in `train` to the commonest, five at a time.
_MAR20 = Benchmark(
    folders=("MAR20",),
    classes=tuple(f"A{number}" for number in range(1, 21)),
    splits=(
        _names("A6, A11, A18, A4, A7"),
        _names("A15, A12, A3, A8, A10"),
        _names("A20, A5, A17, A9, A19"),
        _names("A1, A13, A14, A2, A16"),
    ),
    boxes="oriented",
)

FAIR1M_UNSCORED = ("other-airplane", "other-ship", "other-vehicle")

# Our own splits: scarce types beside their common relatives, then a whole family.
_FAIR1M = Benchmark(
    folders=("FAIR1M2.0", "FAIR1M"),
    classes=_names(
        """Boeing737, Boeing747, Boeing777, Boeing787, C919, A220, A321, A330, A350, ARJ21,
        other-airplane, Passenger Ship, Motorboat, Fishing Boat, Tugboat, Engineering Ship,
        Liquid Cargo Ship, Dry Cargo Ship, Warship, other-ship, Small Car, Bus, Cargo Truck,
        Dump Truck, Van, Trailer, Tractor, Excavator, Truck Tractor, other-vehicle,
        Basketball Court, Tennis Court, Football Field, Baseball Field, Intersection,
        Roundabout, Bridge"""
    ),
    splits=(
        _names("C919, ARJ21, Tractor, Roundabout, Passenger Ship"),
        _names("Basketball Court, Tennis Court, Football Field, Baseball Field"),
    ),
    boxes="oriented",
)

BENCHMARKS = {
    "dior": _DIOR,
    "nwpu": _NWPU,
    "diorr": replace(_DIOR, folders=("DIOR-R", "DIOR"), boxes="oriented"),
    "mar20": _MAR20,
    "fair1m": _FAIR1M,
    "fair1m1": replace(_FAIR1M, folders=("FAIR1M1.0",), hold_out=5),
}
