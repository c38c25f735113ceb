import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
from helpers import ROOT, code_blocks

from keras_pg.runs.folder import Run
from keras_pg.runs.metrics import TAGS


def test_the_examples_of_bringing_an_environment_learn(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    files = iter(["oven.py", "fast_oven.py"])
    for language, code in code_blocks("docs/environments.md"):
        if language == "python":
            Path(next(files)).write_text(code)
        else:
            assert cli(*shlex.split(code)[1:])[0] == 0
    for folder, backend in {"oven": "gymnasium", "fast-oven": "compiled"}.items():
        summary = Run(Path("logs", folder)).summary
        assert (summary["backend"], summary["success_rate"]) == (backend, 1)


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
