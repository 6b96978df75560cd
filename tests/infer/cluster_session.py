"""A user's session: models defined in a notebook cell, run serially, in processes and on Dask."""

import linecache
import os
import signal
import threading
import time
from pathlib import Path

import joblib

from ppl import infer

CELL = """
import dataclasses, os, pathlib, time
from ppl import model, observe, sample
from ppl.dist import Normal

@dataclasses.dataclass
class Sensor:
    sd: float

@model
def step(x, y, sensor):
    x = yield from sample(Normal(x, 1), "x")
    yield from observe(Normal(x, sensor.sd), y)
    return x

@model
def walk(ys, sensor):
    x = 0.0
    for y in ys:
        x = yield from step(x, y, sensor)
    return Sensor(x)

@model
def stalling(ys, sensor):
    if os.path.exists("stall"):
        pathlib.Path(f"busy-{os.getpid()}").touch()
        while os.path.exists("stall"):
            time.sleep(0.01)
    return (yield from walk(ys, sensor))
"""


def run_cell():
    """As a notebook does it: the source is in this process's line cache, and in no file."""
    linecache.cache["<cell 1>"] = len(CELL), None, CELL.splitlines(True), "<cell 1>"
    exec(compile(CELL, "<cell 1>", "exec"), globals())


def answer(name, backend, **keywords):
    m = globals()[name]([0.5, 1.5, 0.2, -1.0], globals()["Sensor"](0.5))
    post = infer.smc(m, 100, replicates=4, seed=1, backend=backend, **keywords)
    assert post.backend == backend
    return post.log_evidence, post.mean(), post["x"].tolist()


def kill_a_busy_worker(workers, killed):
    while not (busy := [pid for pid in workers if Path(f"busy-{pid}").exists()]):
        time.sleep(0.01)
    os.kill(busy[0], signal.SIGKILL)
    killed.append(busy[0])
    os.remove("stall")


def main():
    from distributed import Client, LocalCluster

    run_cell()
    serial = {backend: answer("walk", backend) for backend in ("python", "native")}
    assert all(answer("walk", backend, jobs=2) == serial[backend] for backend in serial)
    assert answer("walk", "native") == serial["native"]  # the classes here are as they were
    print("processes")
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=".",
        ) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert all(answer("walk", backend) == serial[backend] for backend in serial)
        print("cluster")
        workers, killed = list(client.run(os.getpid).values()), []
        Path("stall").touch()
        threading.Thread(target=kill_a_busy_worker, args=(workers, killed), daemon=True).start()
        assert answer("stalling", "python") == serial["python"]
        assert killed
        print("survived")


if __name__ == "__main__":
    main()
