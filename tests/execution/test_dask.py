import importlib
import logging
import os
import signal
import sys
import threading
import time
import urllib.error
import urllib.request

import cloudpickle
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
        if events.metadata["entrystart"] == 700 and not (tmp_path / "died").exists():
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


@pytest.fixture
def on_warning():
    """`on_warning(act, times)` calls `act` at that many warnings, or else after a long silence."""
    warnings, enough, threads = [], threading.Event(), []

    class Listener(logging.Handler):
        times = 1

        def emit(self, record):
            warnings.append(record.getMessage())
            if len(warnings) >= self.times:
                enough.set()

    def start(act, times=1):
        listener.times = times
        threads.append(threading.Thread(target=lambda: (enough.wait(20), act())))
        threads[-1].start()
        return warnings

    listener = Listener(logging.WARNING)
    logging.getLogger("jetsieve").addHandler(listener)
    yield start
    logging.getLogger("jetsieve").removeHandler(listener)
    for thread in threads:
        thread.join()


def test_a_scheduler_without_workers_says_so_and_goes_on_when_one_joins(
    result, on_warning, monkeypatch
):
    monkeypatch.setattr("jetsieve.execution.dask_workers._LATER_REMINDERS", 0, raising=False)
    options = {"processes": False, "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        warnings = on_warning(lambda: cluster.scale(1), times=2)
        found = run(js.PileupProcessor(device="cpu"), TT, client=client)
        assert len(warnings) >= 2
        assert f"{cluster.scheduler_address} has no workers" in warnings[0]
    assert_same_histograms(found, result)


def test_a_frozen_worker_does_not_hold_up_the_start_in_silence(client, on_warning):
    frozen = min(client.run(os.getpid).values())
    os.kill(frozen, signal.SIGSTOP)
    warnings = on_warning(lambda: os.kill(frozen, signal.SIGCONT))
    with dask_workers(client, js.PileupProcessor(device="cpu")) as workers:
        assert list(workers.map(lambda _, item: 2 * item, [1])) == [(1, 2)]
    assert "workers to answer" in warnings[0]


@pytest.fixture
def my_cuts(tmp_path, monkeypatch):
    """A module that only this process can import."""
    (tmp_path / "my_cuts.py").write_text("def even(events): return events.event % 2 == 0")
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("my_cuts")
    del sys.modules["my_cuts"]


def test_a_module_that_workers_lack_is_named_and_the_cure_works(client, my_cuts, capfd):
    def count(processor, _):
        return processor.even.__name__

    processor = js.PileupProcessor(device="cpu")
    processor.even = my_cuts.even
    for sent, function in ((processor, count), (None, my_cuts.even)):
        with (
            pytest.raises(js.InputError, match=r"no module 'my_cuts'.*by_value\(my_cuts\)"),
            dask_workers(client, sent) as workers,
        ):
            list(workers.map(function, [0]))
    assert "Traceback" not in capfd.readouterr().err
    cloudpickle.register_pickle_by_value(my_cuts)
    try:
        with dask_workers(client, processor) as workers:
            assert list(workers.map(count, [0])) == [(0, "even")]
    finally:
        cloudpickle.unregister_pickle_by_value(my_cuts)


def test_a_function_that_cannot_be_pickled_gives_one_message(client):
    lock = threading.Lock()

    def select_events(events):
        with lock:
            return events.event > 0

    with pytest.raises(js.InputError, match=r"cannot be sent to another process .*lock"):
        run(js.PileupProcessor(select_events=select_events), TT, client=client)


def test_a_worker_unpickles_the_processor_once(client):
    def note(processor, _):
        processor.append(0)
        return os.getpid(), len(processor)

    with dask_workers(client, []) as workers:
        answers = [answer for _, answer in workers.map(note, range(8))]
    assert len(set(answers)) == 8


def test_a_closed_client_gives_one_message(client):
    closed = Client(client.scheduler.address, set_as_default=False)
    closed.close()
    with pytest.raises(js.InputError, match="not connected"):
        run(js.PileupProcessor(), TT, client=closed)
