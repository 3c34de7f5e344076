"""The league as a picture: loss against the time to fit."""

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter

OUR_COLOUR, PEER_COLOUR = "#0b62a4", "#8a5a2b"
FAR_BEHIND = 1.7
"""A loss more than this many times the least is marked at the top edge, so that the rest can be told apart."""
PLACES = [(8, 0, "left", "center"), (-8, 0, "right", "center"), (0, 7, "center", "bottom"), (0, -7, "center", "top")]


def draw(leagues, ours, path):
    """`leagues` has, for each, every entrant's loss and seconds."""
    if not leagues:
        raise SystemExit("Nothing has played a whole league, so there is nothing to draw.")
    figure = Figure((5.6 * len(leagues), 4.4), dpi=130, layout="constrained")
    for axes, (league, entrants) in zip(
        figure.subplots(1, len(leagues), squeeze=False)[0], leagues.items(), strict=True
    ):
        panel(axes, entrants, ours)
        axes.set_title(league.capitalize(), loc="left", fontweight="bold")
    keys = [
        Line2D([], [], color=colour, marker=mark, ls="") for colour, mark in ((OUR_COLOUR, "o"), (PEER_COLOUR, "s"))
    ]
    figure.legend(keys, ["leastloss", "peers"], loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path)


def panel(axes, entrants, ours):
    losses, times = zip(*entrants.values(), strict=True)
    least = min(losses)
    greatest = max(loss for loss in losses if loss <= FAR_BEHIND * least)
    margin = 0.12 * max(greatest - least, 0.1 * least)
    axes.set(xscale="log", xlim=(min(times) / 3, max(times) * 4), ylim=(least - margin, greatest + 1.5 * margin))
    axes.set(xlabel="Seconds to fit the whole league", ylabel="Loss, as a share of the best constant action's")
    axes.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    labels, taken = [], []
    for name, (loss, seconds) in entrants.items():
        colour, mark = (OUR_COLOUR, "o") if name in ours else (PEER_COLOUR, "s")
        point = seconds, min(loss, greatest + margin)
        taken += axes.plot(*point, marker="^" if loss > greatest else mark, color=colour)
        labels.append((f"{name} {loss:.3f}", point, colour))
    axes.figure.draw_without_rendering()
    for text, point, colour in labels:
        taken.append(label(axes, text, point, colour, taken))


def label(axes, text, point, colour, taken):
    """On the side of the point where it covers least."""
    tried = [
        axes.annotate(text, point, (x, y), textcoords="offset points", ha=ha, va=va, color=colour, fontsize=9)
        for x, y, ha, va in PLACES
    ]

    def clashes(each):
        box = each.get_window_extent()
        outside = not (axes.bbox.containsx(box.x0) and axes.bbox.containsx(box.x1))
        return outside + box.count_overlaps([other.get_window_extent() for other in taken])

    best, *others = sorted(tried, key=clashes)
    for each in others:
        each.remove()
    return best
