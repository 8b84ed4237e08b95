"""Sweeps a benchmark over sizes and providers, and prints, saves or plots the table."""

import csv
import importlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ocl_dsl.errors import ArgumentError


@dataclass
class Benchmark:
    """A table with a row for each of `x_vals` and a column for each of `line_vals`."""

    x_names: Sequence[str]
    x_vals: Sequence[Any]
    line_arg: str
    line_vals: Sequence[Any]
    line_names: Sequence[str]
    plot_name: str
    args: dict[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Sequence[tuple[str, str]] | None = None

    @property
    def columns(self) -> list[str]:
        return [*self.x_names, *self.line_names]


Rows = list[list[Any]]


@dataclass
class Mark:
    fn: Callable[..., Any]
    benchmarks: Benchmark | Sequence[Benchmark]

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str | Path = "",
        return_df: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Plots need matplotlib, and `return_df` needs pandas. Other keywords go to `fn`."""
        listed = [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks
        frames = []
        for benchmark in listed:
            rows = [self._row(benchmark, x, kwargs) for x in benchmark.x_vals]
            if print_data:
                _print(benchmark, rows)
            if save_path:
                _save(benchmark, rows, Path(save_path))
            if show_plots or save_path:
                _plot(benchmark, rows, show_plots, save_path)
            if return_df:
                pandas = importlib.import_module("pandas")
                frames.append(pandas.DataFrame(rows, columns=benchmark.columns))
        if not return_df:
            return None
        return frames[0] if isinstance(self.benchmarks, Benchmark) else frames

    def _row(self, benchmark: Benchmark, x: Any, extra: dict[str, Any]) -> list[Any]:
        values = list(x) if isinstance(x, list | tuple) else [x] * len(benchmark.x_names)
        if len(values) != len(benchmark.x_names):
            raise ArgumentError(f"{x} does not have a value for each of {benchmark.x_names}")
        named = dict(zip(benchmark.x_names, values, strict=True)) | benchmark.args | extra
        results = (self.fn(**named, **{benchmark.line_arg: line}) for line in benchmark.line_vals)
        return [*values, *(y[0] if isinstance(y, list | tuple) else y for y in results)]


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[..., Mark]:
    """Decorate a function that returns a figure, or one and its range; then call its `.run()`."""
    return lambda fn: Mark(fn, benchmarks)


def _print(benchmark: Benchmark, rows: Rows) -> None:
    cells = [benchmark.columns]
    cells += [[f"{x:.6g}" if isinstance(x, float) else str(x) for x in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print(f"{benchmark.plot_name}:")
    for line in cells:
        print("  ".join(map(str.rjust, line, widths)))


def _save(benchmark: Benchmark, rows: Rows, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{benchmark.plot_name}.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([benchmark.columns, *rows])


def _plot(benchmark: Benchmark, rows: Rows, show: bool, folder: str | Path) -> None:
    try:
        pyplot = importlib.import_module("matplotlib.pyplot")
    except ImportError:
        warnings.warn("install matplotlib to get plots", stacklevel=3)
        return
    figure, axes = pyplot.subplots()
    for line, name in enumerate(benchmark.line_names):
        color, style = benchmark.styles[line] if benchmark.styles else (None, None)
        figures = [row[len(benchmark.x_names) + line] for row in rows]
        axes.plot([row[0] for row in rows], figures, label=name, color=color, linestyle=style)
    axes.set(xlabel=benchmark.xlabel or benchmark.x_names[0], ylabel=benchmark.ylabel)
    scales = ("log" if is_log else "linear" for is_log in (benchmark.x_log, benchmark.y_log))
    axes.set(**dict(zip(("xscale", "yscale"), scales, strict=True)))
    axes.legend()
    if folder:
        figure.savefig(Path(folder) / f"{benchmark.plot_name}.png")
    if show:
        pyplot.show()
    pyplot.close(figure)
