import re
import runpy
import shlex
import sys
from pathlib import Path

import nbformat
import pytest
from helpers import ROOT, code_blocks
from nbclient import NotebookClient

from keras_pg.runs.folder import Run
from keras_pg.runs.metrics import TAGS, curve, read_rows


@pytest.fixture
def follow(cli, monkeypatch):
    """Saves a page's first Python blocks as the files named, and runs all the rest."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(page, *files):
        files, names = list(files), {}
        for language, code in code_blocks(page):
            if language == "python" and files:
                Path(files.pop(0)).write_text(code)
            elif language == "python":
                exec(code, names)
            elif "pip install" not in code:
                for line in code.splitlines():
                    assert cli(*shlex.split(line)[1:])[0] == 0
        return names

    return run


def summary_of(name):
    return Run(Path("logs", name)).summary


def test_the_examples_of_bringing_an_environment_learn(follow):
    follow("docs/environments.md", "oven.py", "fast_oven.py")
    for folder, backend in {"oven": "gymnasium", "fast-oven": "compiled"}.items():
        assert (summary_of(folder)["backend"], summary_of(folder)["success_rate"]) == (backend, 1)


def test_a_network_and_an_algorithm_of_ones_own_learn(follow):
    follow("docs/networks.md", "mine.py")
    assert summary_of("mine")["return_mean"] > 150


def test_the_examples_of_working_on_a_policy_run(follow):
    assert follow("docs/projects.md")["run"].summary["steps"] > 0
    [curriculum] = Path("logs/Windy").iterdir()
    assert read_rows(curriculum / "metrics.csv")[-1]["curriculum/level"] == 3


def test_the_tutorial_does_what_it_says(follow):
    assert follow("docs/tutorial.md", "tank.py")["tank"].water == pytest.approx(60, abs=5)
    assert summary_of("memory")["return_mean"] > summary_of("tank")["return_mean"]
    scores = curve(read_rows(Path("logs/stronger/metrics.csv")), "evaluation/return")[1]
    assert scores[-1] > scores[0]
    assert "scalding" in summary_of("stronger")["info"]


def test_the_notebook_runs_and_shows_bars_tables_and_figures():
    notebook = nbformat.read(ROOT / "docs" / "reinforce.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300).execute()
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", ())]
    pages = "".join(data.get("text/html", "") for data in shown)
    assert (pages.count("<progress"), pages.count("<th>solved</th><td>True")) == (2, 2)
    assert sum("image/png" in data for data in shown) == 2


def test_the_settings_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "generate_settings.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"]()


def test_every_metric_is_explained():
    page = (ROOT / "docs" / "curves.md").read_text(encoding="utf-8")
    assert [tag for tag in TAGS if f"`{tag}`" not in page] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
