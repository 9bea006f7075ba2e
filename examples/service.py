"""
A scoring service
=================

POST one row as a JSON object, and get its results as one. Save a compiled model, then start the service::

    RISKBOUND_MODEL=model.riskbound gunicorn --preload --workers 2 --bind 127.0.0.1:8000 examples.service:app

With ``--preload`` the model is loaded once, and the forked workers share its memory.
"""

import json
import math
import os
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import riskbound as rb

LARGEST_BODY = 1 << 20

model = rb.CompiledModel.load(os.environ["RISKBOUND_MODEL"])


def answer(request: WSGIEnvironment) -> tuple[str, dict[str, Any]]:
    if request["REQUEST_METHOD"] != "POST":
        return "405 Method Not Allowed", {"error": "POST one row as a JSON object."}
    try:
        results = model.predict_one(json.loads(request["wsgi.input"].read(LARGEST_BODY)))
    except (TypeError, ValueError) as error:
        return "400 Bad Request", {"error": str(error)}
    # JSON has no infinity, so an unbounded end of an interval goes as null.
    return "200 OK", {name: value if math.isfinite(value) else None for name, value in results.items()}


def app(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    status, content = answer(request)
    body = json.dumps(content).encode()
    start_response(status, [("Content-Type", "application/json"), ("Content-Length", str(len(body)))])
    return [body]
