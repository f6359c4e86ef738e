"""The plot of CPU for each call."""

OURS, THEIRS, INK = "#2a6fdb", "#a9b1bc", "#24292f"


def draw(contenders, own, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 0.45 * len(contenders) + 1), layout="constrained")
    axes = figure.subplots()
    for row, each in enumerate(contenders):
        axes.plot([min(each.samples), max(each.samples)], [row, row], color=INK, linewidth=1)
        axes.plot(each.median, row, "o", color=OURS if each in own else THEIRS, markersize=9)
        place = (max(each.samples), row)
        axes.annotate(f"{each.median:,.0f}", place, xytext=(9, 0), textcoords="offset points", va="center")
    names = [f"a2a-proxy {each.name}" if each in own else each.name for each in contenders]
    axes.set_yticks(range(len(names)), names)
    axes.set(xscale="log", ylim=(len(names) - 0.5, -0.5))
    axes.set_xlabel("µs of CPU for a 1 KB call: median and range, on a logarithmic scale")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.margins(x=0.15)
    axes.grid(axis="x", color="#e6e8eb")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)
    print(f"The plot is in {path}.")
