//! One step of the power iteration, for any run of nodes.

use std::ops::Range;

use datafusion::common::{Result, ScalarValue};

use super::edges::{BIAS, Edges, WEIGHT};
use crate::common::kernels::ByGroup;
use crate::udf::Call;

#[derive(Debug, Clone, Copy)]
pub(super) struct Settings {
    damping: f64,
    pub tolerance: f64,
    pub max_iterations: usize,
    spreads_dangling: bool,
}

impl Settings {
    pub fn of(call: &Call) -> Result<Self> {
        let flag =
            |value: &ScalarValue| if let ScalarValue::Boolean(flag) = value { *flag } else { None };
        let damping = call.number(4, "be a number from 0 to 1", |x| (0.0..=1.0).contains(&x))?;
        Ok(Self {
            damping: damping.unwrap_or_default(),
            tolerance: call
                .number(5, "be a number of at least 0", |x| x >= 0.0)?
                .unwrap_or_default(),
            max_iterations: call.count(6)?.unwrap_or_default(),
            spreads_dangling: call.constant(7, "be true or false", flag)?.unwrap_or_default(),
        })
    }
}

/// One graph or many, each with a run of node numbers to itself.
#[derive(Debug)]
pub(super) struct Graphs {
    pub nodes: Nodes,
    /// The sources of each node's incoming edges.
    incoming: ByGroup<u32>,
    /// Each such edge's part of its source's weight. Empty if all weigh 1.
    parts: Vec<f64>,
}

/// What a step needs beside the edges.
#[derive(Debug)]
pub(super) struct Nodes {
    pub settings: Settings,
    /// What a node's rank is multiplied by before it is sent. 0 if it has no way out.
    scales: Vec<f64>,
    /// Each node's chance of being jumped to.
    jumps: Vec<f64>,
}

/// Sums over the nodes of a step.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Totals {
    pub change: f64,
    /// The rank of the nodes with no way out.
    pub dangling: f64,
}

/// An edge's part of its source's weight.
pub(super) fn part_of(weight: f64, out: f64) -> f64 {
    if weight > 0.0 { weight / out } else { 0.0 }
}

impl Graphs {
    /// At most what [`Graphs::new`] allocates for the edges.
    pub fn bytes_for(edges: &Edges) -> usize {
        edges.sources.len() * size_of::<u32>() + edges.weights.len() * size_of::<f64>()
    }

    /// `bounds` is where each graph's nodes start, and where the last one's end.
    pub fn new(call: &Call, edges: Edges, bounds: &[usize]) -> Result<Self> {
        let Edges { sources, targets, weights, biases } = edges;
        let count = bounds.last().copied().unwrap_or(0);
        let mut out = vec![0.0; count];
        for (edge, source) in sources.iter().enumerate() {
            out[*source as usize] += weights.get(edge).unwrap_or(&1.0);
        }
        let nodes = Nodes::new(call, &out, !weights.is_empty(), biases, bounds)?;
        let by_target = targets.iter().map(|target| *target as usize);
        let parts = weights.iter().zip(&sources);
        let parts = parts.map(|(weight, source)| part_of(*weight, out[*source as usize]));
        let parts = ByGroup::new(count, by_target.clone().zip(parts)).items;
        let incoming = ByGroup::new(count, by_target.zip(sources.iter().copied()));
        Ok(Self { nodes, incoming, parts })
    }

    /// Cuts all nodes into runs with about `work` edges and nodes each.
    pub fn blocks(&self, work: usize) -> Vec<Range<usize>> {
        let (mut blocks, mut start, bounds) = (Vec::new(), 0, &self.incoming.bounds);
        for end in 1..bounds.len() {
            if bounds[end] - bounds[start] + end - start >= work || end + 1 == bounds.len() {
                blocks.push(std::mem::replace(&mut start, end)..end);
            }
        }
        blocks
    }

    /// As [`Nodes::receive`], given what is `sent` by node number.
    pub fn step(&self, first: usize, ranks: &mut [f64], sent: &[f64], spread: f64) -> Totals {
        let received = self.incoming.bounds[first..].windows(2).map(|edges| -> f64 {
            let arriving =
                self.incoming.items[edges[0]..edges[1]].iter().map(|source| sent[*source as usize]);
            match self.parts.is_empty() {
                true => arriving.sum(),
                false => {
                    arriving.zip(&self.parts[edges[0]..]).map(|(sent, part)| sent * part).sum()
                }
            }
        });
        self.nodes.receive(first, ranks, received, spread)
    }
}

impl Nodes {
    /// At most what the layout and the iteration allocate for each node.
    pub const BYTES: usize = 8 * size_of::<f64>();

    /// `out` has the weight of each node's outgoing edges.
    pub fn new(
        call: &Call,
        out: &[f64],
        is_weighted: bool,
        mut biases: Vec<f64>,
        bounds: &[usize],
    ) -> Result<Self> {
        if out.contains(&f64::INFINITY) {
            return Err(call.bad_row(
                WEIGHT,
                "have a finite sum for each source",
                "inf",
                "scale the weights down",
            ));
        }
        let scale = |out: &f64| match *out > 0.0 {
            true if !is_weighted => 1.0 / out,
            has_way_out => f64::from(has_way_out),
        };
        biases.resize(out.len(), if call.types()[BIAS].is_null() { 1.0 } else { 0.0 });
        biases.iter_mut().for_each(|bias| *bias = bias.max(0.0));
        for graph in bounds.windows(2).filter(|graph| graph[0] < graph[1]) {
            let biases = &mut biases[graph[0]..graph[1]];
            let total: f64 = biases.iter().sum();
            if total == 0.0 || total.is_infinite() {
                return Err(call.bad_row(
                    BIAS,
                    "have a finite sum above 0 in each graph",
                    total,
                    "give some source a bias",
                ));
            }
            biases.iter_mut().for_each(|bias| *bias /= total);
        }
        let scales = out.iter().map(scale).collect();
        Ok(Self { settings: Settings::of(call)?, scales, jumps: biases })
    }

    /// Writes what the nodes from `first` on send along each edge.
    pub fn send(&self, first: usize, ranks: &[f64], sent: &mut [f64]) {
        for ((sent, rank), scale) in sent.iter_mut().zip(ranks).zip(&self.scales[first..]) {
            *sent = rank * scale;
        }
    }

    /// The rank of those nodes from `first` on that have no way out.
    pub fn dangling(&self, first: usize, ranks: &[f64]) -> f64 {
        ranks
            .iter()
            .zip(&self.scales[first..])
            .map(|(rank, scale)| rank * f64::from(*scale == 0.0))
            .sum()
    }

    /// Updates the `ranks` of the nodes from `first` on. `spread` is each node's part of the
    /// dangling rank.
    pub fn receive(
        &self,
        first: usize,
        ranks: &mut [f64],
        received: impl Iterator<Item = f64>,
        spread: f64,
    ) -> Totals {
        let Settings { damping, spreads_dangling, .. } = self.settings;
        let spread = if spreads_dangling { spread } else { 0.0 };
        let mut change = 0.0;
        for ((rank, received), jump) in ranks.iter_mut().zip(received).zip(&self.jumps[first..]) {
            let next = (1.0 - damping) * jump + damping * (received + spread);
            change += (next - std::mem::replace(rank, next)).abs();
        }
        Totals { change, dangling: self.dangling(first, ranks) }
    }
}
