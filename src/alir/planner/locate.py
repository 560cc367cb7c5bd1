"""Pointing an engine's error at the user's file."""

import re

from alir.planner.tokens import line_of, tokenize
from alir.project.load import Model


def locate(model: Model, message: str, *, has_line: bool = True) -> str:
    """An engine's error, with the model's file and line in front."""
    problem = re.split(r"\n+LINE \d+:", message)[0].strip()
    problem = re.sub(r',? ?"_alir\w*"', "", re.sub(r"^\w[\w ]* Error: ", "", problem)).replace("\n", "\n  ")
    lines = model.text.split("\n")
    found = re.search(r"\nLINE (\d+):", message)
    if not has_line:
        return f"{model.file}: {problem}"
    quoted = re.search(r'"([^"]+)"', problem)
    guess = next((t for t in tokenize(model.text) if quoted and t.name == quoted[1].lower()), None)
    line = int(found[1]) if found else line_of(model.text, guess.start if guess else len(model.text.rstrip()))
    line = min(line, len(lines))
    return f"{model.file}, line {line}: {problem}\n    {lines[line - 1].strip()}"
