# mypy: disable-error-code="import"
"""Sends a table of sales through CSV, then cleans, joins and pivots it with pandas."""

import io

import numpy
import pandas

ROWS = 100_000

random = numpy.random.default_rng(1)
shops = pandas.DataFrame({"shop": range(500), "region": [f"region {shop % 17}" for shop in range(500)]})
sales = pandas.DataFrame(
    {
        "shop": random.integers(500, size=ROWS),
        "article": [f" Article-{number} " for number in random.integers(2000, size=ROWS)],
        "cents": random.integers(10_000, size=ROWS),
    }
)
sales = pandas.read_csv(io.StringIO(sales.to_csv(index=False)))
sales["article"] = sales["article"].str.strip().str.lower()
joined = sales.merge(shops, on="shop").sort_values(["region", "cents"])
print(joined.pivot_table(index="article", columns="region", values="cents", aggfunc="sum").sum().sum())
