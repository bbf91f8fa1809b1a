"""Builds objects in some threads, consumes them in another, and forks meanwhile."""

import hashlib
import json
import random
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor


def build(seed: int) -> tuple[list[dict[str, object]], bytes]:
    rng = random.Random(seed)
    records: list[dict[str, object]] = [
        {"id": i, "text": "x" * rng.randrange(1 << rng.randrange(1, 13)), "tags": [seed] * (i % 9)}
        for i in range(3000)
    ]
    # zlib releases the interpreter's lock, so these allocations really are concurrent.
    return records, zlib.compress(json.dumps(records).encode())


def main() -> None:
    with ThreadPoolExecutor(max_workers=6) as pool:
        for records, packed in pool.map(build, range(30)):
            text = zlib.decompress(packed)
            assert json.loads(text) == records
            # A preexec_fn makes Python use fork, and allocate in the child.
            child = subprocess.check_output(["wc", "-c"], input=text, preexec_fn=lambda: None)
            print(hashlib.sha256(text).hexdigest(), int(child))


main()
