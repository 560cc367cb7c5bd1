"""`alir report`: one HTML page that needs no network."""

import base64
import hashlib
import logging
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import jinja2
from msgspec.structs import asdict

from alir._version import __version__
from alir.cli.layout import count, duration
from alir.cli.report.lineage import lay_out, model_of
from alir.cli.status import ago, details_of, state_of
from alir.commands.data_tests import show_tests
from alir.commands.explain import explain
from alir.commands.output import check_output, replacing
from alir.commands.report_data import read_stored
from alir.commands.status import status
from alir.core.errors import ProjectError
from alir.core.results import ExplainResult
from alir.engine.warehouse import HISTORY
from alir.project.load import LATE, REJECTED, load_project
from alir.run.reading import Sources

log = logging.getLogger("alir")

_HERE = Path(__file__).parent
_NO_CHARTS = 'The charts need Plotly. Add it with `pip install ".[report]"` in a clone of alir.'


def write_report(folder: Path, output: Path | None, wait: float, env: str | None = None) -> Path:
    project = load_project(folder.expanduser(), env)
    path = output or project.root / (f"report.{project.env}.html" if project.env else "report.html")
    check_output(project, path)
    notices = []
    with closing(Sources(project)) as sources:
        state = status(sources, (), None, HISTORY)
        try:
            plans = explain(sources, (), wait, False)
            tests = show_tests(project, (), wait).tests
        except ProjectError as error:  # What is stored is worth seeing most when the project is broken.
            plans, tests = ExplainResult(False, {}, {}), state.tests
            notices.append(project.redact(str(error)))
    sessions = {name for name, plan in plans.models.items() if any(s.rule == "session" for s in plan.stages)}
    charts, samples = read_stored(project, sessions, wait)
    in_order = sorted(dict.fromkeys([*plans.models, *state.models]), key=lambda name: name not in charts)
    scripts = _scripts()
    if not scripts:
        log.warning("%s", _NO_CHARTS)
        notices.append(_NO_CHARTS)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters.update(
        ago=lambda moment: ago(moment, state.now),
        duration=duration,
        details=details_of,
        state=state_of,
        counted=count,
        number=lambda number: f"{number:,}",
    )
    page = environment.get_template("page.html").render(
        project=project,
        version=__version__,
        status=state,
        plans=plans,
        models=[(name, state.models[name]) for name in in_order],
        notices=notices,
        tests=sorted(tests.items(), key=lambda item: ("fail", "warn", "skipped", "pass").index(item[1].status)),
        targets={name: [t for key, t in state.published.items() if model_of(key, state) == name] for name in in_order},
        lineage=lay_out(state, plans),
        charts=charts if scripts else {},
        samples=samples,
        set_aside={n: s for n, s in samples.items() if n.endswith((LATE, REJECTED)) and s.total},
        data={"charts": [asdict(chart) for chart in charts.values()], "runs": [r.to_dict() for r in state.runs]},
        style=(_HERE / "page.css").read_text("utf-8"),
        scripts=scripts,
        allowed=" ".join(_digest(script) for script in scripts) or "'none'",
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
    return path


def _scripts() -> list[str]:
    if find_spec("plotly") is None:
        return []
    from plotly.offline import get_plotlyjs

    return [get_plotlyjs(), (_HERE / "page.js").read_text("utf-8")]


def _digest(script: str) -> str:
    """The page's policy lets only these scripts run, whatever the data holds."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
