"""Types a session into the shell in tmux, and draws the screen as docs/shell.svg.

python benches/shell/picture.py target/release/dfu
"""

import argparse
import re
import subprocess
import tempfile
import time
from html import escape
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COLUMNS, ROWS = 80, 60
CELL_WIDTH, LINE_HEIGHT, MARGIN = 8.4, 18, 16
PROMPT = "dfu>"
# What is typed, and what the screen then ends with.
SESSION = [
    ("SELECT * FROM flights\rWHERE origin = 'JFK' ORDER BY dep_delay DESC NULLS LAST LIMIT 4;\r", r" s\)\ndfu>"),
    ("\\x\r", r"is on\ndfu>"),
    ("SELECT * FROM 'planes.parquet' ORDER BY seats DESC, tailnum LIMIT 1;\r", r" s\)\ndfu>"),
    ("SELECT * FROM dedup(flights, key => tailnum, \t\t", r"=>\ndfu> .*tailnum,"),
]


def capture(dfu: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:

        def tmux(*arguments: str) -> str:
            command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{scratch}/socket", *arguments]
            return subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout

        def wait_for(ending: str) -> str:
            for _ in range(300):
                time.sleep(0.1)
                screen = tmux("capture-pane", "-p").rstrip()
                if re.search(ending + r"\Z", screen):
                    return screen
            raise TimeoutError(f"the screen does not end with {ending}:\n{screen}")

        shell = ["env", f"XDG_STATE_HOME={scratch}", str(dfu), "--table", "flights=flights.parquet"]
        tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), "-c", str(ROOT / "examples/data"), *shell)
        try:
            screen = wait_for(PROMPT)
            for keys, ending in SESSION:
                tmux("send-keys", "-l", keys)
                screen = wait_for(ending)
            return screen.splitlines()
        finally:
            tmux("kill-server")


def draw(lines: list[str]) -> str:
    """The picture has its own background, and so reads the same on light and dark pages."""
    width, height = round(COLUMNS * CELL_WIDTH) + 2 * MARGIN, len(lines) * LINE_HEIGHT + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"',
        ' role="img" font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="14" fill="#e6edf3">',
        "<title>A session in the shell of dfu</title>",
        f'<rect x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="8" fill="#161b22" stroke="#6e7681"/>',
    ]
    for row, line in enumerate(lines):
        if line:
            y, length = MARGIN + 13 + row * LINE_HEIGHT, len(line) * CELL_WIDTH
            # A fixed length keeps the columns in line in any monospaced font.
            place = f'x="{MARGIN}" y="{y}" textLength="{length:g}"'
            parts.append(f'<text {place} xml:space="preserve">{escape(line, quote=False)}</text>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dfu", type=Path)
    (ROOT / "docs/shell.svg").write_text(draw(capture(parser.parse_args().dfu.resolve())), encoding="utf-8")


if __name__ == "__main__":
    main()
