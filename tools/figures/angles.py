"""Draw docs/images/angles.png: one box, as this project and three other tools write it."""

import math
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from matplotlib.axes import Axes
from matplotlib.patches import Arc, Polygon

from fsdet.geometry.oriented import to_polygons

OUTPUT = Path(__file__).resolve().parents[2] / "docs" / "images" / "angles.png"
X, Y, LONG, SHORT, ANGLE = 50, 40, 60, 24, 30
CORNERS = to_polygons(torch.tensor([[X, Y, LONG, SHORT, float(ANGLE)]]))[0].tolist()
ACCENT = "#c2410c"


def draw_box(axes: Axes, title: str, numbers: str) -> None:
    axes.add_patch(Polygon(CORNERS, facecolor="#dbeafe", edgecolor="#1d4ed8"))
    axes.set(xlim=(0, 100), ylim=(85, 0), xticks=[0, 50], yticks=[0, 40], aspect="equal")
    axes.set_title(f"{title}\n{numbers}", fontsize=11)


def draw_angle(axes: Axes, degrees: float, width: float, label: str) -> None:
    """Draw the w axis, turned counter-clockwise on screen from the x axis."""
    clockwise = -degrees  # as matplotlib counts once y points down

    def point(radius: float, angle: float) -> tuple[float, float]:
        return X + radius * math.cos(math.radians(angle)), Y + radius * math.sin(
            math.radians(angle)
        )

    axes.plot([X, X + 42], [Y, Y], color="grey", linestyle="--", linewidth=1)
    arrow = {"arrowstyle": "<-", "color": "black", "shrinkB": 0}
    tip = point(width / 2 + 14, clockwise)
    axes.annotate("w", (X, Y), tip, arrowprops=arrow, ha="center", va="center")
    start, end = sorted([0, clockwise])
    axes.add_patch(Arc((X, Y), 30, 30, theta1=start, theta2=end, color=ACCENT, linewidth=2))
    axes.text(*point(18, clockwise / 2), label, color=ACCENT, va="center")


def main() -> None:
    figure, panels = plt.subplots(2, 2, figsize=(7.5, 7.5), layout="tight")
    ours, mmrotate, opencv, dota = panels.flat

    draw_box(ours, "fsdet and Detectron2", f"({X}, {Y}, {LONG}, {SHORT}, {ANGLE})")
    draw_angle(ours, ANGLE, LONG, f"+{ANGLE}°")

    radians = f"{math.radians(-ANGLE):.2f}"
    draw_box(mmrotate, "MMRotate le90, in radians", f"({X}, {Y}, {LONG}, {SHORT}, {radians})")
    draw_angle(mmrotate, ANGLE, LONG, radians)

    draw_box(opencv, "OpenCV", f"(({X}, {Y}), ({SHORT}, {LONG}), {90 - ANGLE})")
    draw_angle(opencv, ANGLE - 90, SHORT, f"+{90 - ANGLE}°")

    draw_box(dota, "DOTA", "  ".join(f"{x:.0f} {y:.0f}" for x, y in CORNERS))
    for number, (x, y) in enumerate(CORNERS, start=1):
        dota.plot(x, y, "o", color=ACCENT)
        dota.text(X + 1.2 * (x - X), Y + 1.2 * (y - Y), str(number), ha="center", va="center")

    figure.savefig(OUTPUT, dpi=90)


if __name__ == "__main__":
    main()
