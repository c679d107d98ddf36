"""The commands and Python examples of the docs, as a shell or Python would get them."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", "CONTRIBUTING.md", "datasets/README.md"]
PAGES += sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))

_FENCE = r"^ *```(\w*)\n(.*?)^ *```$"
_PROGRAM = r"(?:fsdet|python|make) "
# What a sweep needs, for an example that leaves it out.
_REST_OF_A_SWEEP = "--base-config small --data DATA --novel airplane --config-file tfa_fc"
_REST_OF_A_SWEEP += " --shots 3 --out runs/more"


class Example(NamedTuple):
    page: str
    heading: str
    text: str
    is_python: bool = False

    @property
    def words(self):
        """Of a command, without the variables that are set before it."""
        return shlex.split(re.sub(r"^([A-Z_]+=\S+ )+", "", self.text), comments=True)

    def __str__(self):
        return f"{self.page}#{self.heading}: {'Python' if self.is_python else self.text}"


def examples(page):
    """Those in the page's code blocks, in order."""
    found, heading, variables = [], "", {}
    pattern = re.compile(rf"^#+ ([^\n]*)|{_FENCE}", re.DOTALL | re.MULTILINE)
    for title, language, block in pattern.findall((ROOT / page).read_text()):
        heading = title or heading
        if language == "python":
            found.append(Example(page, heading, block, is_python=True))
        elif language in ("sh", "bash", "shell", "console") or re.match(_PROGRAM, block):
            found += [Example(page, heading, line) for line in _commands(block, variables)]
    return found


def mentions(page):
    """The commands, whole or in part, that the page's sentences and tables name."""
    prose = re.sub(_FENCE, "", (ROOT / page).read_text(), flags=re.DOTALL | re.MULTILINE)
    spans = (" ".join(span.split()) for span in re.findall(r"`(?:\.conda/bin/)?([^`]+)`", prose))
    return [Example(page, "", span) for span in spans if re.match(_PROGRAM, span)]


def _commands(block, variables):
    for line in block.replace("\\\n", " ").splitlines():
        line = re.sub(r"\$(\w+)", lambda match: variables[match[1]], " ".join(line.split()))
        line = re.sub(r"\[(--.*?)\]", r"\1", line)  # an optional flag
        line = re.sub("^--", "fsdet sweep ... --", line)
        if assignment := re.fullmatch(r'(\w+)="([^"]*)"', line):
            variables[assignment[1]] = assignment[2]
        elif shlex.split(line, comments=True):
            yield line.replace("fsdet sweep ...", f"fsdet sweep {_REST_OF_A_SWEEP}")
