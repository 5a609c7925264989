"""What the two pooling stages share: a nest's windows, and loops over the lines in them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from ascendify_kernel_tools._operators.graph.nodes import Window
from ascendify_kernel_tools._operators.graph.sizes import spell
from ascendify_kernel_tools._operators.schedule.fusion import Nest, Term
from ascendify_kernel_tools._operators.schedule.indexing import Axis
from ascendify_kernel_tools._operators.schedule.layout import terms_of
from ascendify_kernel_tools._operators.schedule.loops import Loops
from ascendify_kernel_tools._operators.schedule.script import plus, times


class Slide(NamedTuple):
    window: Window
    result: Axis
    source: Axis


def pool_term(nest: Nest) -> Term:
    return next(term for term in terms_of(nest) if term.op == "pool")


def slides_of(nest: Nest) -> list[Slide]:
    assert nest.pool
    return [Slide(window, *axes) for window, axes in zip(nest.pool.detail[1], nest.windows, strict=True)]


def bounds_of(loops: Loops, slide: Slide, place: str | None = None) -> tuple[str, str]:
    """Where a window starts and stops in the input: by default, the one at which the loops stand."""
    let, window, size = loops.script.let, slide.window, spell(slide.source.size, True)
    place = place or loops.values.starts[slide.result]
    if not window.size:
        count = loops.sizes[slide.result]
        return let("low", f"{place} * {size} // {count}"), let("high", f"tl.cdiv(({place} + 1) * {size}, {count})")
    first = let("first", plus(times(place, str(window.stride)), str(-window.padding)))
    inside = f"{first} % {window.dilation}" if window.dilation > 1 else "0"
    return let("low", f"max({first}, {inside})"), let("high", f"min({first} + {window.reach}, {size})")


@contextmanager
def over_windows(loops: Loops, slides: Sequence[Slide], bounds: Sequence[tuple[str, str]] = ()) -> Iterator[None]:
    bounds = bounds or [bounds_of(loops, slide) for slide in slides]
    with ExitStack() as stack:
        for (window, _, source), (low, high) in zip(slides, bounds, strict=True):
            steps = f"range({low}, {high}{f', {window.dilation}' * (window.dilation > 1)})"
            loops.values.starts[source] = stack.enter_context(loops.script.loop("line", steps))
        stack.enter_context(loops.values.scope())
        yield
    for slide in slides:
        del loops.values.starts[slide.source]
