#!/bin/sh
# Gates a migration from a CSV export to Parquet. Run it from the repository's root, with dfu on the PATH.
set -eu
planes="$PWD/examples/data/planes.parquet"
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"

# The old system exports names in capitals, and pads the manufacturer.
dfu --table planes="$planes" --format csv -c "
  SELECT tailnum AS \"TAILNUM\", year AS \"BUILT\", rpad(manufacturer, 30) AS \"MANUFACTURER\", seats * 1.1 AS \"WEIGHT\"
  FROM planes" > export.csv
dfu --table planes="$planes" -c "
  COPY (SELECT tailnum, year::SMALLINT AS year, manufacturer, (seats * 1.1)::DECIMAL(6, 1) AS weight FROM planes)
  TO 'planes.parquet'" > /dev/null

echo "The first try:"
dfu diff export.csv planes.parquet --key tailnum --rename built=year --examples 1 || echo "The status is $?."

echo
echo "The gate:"
dfu diff export.csv planes.parquet --key tailnum --rename built=year \
    --trim manufacturer --relative-tolerance weight=1e-15 --ignore-types
