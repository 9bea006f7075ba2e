"""Sends requests to the example service under gunicorn on loopback, and checks every answer and the memory.

Before it forks, the server trains and scores on all cores, which is what hangs OpenMP in a child. Every
thousandth request also makes its worker score a table on all cores.

    python -m benchmarks.soak --requests 100000
"""

import argparse
import http.client
import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import psutil
from xgboost import XGBRegressor

import riskbound as rb

CLIENTS = 4


def sample():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 6)), columns=list("abcdef"))
    return X, X["a"] + np.exp(X["b"] / 2) * rng.normal(size=2000)


def train():
    return rb.InvCP(XGBRegressor(), 1.0, method="cv+", conformity_score="normalized", n_jobs=2).fit(*sample())


def busy_app():
    from examples import service

    train()
    X, count = sample()[0], itertools.count()
    expected = service.model.predict(X)

    def app(request, start_response):
        if next(count) % 1000 == 0:
            assert service.model.predict(X).equals(expected)
        return service.app(request, start_response)

    return app


def ask(port, row):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("POST", "/", json.dumps(row))
        return json.loads(connection.getresponse().read())
    finally:
        connection.close()


def soak(requests, path):
    compiled, rows = train().compile(), sample()[0]
    compiled.save(path)
    cases = list(zip(rows.to_dict("records"), compiled.predict(rows).to_dict("records"), strict=True))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        command = [sys.executable, "-m", "gunicorn", "--preload", "--workers=2", f"--bind=fd://{descriptor}"]
        environment = {**os.environ, "RISKBOUND_MODEL": path, "OMP_NUM_THREADS": "2"}
        server = psutil.Popen(
            [*command, "benchmarks.soak:busy_app()"],
            env=environment,
            pass_fds=[descriptor],
            stderr=subprocess.DEVNULL,
        )

    def is_wrong(number):
        row, expected = cases[number % len(cases)]
        return ask(port, row) != expected

    try:
        wrong, start = 0, time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            for done in np.array_split(np.arange(requests), 5):
                wrong += sum(pool.map(is_wrong, done.tolist()))
                workers = {child.pid: round(child.memory_info().rss / 1e6, 1) for child in server.children()}
                print(
                    f"{done[-1] + 1:>9,} requests, {wrong} wrong, {time.perf_counter() - start:.0f} s, MB: {workers}"
                )
    finally:
        server.terminate()
        server.wait()
    return wrong


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(soak(parser.parse_args().requests, f"{folder}/model.riskbound") > 0)
