"""Jobs on a real Dask cluster of two worker processes on loopback."""

import os
import signal
import socket
from functools import partial

import idx_files
import numpy as np
import pandas as pd
import pytest
import scenarios
import warm_processes
import xarray as xr
from labelled_sets import write_folder

import featrace as ft
from featrace.accuracy.extractors import Sampling
from featrace.base import jobs
from featrace.base.files import cache_folder
from featrace.cli import main
from featrace_book.formula import searches
from featrace_book.formula.meta_dataset import build_meta_dataset
from featrace_book.jobs import run_resumable
from featrace_book.mnist import runs as mnist
from featrace_book.paths import PROJECT_ROOT

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")

X, PREDICTIONS, LABELS = scenarios.plain(np.random.default_rng(0), features=5, steps=9)
PREDICTIONS[4:] += X[:, 0]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return str(idx_files.write_sets(tmp_path_factory.mktemp("data")))


@pytest.fixture(scope="module")
def client(tmp_path_factory, data):
    """The workers have a cache of their own, as they would on another machine."""
    environment = {"FEATRACE_CACHE": str(tmp_path_factory.mktemp("workers")), "FEATRACE_DATA": data}
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 100, "env": environment}
    options["scheduler_kwargs"] = {"allowed_failures": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        pytest.MonkeyPatch.context() as patch,
        dask.config.set({"distributed.worker.multiprocessing-method": warm_processes.start_method()}),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        patch.delenv("FEATRACE_CLUSTER", raising=False)
        yield client


def on_cluster(client, work):
    """The result of ``work``, once it is certain that the workers did it."""
    client.wait_for_workers(2)
    with distributed.get_task_stream(client) as stream, ft.cluster(client):
        result = work()
    assert stream.data
    return result


def without_times(entry):
    return entry.drop_vars("seconds", errors="ignore")


@pytest.mark.parametrize("protocol", ["robust", "paper"])
def test_the_steps_of_a_grid(client, protocol):
    work = partial(ft.feature_usage, X, PREDICTIONS, LABELS, protocol=protocol, seed=3)
    xr.testing.assert_identical(on_cluster(client, work).data, work().data)


def test_a_grid_outlives_a_killed_worker(client, tmp_path):
    """The first job to start on a worker is killed there, with the whole process."""
    killed = tmp_path / "killed"

    class KillOnce(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing" and not killed.exists():
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL if os.name == "posix" else signal.SIGTERM)

    work = partial(ft.feature_usage, X, PREDICTIONS, LABELS)
    before = set(client.run(os.getpid).values())
    client.register_plugin(KillOnce(), name="kill")
    result = on_cluster(client, work)
    client.wait_for_workers(2)
    client.unregister_worker_plugin("kill")
    assert set(client.run(os.getpid).values()) != before
    xr.testing.assert_identical(result.data, work().data)


def test_results_come_in_order_though_a_worker_dies_after_some(client, tmp_path):
    def job(number):
        if number == 5 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return number, os.getpid()

    results = on_cluster(client, lambda: list(jobs.run_jobs([partial(job, n) for n in range(9)], "")))
    assert (tmp_path / "died").exists()
    assert [number for number, _ in results] == list(range(9))
    assert os.getpid() not in {process for _, process in results}


def test_a_job_that_kills_every_worker_is_an_error_and_no_hang(client):
    with pytest.raises(ChildProcessError, match=r"gave up a job.*died"), ft.cluster(client):
        list(jobs.run_jobs([partial(os._exit, 1)], ""))


def test_a_failing_job_raises_its_own_error_and_finished_ones_are_kept(client, tmp_path):
    named = {"bad": partial(int, "one"), "good": partial(int, "1")}
    with pytest.raises(ValueError, match="invalid literal"):
        on_cluster(client, partial(run_resumable, named, tmp_path, ""))
    swapped = {"good": partial(int, "never run"), "bad": partial(int, "2")}
    assert run_resumable(swapped, tmp_path, "") == {"good": 1, "bad": 2}


@pytest.mark.filterwarnings("ignore:.*not the official MNIST")
def test_seeds(client, data, monkeypatch):
    monkeypatch.setenv("FEATRACE_DATA", data)
    work = partial(mnist.training_runs, [([3, 8], 0), ([3, 8], 1), ([8, 3], 0)], epochs=1)
    remote = on_cluster(client, work)
    assert len(list((cache_folder() / "recorded").iterdir())) == 2
    assert [run.attrs["origin"] for run in work()] == ["cached"] * 3
    for theirs, ours in zip(remote, work(reuse=False), strict=True):
        xr.testing.assert_allclose(
            theirs["log_odds"], ours["log_odds"], atol=1e-3
        )  # torch's threads may differ
    assert abs(remote[0]["log_odds"] - remote[1]["log_odds"]).mean() > 1e-2


def test_the_cells_of_a_meta_dataset(client, tmp_path):
    extractors = ["descriptor:colors", "descriptor:hog"]
    work = partial(build_meta_dataset, [write_folder(tmp_path / "set")], extractors, Sampling(size=32))
    remote, local = (
        result.table.filter(regex="^(?!seconds)") for result in (on_cluster(client, work), work())
    )
    pd.testing.assert_frame_equal(remote, local)


def test_symbolic_searches(client):
    work = partial(searches.genetic_runs, runs=3, population=30, generations=2, seed=0, reuse=False)
    xr.testing.assert_equal(without_times(on_cluster(client, work)), without_times(work()))


def test_the_command_line_takes_an_address(client, tmp_path, monkeypatch):
    monkeypatch.setenv("FEATRACE_CLUSTER", "")
    command = ["analyze", str(PROJECT_ROOT / "examples" / "predictions.csv"), "--label", "label"]
    command += ["--predictions", "epoch_1*", "--out"]
    assert main([*command, str(tmp_path / "local")]) == 0
    with distributed.get_task_stream(client) as stream:
        assert main([*command, str(tmp_path / "remote"), "--cluster", client.scheduler.address]) == 0
    assert stream.data
    assert (tmp_path / "remote" / "usage.csv").read_text() == (tmp_path / "local" / "usage.csv").read_text()


def test_a_result_is_saved_while_a_client_is_the_default(client, tmp_path):
    usage = ft.feature_usage(X, PREDICTIONS[0], LABELS)
    with distributed.Client(client.scheduler.address):
        usage.save(tmp_path / "usage.nc")
    xr.testing.assert_equal(ft.load(tmp_path / "usage.nc").data, usage.data)


def test_none_keeps_the_jobs_here(client):
    with ft.cluster(client), ft.cluster(None):
        assert list(jobs.run_jobs([os.getpid], "")) == [os.getpid()]


def test_a_wrong_cluster_is_named(monkeypatch):
    with pytest.raises(ValueError, match="A cluster is an address"), ft.cluster(8786):
        pass
    monkeypatch.setattr(jobs, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:  # bound, so that nothing else has the port, but not listening
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with (
            pytest.raises(ConnectionError, match=f"No Dask scheduler answers at {address}"),
            ft.cluster(address),
        ):
            pass
