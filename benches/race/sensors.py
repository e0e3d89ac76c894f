"""Quartiles of three sensors with a billion generated readings each, as DataFu's authors took them.

Exits 1 if a median is off by more than 0.01, or memory reaches 200 MB.
"""

import argparse
import sys
from pathlib import Path

from race import print_header, print_row
from single import Run, run

MEANS, DEVIATIONS = [60, 50, 40], [5, 10, 3]


def per_sensor(values: list[int]) -> str:
    return f"CASE value % 3 WHEN 0 THEN {values[0]}.0 WHEN 1 THEN {values[1]}.0 ELSE {values[2]}.0 END"


def measure(dfu: Path, aggregate: str, readings: int) -> Run:
    normal = "sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())"
    reading = f"{per_sensor(MEANS)} + {per_sensor(DEVIATIONS)} * {normal}"
    source = f"SELECT value % 3 AS sensor, {reading} AS reading FROM range({3 * readings})"
    result = run(
        dfu, f"SELECT q FROM (SELECT sensor, {aggregate} AS q FROM ({source}) GROUP BY sensor) ORDER BY sensor"
    )
    if result.status:
        sys.exit(result.output)
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dfu", type=Path, default=Path("target/release/dfu"))
    parser.add_argument("--readings", type=int, default=1_000_000_000, help="per sensor")
    parser.add_argument("--exact", type=int, default=50_000_000, help="per sensor, beside exact median")
    args = parser.parse_args()
    sketch = "streaming_quantile(reading, [0.25, 0.5, 0.75])[2]"
    full = measure(args.dfu, sketch, args.readings)
    errors = [abs(median - mean) for [median], mean in zip(full.rows(), MEANS, strict=True)]
    print_header(["aggregate", "readings per sensor", "seconds", "MB"])
    print_row(["streaming_quantile", f"{args.readings:,}", f"{full.seconds:.1f}", full.mb])
    for aggregate in (sketch, "median(reading)", "sum(reading)"):
        result = measure(args.dfu, aggregate, args.exact)
        print_row([aggregate.split("(")[0], f"{args.exact:,}", f"{result.seconds:.1f}", result.mb])
    print("\nThe medians are off by", ", ".join(f"{error:.4f}" for error in errors))
    return int(max(errors) > 0.01 or full.mb >= 200)


if __name__ == "__main__":
    sys.exit(main())
