"""Write the synthetic input files of docs/recipes.md into the current directory."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet

# Typical days since the last order, orders and spend; then the shares of web, store and app.
SEGMENTS = [
    ((8, 24, 2400), (0.2, 0.1, 0.7)),
    ((35, 7, 420), (0.7, 0.2, 0.1)),
    ((240, 2, 70), (0.3, 0.6, 0.1)),
]
TOPICS = {
    "billing": ["invoice", "refund", "card", "charge"],
    "delivery": ["parcel", "courier", "address", "tracking"],
    "account": ["password", "login", "profile", "email"],
    "returns": ["size", "exchange", "label", "warranty"],
}
HOURS = np.array([0, 1, 2, 4, 8, 12, 18, 24])


def generate_customers(count: int, rng: np.random.Generator) -> Iterator[list[Any]]:
    for number in range(1, count + 1):
        medians, channel_shares = SEGMENTS[rng.choice(3, p=[0.15, 0.5, 0.35])]
        days, orders, spend = medians * rng.lognormal(0, 0.35, 3)
        channel = rng.choice(["web", "store", "app"], p=channel_shares)
        yield [f"C{number:05d}", round(days), max(1, round(orders)), round(spend, 2), channel]


def generate_tickets(count: int, rng: np.random.Generator) -> pyarrow.Table:
    topics = rng.integers(len(TOPICS), size=count)
    vectors = rng.normal(size=(len(TOPICS), 96))[topics] + rng.normal(0, 1.2, (count, 96))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    words = [rng.permutation(list(TOPICS.values())[topic])[:2] for topic in topics]
    return pyarrow.table(
        {
            "id": np.arange(count),
            "subject": [f"Question about {first} and {second}" for first, second in words],
            "embedding": list(vectors.astype(np.float32)),
        }
    )


def generate_genes(count: int, rng: np.random.Generator) -> Iterator[list[Any]]:
    responses = [np.exp(-HOURS / 3), HOURS / 24, np.exp(-((HOURS - 6) ** 2) / 18)]
    responses.append(-responses[-1])
    for number in range(1, count + 1):
        signal = responses[rng.integers(4)] * rng.uniform(0.3, 3)
        values = rng.normal(8, 2) + signal + rng.normal(0, 0.2, len(HOURS))
        yield [f"gene{number}", *values.round(3)]


def write_csv(path: str, header: Sequence[str], rows: Iterable[list[Any]]) -> None:
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def main() -> None:
    rng = np.random.default_rng(0)
    header = ["customer_id", "days_since_order", "orders", "spend", "channel"]
    customers = list(generate_customers(2500, rng))
    write_csv("customers.csv", header, customers[:2000])
    write_csv("new_customers.csv", header, customers[2000:])
    pyarrow.parquet.write_table(generate_tickets(2000, rng), "tickets.parquet")
    write_csv("expression.csv", ["gene", *(f"{h}h" for h in HOURS)], generate_genes(1200, rng))


if __name__ == "__main__":
    main()
