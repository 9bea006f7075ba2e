"""Programs that follow a released manual keep working. Each file holds one page's code, as it was released."""

from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

PAGES = sorted(Path(__file__).parent.glob("manual-*/*.txt"))


@pytest.mark.filterwarnings("ignore::UserWarning")  # advice may be added, as long as the program runs
@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name} {page.stem}")
def test_a_released_page_runs_and_its_assertions_hold(page, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "manual"}
    exec(compile(page.read_text(encoding="utf-8"), str(page), "exec"), names)
    plt.close("all")
    assert "rb" in names
