from contextlib import nullcontext

import pytest
from PIL import Image

import deepsym
from deepsym.api import demo
from domains.simulation import recording


def test_short_demo_writes_all_outputs_and_overwrites_only_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "MAX_FRAMES", 2)
    monkeypatch.setattr(demo, "MAX_WORKER_COUNT", 1)
    (tmp_path / "notes.txt").write_text("mine")
    messages = []

    def run_demo(on_progress):
        return demo.run_demo(
            tmp_path, 0, messages.append, lambda: nullcontext(on_progress), interactions=75
        )

    def raise_interrupt(*stage):
        raise KeyboardInterrupt

    result = run_demo(lambda *stage: None)
    assert ("the tower stands" in "".join(messages)) == result.built
    assert deepsym.load(tmp_path / "model").log == deepsym.read_log(tmp_path / "log.parquet")
    assert "(define (domain" in (tmp_path / "pddl" / "domain.ppddl").read_text()
    assert "The run" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert Image.open(tmp_path / "arm.gif").format == "GIF"
    assert (tmp_path / "notes.txt").read_text() == "mine"

    # A second demo starts to collect, unless an output of the first has been modified.
    with pytest.raises(KeyboardInterrupt):
        run_demo(raise_interrupt)
    (tmp_path / "pddl" / "domain.pddl").write_text("; edited")
    with pytest.raises(deepsym.DeepsymError, match=r"domain\.pddl is not as a demo left it"):
        run_demo(raise_interrupt)
