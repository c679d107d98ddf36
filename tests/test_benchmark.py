"""The benchmark's own machinery, and its cheapest groups at a toy size."""

import ast
import json

import pytest

from fsdet.errors import UserError
from tools.benchmark import __main__ as benchmark
from tools.benchmark import processes
from tools.benchmark.commands.bench import Bench
from tools.benchmark.processes import Contest, Program, last_number


@pytest.fixture(autouse=True)
def one_run_without_installed_peers(monkeypatch, tmp_path):
    monkeypatch.setattr(processes, "_MOST_RUNS", 1)
    monkeypatch.setattr(processes, "PEERS", tmp_path / "peers")


def run_groups(folder, *groups):
    status = benchmark.main(["--only", *groups, "--share", "0.002", "--json", f"{folder}/b.json"])
    return status, json.loads((folder / "b.json").read_text())["rows"]


def test_the_cheap_groups_run_and_agree_with_pycocotools(tmp_path, capsys):
    status, rows = run_groups(
        tmp_path, "usage", "inspect_coco", "eval_predictions", "eval_oriented"
    )
    assert status == 0
    compared = [row for row in rows if row["peer"]]
    assert (len(rows), len(compared)) == (7, 4)
    for row in compared:
        ours, theirs = row["results"].values()
        assert ours == pytest.approx(theirs) and ours > 0
        assert row["ratio"] == row["peer_seconds"] / row["our_seconds"]
    printed = capsys.readouterr().out
    assert all(row["work"] in printed for row in rows)


def test_the_peers_detector_finds_what_ours_does(tmp_path):
    from fsdet import Detector

    bench = Bench(tmp_path, share=0.002)
    images = bench.images(bench.paths[:1])
    bench.out.mkdir()
    bench.detectors("--predict", images)[0].run()
    theirs = [row["score"] for row in json.loads((bench.out / "found.json").read_text())]
    ours = Detector.load(bench.model).predict(bench.paths[0]).scores
    assert len(ours) > 10
    assert ours[:10] == pytest.approx(theirs[:10], rel=0.02)


def test_a_failing_group_spares_the_rows_of_the_others(tmp_path, monkeypatch, capsys):
    def failing(bench):
        return bench.rows(Program("ours", ["-c", "exit('no luck')"]))

    monkeypatch.setitem(benchmark.COMMANDS, "train", failing)
    status, rows = run_groups(tmp_path, "train", "usage")
    assert (status, [row["group"] for row in rows]) == (2, ["usage"])
    assert "no luck" in capsys.readouterr().err


def test_the_fastest_peer_is_chosen_and_a_different_result_is_named(tmp_path):
    (row,) = Contest(tmp_path / "out").rows(
        Program("ours", ["-c", "print(7)"], last_number),
        Program("slow", ["-c", "import time; time.sleep(1); print(8)"], last_number, is_peer=True),
        Program("quick", ["-c", "print(7)"], last_number, is_peer=True),
    )
    assert (row.peer, list(row.slower_peers), row.disagreeing) == ("quick", ["slow"], ("slow",))


def test_only_a_peer_sees_the_peers_packages():
    processes.PEERS.mkdir()
    (processes.PEERS / "rival.py").write_text("print('found')")
    assert Program("theirs", ["-m", "rival"], is_peer=True).run().printed == "found\n"
    with pytest.raises(UserError, match="No module named rival"):
        Program("ours", ["-m", "rival"]).run()


def test_no_peer_pays_for_importing_fsdet():
    imported = {
        getattr(node, "module", None) or node.names[0].name
        for path in (processes.ROOT / "tools/benchmark/peers").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    own = [name for name in imported if name.startswith(("fsdet", "tools"))]
    assert own and all(name.startswith("tools.benchmark.peers") for name in own)
