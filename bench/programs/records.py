"""Builds records, sends them through JSON, and indexes them, as a web service might."""

import json
from collections import defaultdict
from typing import Any


def make_record(number: int) -> dict[str, Any]:
    return {
        "id": number,
        "name": f"user-{number * 7919 % 100003}",
        "tags": [f"tag{(number + step * 31) % 257}" for step in range(number % 6)],
        "place": {"city": f"city{number % 499}", "position": (number * 0.5, number * 0.25)},
    }


def index_by_tag(records: list[dict[str, Any]]) -> dict[str, list[str]]:
    index: dict[str, list[str]] = defaultdict(list)
    for record in records:
        for tag in record["tags"]:
            index[tag].append(record["name"].upper())
    return {tag: sorted(names) for tag, names in index.items()}


total = 0
for start in range(0, 60_000, 10_000):
    text = json.dumps([make_record(number) for number in range(start, start + 10_000)])
    total += sum(len(" ".join(names).split("-")) for names in index_by_tag(json.loads(text)).values())
print(total)
