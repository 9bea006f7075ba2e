"""The risk paper's figures, with Equation 12 on the left and our estimate on the right."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

ESTIMATES = {"equation_12": "1 − Equation 12", "ours": "1 − risk"}
COLOURS = {"split": "#E69F00", "cv+": "#56B4E9", "jackknife+": "#CC79A7"}
TRUTH = "#00664A"


def save_all(sizes, tilts, folder):
    absolute, relative = (sizes[sizes.band == band] for band in ("absolute", "relative"))
    weighting = tilts.weighted.map({False: "unweighted", True: "weighted"})
    figures = {
        1: histograms(absolute.query("model == 'cubic' and size == 1000")),
        2: boxes(absolute, "model", "size"),
        5: boxes(tilts.assign(weighted=weighting), "weighted", "tilt"),
        7: boxes(relative.query("size == 1000"), "band", "model"),
        8: boxes(relative, "model", "size"),
    }
    for number, figure in figures.items():
        figure.savefig(folder / f"risk-figure-{number}.png", dpi=90)


def panels(count):
    figure = Figure((9, 0.8 + 2.1 * count), layout="constrained")
    grid = figure.subplots(count, 2, sharex=True, sharey="row", squeeze=False)
    for ax, title in zip(grid[0], ESTIMATES.values(), strict=True):
        ax.set_title(title)
    keys = [Patch(color=colour, label=method) for method, colour in COLOURS.items()]
    truth = Line2D([], [], color=TRUTH, linewidth=2, label="true coverage")
    mean = Line2D([], [], color="black", marker=".", linestyle="", label="mean estimate")
    figure.legend(handles=[*keys, truth, mean], loc="outside lower center", ncols=5, frameon=False)
    return figure, grid


def histograms(results):
    figure, (row,) = panels(1)
    edges = np.histogram_bin_edges(results[list(ESTIMATES)], 24)
    for ax, estimate in zip(row, ESTIMATES, strict=True):
        for method, colour in COLOURS.items():
            values = results.loc[results.method == method, estimate]
            ax.hist(values, edges, histtype="step", color=colour, linewidth=2)
            ax.plot(values.mean(), 1, "o", color="black", markerfacecolor=colour)
        ax.axvline(results.loc[results.method == "cv+", "true"].mean(), color=TRUTH, linewidth=2)
        ax.set_xlabel("coverage")
    row[0].set_ylabel("trials")
    return figure


def boxes(results, down, across):
    """Each box has its own truth, since split deploys a model that saw half of the training rows."""
    figure, grid = panels(results[down].nunique())
    for row, (name, part) in zip(grid, results.groupby(down, sort=False), strict=True):
        row[0].set_ylabel(f"coverage, {name}")
        steps = list(part[across].unique())
        for ax, estimate in zip(row, ESTIMATES, strict=True):
            for (step, method), trials in part.groupby([across, "method"]):
                place = steps.index(step) + 0.28 * (list(COLOURS).index(method) - 1)
                draw_box(ax, place, trials[estimate], trials["true"].mean(), COLOURS[method])
            ax.set_xticks(range(len(steps)), steps)
    for ax in grid[-1]:
        ax.set_xlabel(across)
    return figure


def draw_box(ax, place, estimates, truth, colour):
    look = {"boxprops": {"facecolor": colour, "linewidth": 0}, "medianprops": {"linewidth": 0}}
    ax.boxplot(
        estimates, positions=[place], widths=0.2, whis=(0, 100), patch_artist=True, manage_ticks=False, **look
    )
    ax.hlines(truth, place - 0.14, place + 0.14, color=TRUTH, linewidth=2, zorder=3)
    ax.plot(place, estimates.mean(), ".", color="black", zorder=4)
