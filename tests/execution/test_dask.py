import os
import signal
import time
import urllib.error
import urllib.request

import psutil
import pytest
from distributed import Client, LocalCluster

import jetsieve as js
from jetsieve.execution.dask_workers import dask_workers
from jetsieve.execution.local_cluster import local_cluster
from support import BOOSTED, TTBAR, assert_same_histograms, cli, run

TT = {"ttbar": [TTBAR]}


@pytest.fixture(scope="module")
def client():
    with local_cluster(2, None, "cpu") as client:
        yield client


def test_two_workers_give_the_same_for_both_jobs(client, result, study):
    found = run(
        js.PileupProcessor(save_columns=True, device="cpu"), TT, client=client, chunk_size=111
    )
    assert_same_histograms(found, result)
    assert found.columns.to_pydict() == result.columns.to_pydict()
    assert_same_histograms(
        run(js.DecorrelationProcessor(device="cpu"), BOOSTED, client=client, chunk_size=4000), study
    )
    assert not any(
        "jetsieve" in name
        for names in client.run(lambda dask_worker: list(dask_worker.plugins)).values()
        for name in names
    )


def test_the_command_takes_a_schedulers_address_or_a_number_of_workers(client, result, tmp_path):
    for name, options in (
        ("a", ["--scheduler", client.scheduler.address]),
        ("b", ["--workers", 3]),
    ):
        assert (
            cli(
                "run",
                "pileup",
                TTBAR,
                *options,
                "--chunk-size",
                200,
                "--device",
                "cpu",
                "--no-figures",
                "-o",
                tmp_path / name,
            ).exit_code
            == 0
        )
        assert_same_histograms(js.load_result(tmp_path / name), result)


def test_a_users_own_threaded_client(result):
    options = {
        "processes": False,
        "threads_per_worker": 3,
        "dashboard_address": "127.0.0.1:0",
        "protocol": "tcp://",
    }
    with (
        LocalCluster(n_workers=1, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        assert_same_histograms(
            run(js.PileupProcessor(device="cpu"), TT, client=client, chunk_size=50), result
        )


def test_our_cluster_listens_on_loopback_only_serves_no_page_and_shares_out_the_cores(client):
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    listening = [
        c.laddr for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN
    ]
    assert {address.ip for address in listening} == {"127.0.0.1"}
    ports = [
        client.cluster.scheduler.http_server.port,
        *client.run(lambda dask_worker: dask_worker.http_server.port).values(),
    ]
    for port in ports:
        for page in ("health", "status", "metrics"):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    f"http://127.0.0.1:{port}/{page}"
                )
    threads = client.run(lambda: int(os.environ["OMP_NUM_THREADS"]))
    assert sum(threads.values()) <= max(os.cpu_count(), 2)


def test_our_errors_come_back_as_they_are(client):
    with pytest.raises(js.InputError, match="no branch nothing"):
        run(js.PileupProcessor(select_events=lambda events: events.nothing), TT, client=client)


def test_another_version_on_a_worker_is_refused(client, monkeypatch):
    from jetsieve.execution.result import versions

    monkeypatch.setattr(
        "jetsieve.execution.dask_workers.versions", lambda: versions() | {"jetsieve": "99"}
    )
    with pytest.raises(js.InputError, match="this process has 99"):
        run(js.PileupProcessor(), TT, client=client)


def test_a_killed_worker_changes_nothing(client, result, tmp_path):
    def die_once(events):
        if events.start == 700 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return events.event > 0

    found = run(
        js.PileupProcessor(select_events=die_once, device="cpu"), TT, client=client, chunk_size=100
    )
    assert (tmp_path / "died").exists()
    assert_same_histograms(found, result)


def test_the_watch_goes_on_while_an_answer_is_being_fetched(client, tmp_path):
    sending, release = tmp_path / "sending", tmp_path / "release"

    class Stuck:
        def __reduce__(self):
            sending.touch()
            deadline = time.monotonic() + 20
            while not release.exists() and time.monotonic() < deadline:
                time.sleep(0.05)
            return int, ()

    def watch():
        if sending.exists():
            release.touch()
            raise LookupError

    with dask_workers(client, js.PileupProcessor(device="cpu"), watch) as workers:
        answers = workers.map(lambda *_: Stuck(), [0])
        with pytest.raises(LookupError):
            next(answers)
