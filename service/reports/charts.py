"""Line and bar charts as inline SVG. Styles come from classes, as the security policy demands."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from markupsafe import Markup

_WIDTH, _HEIGHT = 440, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 18, 10, 44
_BAR_HEIGHT, _BAR_LABELS, _BAR_VALUES = 24, 160, 84


def short(number: float) -> str:
    for size, suffix in ((1e9, "bn"), (1e6, "m"), (1e3, "k")):
        if abs(number) >= size and (number % (size / 100) == 0 or abs(number) >= 10_000):
            return f"{number / size:.4g}{suffix}"
    return f"{number + 0.0:,.5g}"


class Axis(NamedTuple):
    label: str
    show: Callable[[float], str] = short
    least_step: float = 0


def share_axis(label: str) -> Axis:
    return Axis(label, lambda share: f"{share * 100:.4g}%")


class Link(NamedTuple):
    address: str
    title: str


class Series(NamedTuple):
    name: str
    points: Sequence[tuple[float, float]]
    # Classes of the style sheet. `dots` marks each point.
    style: str = "first"
    # One for each point, or none.
    links: Sequence[Link] = ()


def _ticks(values: Sequence[float], axis: Axis) -> list[float]:
    low, high = min(values), max(values)
    if high - low <= 1e-9 * max(abs(high), 1e-9):
        low, high = low - (abs(low) or 1), high + (abs(high) or 1)
    rough = max((high - low) / 6, axis.least_step)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough * (1 - 1e-9))
    return [
        n * step for n in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    ]


def _tag(name: str, text: str = "", **attributes: float | str) -> Markup:
    spelled = Markup("").join(
        Markup(' {}="{}"').format(
            key.strip("_").replace("_", "-"), value if isinstance(value, str) else round(value, 1)
        )
        for key, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, spelled, text)


def _figure(title: str, height: int, marks: list[Markup], legend: str = "") -> Markup:
    size = f"0 0 {_WIDTH} {height}"
    drawing = _tag("svg", Markup("").join(marks), viewBox=size, role="img", aria_label=title)
    return _tag("figure", _tag("figcaption", title) + drawing + legend, class_="chart")


def line_chart(title: str, x_axis: Axis, y_axis: Axis, series: Sequence[Series]) -> Markup:
    xs, ys = zip(*(point for line in series for point in line.points), strict=True)
    x_ticks, y_ticks = _ticks(xs, x_axis), _ticks(ys, y_axis)
    right, floor = _WIDTH - _RIGHT, _HEIGHT - _BOTTOM

    def across(x: float) -> float:
        return _LEFT + (right - _LEFT) * (x - x_ticks[0]) / (x_ticks[-1] - x_ticks[0])

    def up(y: float) -> float:
        return floor - (floor - _TOP) * (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])

    marks = []
    for y in y_ticks:
        marks.append(
            _tag("path", d=f"M{_LEFT} {up(y):.1f}H{right}", class_="grid" if y else "zero")
        )
        marks.append(_tag("text", y_axis.show(y), x=_LEFT - 8, y=up(y) + 4, text_anchor="end"))
    for x in x_ticks:
        marks.append(_tag("path", d=f"M{across(x):.1f} {_TOP}V{floor + 4}", class_="grid"))
        marks.append(_tag("text", x_axis.show(x), x=across(x), y=floor + 18, text_anchor="middle"))
    marks.append(_tag("text", x_axis.label, x=(_LEFT + right) / 2, y=_HEIGHT - 6, class_="axis"))
    upright = f"translate(13 {(_TOP + floor) / 2}) rotate(-90)"
    marks.append(_tag("text", y_axis.label, transform=upright, class_="axis"))
    for line in series:
        placed = [(across(x), up(y)) for x, y in line.points]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in placed)
        marks.append(_tag("polyline", points=path, class_=line.style))
        if "dots" in line.style or len(placed) == 1:
            dots = [_tag("circle", cx=x, cy=y, r=3.5, class_=line.style) for x, y in placed]
            # A keyboard reaches the same links in the table, so it need not step through these.
            marks += [
                _tag("a", _tag("title", link.title) + dot, href=link.address, tabindex="-1")
                for dot, link in zip(dots, line.links, strict=False)
            ] or dots
    keys = Markup("").join(_tag("li", line.name, class_=line.style) for line in series if line.name)
    return _figure(title, _HEIGHT, marks, _tag("ul", keys, class_="legend") * (len(series) > 1))


def bar_chart(
    title: str, axis: Axis, bars: Sequence[tuple[str, float]], more_is_worse: bool = False
) -> Markup:
    amounts = [0, *(amount for _, amount in bars)]
    scale = (_WIDTH - _BAR_LABELS - _BAR_VALUES) / (max(amounts) - min(amounts) or 1)
    zero, floor = _BAR_LABELS - min(amounts) * scale, len(bars) * _BAR_HEIGHT + 4
    marks = [_tag("path", d=f"M{zero:.1f} 0V{floor}", class_="zero")]
    for row, (name, amount) in enumerate(bars):
        top, cut = row * _BAR_HEIGHT + 6, name if len(name) <= 24 else name[:23] + "…"
        label = _tag("title", name) + cut
        marks += [
            _tag("text", label, x=_BAR_LABELS - 8, y=top + 12, text_anchor="end"),
            _tag(
                "rect",
                x=zero + min(amount, 0) * scale,
                y=top,
                width=abs(amount) * scale,
                height=_BAR_HEIGHT - 8,
                class_="gain" if (amount > 0) != more_is_worse else "loss",
            ),
            _tag("text", axis.show(amount), x=_WIDTH - 2, y=top + 12, text_anchor="end"),
        ]
    marks.append(_tag("text", axis.label, x=_WIDTH * 0.58, y=floor + 20, class_="axis"))
    return _figure(title, floor + 28, marks)
