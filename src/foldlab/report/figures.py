"""What the pages' Plotly figures share. A figure is a plain dict that the page's script draws."""

import html
from typing import Any, TypedDict

type Trace = dict[str, Any]
"""In Plotly's own schema, as layouts and shapes are."""


class Figure(TypedDict):
    data: list[Trace]
    layout: Trace


_COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#7B3294",
    "#8C6D31",
    "#17BECF",
    "#B2182B",
)
FLOOR_STYLES = {"extended": ("#555555", "dash"), "helix": ("#999999", "dot")}
NEUTRAL = "#A0A4AA"


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def plain(text: str) -> str:
    """Plotly reads tags in labels, so users' text is escaped for it as for a page."""
    return html.escape(text, quote=False)


def figure(traces: list[Trace], title: str, x: str = "", y: str = "", **layout: Any) -> Figure:
    axes = {
        name: {"title": {"text": text}, "automargin": True, **layout.pop(name, {})}
        for name, text in (("xaxis", x), ("yaxis", y))
    }
    defaults = {
        "title": {"text": title, "x": 0.01, "font": {"size": 15}},
        "margin": {"l": 50, "r": 15, "t": 40, "b": 40},
        "font": {"family": "system-ui, sans-serif", "size": 12},
        "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"},
    }
    return {"data": traces, "layout": defaults | axes | layout}
