# mypy: disable-error-code="import"
"""A web app whose sessions each hold a basket, which it loads from JSON and renders to HTML."""

import json
import logging
from collections import deque
from typing import Any

import flask

Record = dict[str, Any]

# Waitress warns of each request that has to wait.
logging.getLogger("waitress.queue").setLevel(logging.ERROR)

app = flask.Flask(__name__)
page = app.jinja_env.from_string(
    "<html><h1>{{ title }}</h1>{% for record in records %}"
    "<p>{{ record['name'] }}: {{ record['tags'] | join(', ') }}</p>{% endfor %}</html>"
)
baskets: dict[int, list[Record]] = {}
audit_log: deque[str] = deque(maxlen=1000)


def make_record(number: int) -> Record:
    return {
        "name": f"article-{number * 7919 % 100003}",
        "tags": [f"tag{(number + step * 31) % 257}" for step in range(number % 6)],
        "price": {"net": number * 0.25, "currency": "EUR"},
        "description": "sturdy and light " * (number * 31 % 64),
    }


def open_basket(session: int, count: int) -> list[Record]:
    stored = json.dumps([make_record(session + number) for number in range(count)])
    baskets[session] = json.loads(stored)
    return baskets[session][:10]


def handle(session: int) -> str:
    method = flask.request.method
    audit_log.append(f"{method} {flask.request.url}")
    if method == "PUT":
        records = open_basket(session, int(flask.request.args["records"]))
    elif method == "GET":
        records = sorted(baskets[session], key=lambda record: str(record["name"]))[:100]
    else:
        records = baskets.pop(session)[:1]
    return str(page.render(title=f"Session {session}", records=records))


app.add_url_rule("/sessions/<int:session>", view_func=handle, methods=["PUT", "GET", "DELETE"])
