"""Time pagerank beside NetworKit and igraph, from a Parquet file of edges to the ranks."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import igraph
import networkit
import numpy as np
import pyarrow.parquet as pq
from data import skewed, write
from race import agree, print_header, print_row
from single import run

TOLERANCE = 1e-10
# The highest rank, and a sum that any wrong rank would change.
SUMMARY = "SELECT max(rank), sum(rank * rank)"


def generate(folder: Path, edges: int) -> None:
    """Skewed links, most of them local so that ranks settle as slowly as on the web."""
    rng, nodes = np.random.default_rng(1), edges // 10
    source = skewed(rng, nodes, edges, 1.5)
    near = source // 1000 * 1000 + skewed(rng, 1000, edges, 3)
    target = np.where(rng.random(edges) < 0.9, near, skewed(rng, nodes, edges, 3))
    # Numbered from 0 with no gap, which spares the peers a step that pagerank still takes.
    distinct, ends = np.unique(np.concatenate([source, target]), return_inverse=True)
    ends = rng.permutation(len(distinct))[ends]
    write(folder, "edges", {"a": ends[:edges], "b": ends[edges:]})
    small = {name: rng.integers(0, 5, edges) for name in "ab"}
    write(folder, "graphs", {"g": rng.integers(0, nodes, edges), **small})


def with_networkit(source: np.ndarray, target: np.ndarray) -> list[float]:
    graph = networkit.Graph(int(max(source.max(), target.max())) + 1, directed=True)
    graph.addEdges((source.astype(np.uint64), target.astype(np.uint64)))
    sinks = networkit.centrality.SinkHandling.DistributeSinks
    ranking = networkit.centrality.PageRank(graph, damp=0.85, tol=TOLERANCE, distributeSinks=sinks)
    ranking.norm = networkit.centrality.Norm.L1_NORM
    return list(ranking.run().scores())


def with_igraph(source: np.ndarray, target: np.ndarray) -> list[float]:
    # Its solver, PRPACK, has this tolerance built in.
    return list(igraph.Graph(edges=np.column_stack([source, target]), directed=True).pagerank(damping=0.85))


def time_peer(rank: Callable[[np.ndarray, np.ndarray], list[float]], path: Path) -> tuple[float, list[float]]:
    start = time.perf_counter()
    ranks = np.array(rank(*(column.to_numpy() for column in pq.read_table(path).columns)))
    return time.perf_counter() - start, [ranks.max(), ranks @ ranks]


def time_dfu(dfu: Path, path: Path, options: str) -> tuple[float, list[float]]:
    sql = f"{SUMMARY} FROM pagerank(edges, source => a, target => b, tolerance => {TOLERANCE}{options})"
    result = run(dfu, sql, [f"--table=edges={path}"])
    return result.seconds, result.rows()[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the edges")
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--dfu", type=Path, default=Path("target/release/dfu"))
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    generate(args.folder, args.edges)
    path, runs = args.folder / "edges.parquet", range(args.runs)
    best = {
        "NetworKit": min(time_peer(with_networkit, path) for _ in runs),
        "igraph": min(time_peer(with_igraph, path) for _ in runs),
        "dfu": min(time_dfu(args.dfu, path, "") for _ in runs),
    }
    many, _ = min(time_dfu(args.dfu, args.folder / "graphs.parquet", ", graph => g") for _ in runs)
    print_header([*best, f"dfu, {args.edges // 10} small graphs"])
    print_row(f"{seconds:.2f} s" for seconds in [*(seconds for seconds, _ in best.values()), many])
    answers = [answer for _, answer in best.values()]
    if not agree(answers, 1e-6):
        print(f"ANSWERS DIFFER {answers}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
