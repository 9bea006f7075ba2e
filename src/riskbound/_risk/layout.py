"""Sets a report's sentences and tables as plain text or as HTML."""

from __future__ import annotations

import textwrap
from html import escape
from typing import TYPE_CHECKING, NamedTuple

from riskbound._risk import wording

if TYPE_CHECKING:
    from riskbound._risk.report import RiskReport

_WIDTH = 100
_STYLE = """<style>
.riskbound{font-family:system-ui,sans-serif;line-height:1.45;max-width:46em}
.riskbound h3{font-size:1em;margin:1.4em 0 .3em}
.riskbound p{margin:.25em 0}
.riskbound .figures{display:flex;gap:3em;margin:.6em 0 1em}
.riskbound .figures b{display:block;font-size:2em}
.riskbound table{border-collapse:collapse;margin:.5em 0;font-variant-numeric:tabular-nums}
.riskbound td,.riskbound th{padding:.15em .7em;border-bottom:1px solid #8884;text-align:right;white-space:nowrap}
.riskbound tr>:first-child,.riskbound tr>:last-child{text-align:left}
</style>"""


class _Section(NamedTuple):
    title: str
    sentences: list[str]
    table: list[tuple[str, ...]] | None = None


def _sections(report: RiskReport) -> list[_Section]:
    sections = [_Section("Finding", wording.findings(report))]
    if report.shift is not None:
        moved = wording.feature_table(report.shift) if report.shift.features else None
        sentences = wording.shift_findings(report.shift, report.weighting == "estimated")
        sections.append(_Section("Shift", sentences, moved))
    if report.segments:
        sections.append(
            _Section("Segments", [wording.segment_caption(report)], wording.segment_table(report))
        )
    return [*sections, _Section("Assumptions", wording.assumptions(report))]


def as_text(report: RiskReport) -> str:
    blocks = []
    for section in _sections(report):
        lines = [textwrap.fill(sentence, _WIDTH, break_on_hyphens=False) for sentence in section.sentences]
        blocks.append("\n".join([*lines, text_table(section.table)] if section.table else lines))
    return "\n\n".join(blocks)


def text_table(rows: list[tuple[str, ...]]) -> str:
    """Figures to the right, between a first and a last column of words."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for first, *figures, last in rows:
        aligned = [figure.rjust(width) for figure, width in zip(figures, widths[1:-1], strict=True)]
        lines.append("  ".join(["", first.ljust(widths[0]), *aligned, last]).rstrip())
    return "\n".join(lines)


def as_html(report: RiskReport) -> str:
    level, bound = wording.level_text(report.confidence_level), wording.percent(report.upper, round_up=True)
    parts = [
        f'<div class="figures"><span><b>{wording.percent(report.risk)}</b>estimated misses</span>'
        f"<span><b>{bound}</b>at most, with {level} confidence</span></div>"
    ]
    for section in _sections(report):
        parts += [f"<h3>{section.title}</h3>", *(_tag("p", sentence) for sentence in section.sentences)]
        if section.table:
            header, *body = section.table
            rows = [
                [_tag("th", cell) for cell in header],
                *([_tag("td", cell) for cell in row] for row in body),
            ]
            parts += ["<table>", *(f"<tr>{''.join(cells)}</tr>" for cells in rows), "</table>"]
    # The two further classes stop notebooks from reading users' dollar signs as mathematics.
    return "\n".join([_STYLE, '<div class="riskbound tex2jax_ignore mathjax_ignore">', *parts, "</div>"])


def as_page(report: RiskReport) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<head><meta charset="utf-8"><title>Risk report</title></head>\n'
        f'<body style="margin:2em">\n<h1 class="riskbound">Risk report</h1>\n{as_html(report)}\n</body>\n</html>\n'
    )


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text, quote=False)}</{name}>"
