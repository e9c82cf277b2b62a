import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from accel_study import Workers, run_sweep
from accel_study.jobs import workers
from recon.plumbing.errors import InputError

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    """A scheduler on loopback, and a function that starts a worker process for it."""
    started = []

    def start_worker():
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads", "1"]
        command += ["--host", "127.0.0.1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--local-directory", tmp_path]
        started.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        return started[-1]

    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", scheduler_kwargs=quiet) as local:
        address = local.scheduler_address
        try:
            yield address, start_worker
        finally:
            for worker in started:
                worker.kill()
                worker.wait()


def test_dask_gives_the_local_results_though_a_worker_is_killed(cluster, manifest, tmp_path):
    address, start_worker = cluster
    options = {"accels": [1, 2, 3], "fraction": 0.01}
    doomed, remote = start_worker(), tmp_path / "remote"
    pool = ThreadPoolExecutor(1)
    running = pool.submit(
        run_sweep, manifest, remote, workers=Workers(scheduler=address), **options
    )
    while not any(remote.glob("work/*/*.npz")):
        assert doomed.poll() is None
        assert not running.done(), running.result()
        time.sleep(0.01)
    doomed.kill()
    doomed.wait()
    assert len(list(remote.glob("work/*/*.npz"))) < 6
    start_worker()

    done, local = running.result(timeout=600), run_sweep(manifest, tmp_path / "local", **options)
    assert done.outcome.computed == ("sim-1", "sim-2")
    pd.testing.assert_frame_equal(done.metrics, local.metrics, check_exact=True)
    assert (remote / "metrics.csv").read_bytes() == (tmp_path / "local/metrics.csv").read_bytes()


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match=f"{address}: no Dask scheduler"):
            list(Workers(scheduler=address).run([str]))
