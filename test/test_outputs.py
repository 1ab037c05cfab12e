"""No command destroys earlier work, and files that belong together are replaced together."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest
from support import changed, contents, save

from symtrack_ros.cli.main import main
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import move_together, replacing_together
from symtrack_ros.logs.evaluation import evaluate
from symtrack_ros.nodes.graphs.flight_folder import FlightFolder
from symtrack_ros.nodes.graphs.simulation import SimulationOptions, simulation
from symtrack_ros.studies import jobs

PLAN = "plan", "hover", "--vehicle", "crazyflie"


def succeeds(*arguments):
    return main([str(argument) for argument in arguments]) == 0


@contextlib.contextmanager
def files_limited_to(size):
    """A write past `size` bytes fails, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def record_flight(folder):
    with tarfile.open(Path(__file__).parent / "released" / "bag-v1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def flight(tmp_path):
    folder = record_flight(tmp_path / "flight")
    evaluate(folder / "bag", folder)
    return folder


@pytest.mark.parametrize(
    ("option", "name"), [("--out", "a.csv"), ("--polynomials", "a.csv"), ("--preview", "a.svg")]
)
def test_plan_replaces_a_file_only_when_forced(tmp_path, refused, option, name):
    path = tmp_path / name
    path.write_text("x,y,z\n0,0,1\n")
    assert "--force" in refused(*PLAN, option, path)
    assert contents(tmp_path) == {name: b"x,y,z\n0,0,1\n"}
    assert succeeds(*PLAN, option, path, "--force")
    assert list(contents(tmp_path)) == [name]
    assert path.stat().st_size > 100


def test_a_link_is_never_written_through(tmp_path, refused):
    link, log = tmp_path / "latest.csv", tmp_path / "log.csv"
    link.symlink_to(log)
    assert "--force" in refused(*PLAN, "--out", link)
    log.write_text("mine")
    assert succeeds(*PLAN, "--out", link, "--force")
    assert (log.read_text(), link.is_symlink()) == ("mine", False)


def test_force_replaces_neither_an_input_nor_a_folder(tmp_path, refused, flight):
    vehicle = save(tmp_path / "vehicle.yaml", changed("crazyflie"))
    mapping = save(tmp_path / "mapping.yaml", {})
    save(tmp_path / "symmetry.json", changed("crazyflie"))
    (tmp_path / "gates.csv").write_text("0,0,1\n1,0,1\n")
    (tmp_path / "alias.csv").symlink_to("gates.csv")
    (tmp_path / "folder.csv").mkdir()
    before = contents(tmp_path)
    identify = "identify", flight, "--vehicle", vehicle, "--columns", mapping, "--out"
    for command in (
        ("plan", tmp_path / "alias.csv", "--vehicle", vehicle, "--out", tmp_path / "gates.csv"),
        (*PLAN, "--out", tmp_path / "new.csv", "--polynomials", flight / ".." / "new.csv"),
        (*identify, vehicle),
        (*identify, mapping),
        (*identify, flight / "bag" / "metadata.yaml"),
        ("discover", tmp_path / "symmetry.json", "--out", tmp_path),
    ):
        assert "this command also uses" in refused(*command, "--force")
    assert "is a folder" in refused(*PLAN, "--out", tmp_path / "folder.csv", "--force")
    assert contents(tmp_path) == before


def test_discover_keeps_an_earlier_group(tmp_path, refused):
    assert succeeds("discover", "D4", "--out", tmp_path)
    assert "--force" in refused("discover", "C3", "--out", tmp_path)
    assert json.loads((tmp_path / "symmetry.json").read_text())["order"] == 8


@pytest.mark.parametrize("name", ["metrics.json", "report.html"])
def test_another_programs_file_is_never_replaced(tmp_path, refused, flight, name):
    (out := tmp_path / "project").mkdir()
    (out / name).write_text('{"accuracy": 0.9}')
    assert "not written by symtrack" in refused("evaluate", flight, "--out", out)
    fly = "fly", "hover", "--policy", "crazyflie", "--out", out, "--force"
    assert "not written by symtrack" in refused(*fly)
    assert contents(out) == {name: b'{"accuracy": 0.9}'}


def test_evaluate_replaces_its_own_reports_of_either_kind(flight):
    assert succeeds("evaluate", flight, flight, "--out", flight)
    assert len(json.loads((flight / "metrics.json").read_text())["logs"]) == 2
    assert succeeds("evaluate", flight, "--out", flight)
    assert json.loads((flight / "metrics.json").read_text())["samples"] == 151


def test_a_full_disk_leaves_every_old_file(tmp_path, refused, flight):
    outputs = "--polynomials", tmp_path / "pieces.csv", "--out", tmp_path / "rows.csv"
    assert succeeds(*PLAN, *outputs)
    before = contents(tmp_path)
    with files_limited_to(100_000):  # which holds the first file of each, and not the second
        assert "too large" in refused("evaluate", flight, "--out", flight, "--start", 0.5)
        assert "too large" in refused("plan", "tour", *PLAN[2:], *outputs, "--force")
    assert contents(tmp_path) == before


def test_a_move_that_fails_part_of_the_way_is_undone(tmp_path):
    for name in "a", "b", "new a", "new c":
        (tmp_path / name).write_text(name)
    before = contents(tmp_path)
    moves = {"a": "new a", "b": "absent", "no folder/c": "new c"}
    with pytest.raises(FileNotFoundError):
        move_together({tmp_path / path: tmp_path / source for path, source in moves.items()})
    assert contents(tmp_path) == before


def test_a_file_never_takes_the_place_of_a_folder(flight):
    before = contents(flight)
    paths = flight / "metrics.json", flight / "bag"
    with pytest.raises(SymtrackError, match="is a folder"), replacing_together(paths) as scratch:
        scratch[paths[0]].touch()
    assert contents(flight) == before


@pytest.mark.parametrize("autopilot", ["", "px4"])
def test_an_earlier_flight_is_untouched_until_the_new_one_succeeds(flight, autopilot):
    before = contents(flight)
    options = {"policy": "crazyflie-rates", "mission": "hover", "autopilot": autopilot}
    graph = simulation(SimulationOptions(**options, out=str(flight), force=True))
    assert contents(flight) == before
    recording = Path(dict(graph.nodes)["recorder"]["bag"]).parent
    assert recording.parent == flight
    assert str(recording) in graph.opening()
    with pytest.raises(SymtrackError, match=f"the planner failed.* is in {recording}"):
        graph.outcome({"planner": 1})
    assert contents(flight) == before


def test_a_flight_that_is_cut_short_is_kept_beside_the_earlier_one(flight):
    before = contents(flight)
    graph = simulation(SimulationOptions(mission="tour", out=str(flight), force=True))
    recording = record_flight(Path(dict(graph.nodes)["recorder"]["bag"]).parent)
    with pytest.raises(SymtrackError, match="cut short"):
        graph.outcome({"simulator": 0})
    assert contents(flight).items() > before.items()
    assert contents(recording).keys() == before.keys()


@pytest.mark.parametrize("landed", [True, False])
def test_a_rehearsal_replaces_the_earlier_flight_only_if_it_landed(flight, landed):
    before = contents(flight)
    options = {"policy": "crazyflie-rates", "mission": "hover", "autopilot": "px4"}
    graph = simulation(SimulationOptions(**options, out=str(flight), force=True))
    summary = Path(dict(graph.nodes)["standin"]["summary"])
    record_flight(summary.parent)
    fate = {"mission_done": True, "landed": landed, "crashed": False, "faults": ""}
    save(summary, fate | {"policy_fault": "", "touchdown_speed_m_s": 0.3})
    if landed:
        assert f"Wrote {flight / 'report.html'}" in graph.outcome({"standin": 0})
        assert contents(flight).keys() == {*before, "rehearsal.json"}
        assert b"unfinished-" not in contents(flight)["report.html"]
    else:
        with pytest.raises(SymtrackError, match="did not finish"):
            graph.outcome({"standin": 0})
        assert contents(flight).items() > before.items()


def test_a_new_flight_replaces_all_of_the_old_one_and_nothing_else(tmp_path, flight):
    save(flight / "rehearsal.json", {"mission_done": True})
    (flight / "notes.txt").write_text("mine")
    archived = (flight / "bag").rename(tmp_path / "archived")
    (flight / "bag").symlink_to(archived)
    before, folder = contents(archived), FlightFolder(flight, force=True)
    (folder.recording / "bag").mkdir(parents=True)
    (folder.recording / "bag" / "bag.mcap").write_text("new")
    folder.finish()
    assert contents(flight) == {"bag/bag.mcap": b"new", "notes.txt": b"mine"}
    assert contents(archived) == before


def test_fly_keeps_a_report_that_has_no_bag_and_a_bag_that_is_not_its_own(tmp_path, flight):
    evaluate(flight, tmp_path / "report")
    with pytest.raises(SymtrackError, match="--force"):
        FlightFolder(tmp_path / "report", force=False)
    (flight / "bag" / "camera.mcap").touch()
    with pytest.raises(SymtrackError, match=r"camera\.mcap is not from a flight"):
        FlightFolder(flight, force=True)


@pytest.mark.parametrize("name", ["table.md", "learning.png", "outcomes.png", "runs/log.json"])
def test_a_study_does_not_move_into_a_folder_that_is_in_use(tmp_path, refused, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert "choose another folder" in refused("study", "faults", "--out", tmp_path)
    with pytest.raises(SymtrackError, match="choose another folder"):
        jobs.complete(None, ["a"], 1, {}, tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


WORKING = """
import sys, time
from pathlib import Path
from symtrack_ros.cli import main, study
from symtrack_ros.studies.workers import run_in_processes

def work(folder):
    (folder / "started").touch()
    time.sleep(100)

if __name__ == "__main__":
    study.run = lambda args: run_in_processes(work, [(args.out,)] * 9)
    sys.exit(main.main(["study", "faults", "--out", sys.argv[1]]))
"""


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_workers_end_with_their_parent(tmp_path, number, status):
    (script := tmp_path / "working.py").write_text(WORKING)
    command = [sys.executable, script, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as parent:
        try:
            while not (tmp_path / "started").exists():
                assert parent.poll() is None
                time.sleep(0.01)
            parent.send_signal(number)
            parent.communicate(timeout=20)  # it returns once every worker has let go of the pipe
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)
    assert parent.returncode == status
