#!/bin/sh
# Publishes a week of late flights from feed/ to late/. The week ends yesterday, or on the day given.
# docs/incremental.md shows how to make the feed.
set -e

dfu incremental run -f "$(dirname "$0")/nightly.sql" --table flights=feed/ --param minutes=15 \
    --window 'last 7 days' --end "${1:-yesterday}" --state late/ --publish late/
dfu incremental gc --state late/
