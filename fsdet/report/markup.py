"""A titled table as Markdown or LaTeX. Whatever its text holds stays text."""

import re
from dataclasses import dataclass, field

from tabulate import tabulate

from fsdet.report.paths import without_absolute_paths

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "²": r"$^2$",
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # else a row's end takes them for its options
}
# An underscore inside a word means nothing to Markdown, and neither does a bracket without a link.
_MARKDOWN = re.compile(r"[\\`*<>|&~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(:\[]")


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        header, *rows = ([_markdown(text) for text in row] for row in (self.header, *self.rows))
        align = ["left"] + ["right"] * (len(header) - 1)
        body = tabulate(rows, header, tablefmt="pipe", colalign=align, disable_numparse=True)
        notes = "\n".join(f"- {_markdown(note)}" for note in self.notes)
        return "\n\n".join(filter(None, [f"## {_markdown(self.title)}", body, notes]))

    def latex(self) -> str:
        """It needs graphicx, to shrink a table that is wider than the page."""
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        return "\n".join(
            [
                r"\begin{table}",
                r"\centering\small",
                rf"\caption{{{_latex(' '.join([f'{self.title}.', *self.notes]))}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
                *(r"\hline", header, r"\hline", *rows, r"\hline"),
                r"\end{tabular}}",
                r"\end{table}",
            ]
        )


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _plain(text))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(letter, letter) for letter in _plain(text))


def _plain(text: str) -> str:
    return " ".join(without_absolute_paths(text).split())
