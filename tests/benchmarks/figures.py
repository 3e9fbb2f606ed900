"""What a row measures, how it is sampled, and how it is printed."""

import statistics
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Against:
    """A floor, a peer or a limit. `most` and `least` bound our figure as a multiple of it."""

    name: str
    value: float | None  # None: the peer is not installed.
    most: float | None = None
    least: float | None = None

    def is_met(self, ours):
        if self.value is None or not (self.most or self.least):
            return None
        return (self.least or 0) * self.value <= ours <= (self.most or float("inf")) * self.value


def limit(value):
    return Against("limit", value, most=1)


class Figure:
    def __init__(self, name, value, unit, *against):
        self.name, self.value, self.unit, self.against = name, value, unit, against

    @property
    def missed(self):
        return any(other.is_met(self.value) is False for other in self.against)

    def __str__(self):
        return "\n".join([self._line(self.name, self.value), *map(self._compared, self.against)])

    def _line(self, name, value):
        number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return f"{name:<56}{number:>9} {self.unit:<5}"

    def _compared(self, other):
        if other.value is None:
            return f"    {other.name}: not installed"
        line = self._line("    " + other.name, other.value)
        if not other.value:
            return f"{line}{'' if other.is_met(self.value) else '  MISSED'}"
        line += f"{self.value / other.value:7.2f}x"
        if (met := other.is_met(self.value)) is None:
            return line
        target = f"at most {other.most:g}x" if other.most else f"at least {other.least:g}x"
        return f"{line}  {target}: {'met' if met else 'MISSED'}"


def ms(call, *arguments, **options):
    began = time.perf_counter()
    call(*arguments, **options)
    return (time.perf_counter() - began) * 1000


def interleaved(rounds, **measures):
    """The median of each measure. They take turns, so that the machine's noise falls on all alike.

    A measure gives one sample or a list of them. One that is None has the median None.
    """
    samples = {name: [] for name in measures}
    for _ in range(rounds):
        for name, measure in measures.items():
            found = measure() if measure else []
            samples[name] += found if isinstance(found, list) else [found]
    return {name: statistics.median(found) if found else None for name, found in samples.items()}
