"""Plots of training runs."""

from pathlib import Path

from fsdet.files import atomic_write


def plot_class_weights(rows: list[dict[str, float]], novel: list[str], path: Path) -> None:
    """LADCW's weights over the rows of `metrics.json`, with the novel classes drawn thicker."""
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    axes.set_prop_cycle(color=colormaps["tab20"](range(20))[[*range(0, 20, 2), *range(1, 20, 2)]])
    steps = [row["iteration"] + 1 for row in rows]
    names = [key.partition("/")[2] for key in rows[-1] if key.startswith("class_weight/")]
    lines = [
        axes.plot(
            steps, [row[f"class_weight/{name}"] for row in rows], lw=2.2 if name in novel else 0.9
        )[0]
        for name in names
    ]
    axes.set(xlabel="Step", ylabel="Class weight", title="LADCW; thick lines are novel classes")
    legend = figure.legend(
        lines, names, loc="outside right upper", ncols=1 + len(names) // 18, fontsize=8
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # a class may be called $x$
    with atomic_write(path) as stream:
        figure.savefig(stream, format="png", dpi=110)
