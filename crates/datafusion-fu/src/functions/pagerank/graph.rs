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
    pub settings: Settings,
    /// The sources of each node's incoming edges.
    incoming: ByGroup<u32>,
    /// Each such edge's part of its source's weight. Empty if all weigh 1.
    parts: Vec<f64>,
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

impl Graphs {
    /// At most what [`Graphs::new`] and the iteration allocate.
    pub fn bytes_for(edges: &Edges, nodes: usize) -> usize {
        edges.sources.len() * size_of::<u32>()
            + edges.weights.len() * size_of::<f64>()
            + nodes * 8 * size_of::<f64>()
    }

    /// `bounds` is where each graph's nodes start, and where the last one's end.
    pub fn new(call: &Call, edges: Edges, bounds: &[usize]) -> Result<Self> {
        let Edges { sources, targets, weights, mut biases } = edges;
        let nodes = bounds.last().copied().unwrap_or(0);
        let mut out = vec![0.0; nodes];
        for (edge, source) in sources.iter().enumerate() {
            out[*source as usize] += weights.get(edge).unwrap_or(&1.0);
        }
        if out.contains(&f64::INFINITY) {
            return Err(call.bad_row(
                WEIGHT,
                "have a finite sum for each source",
                "inf",
                "scale the weights down",
            ));
        }
        let by_target = targets.iter().map(|target| *target as usize);
        let part = |(weight, source): (&f64, &u32)| {
            if *weight > 0.0 { weight / out[*source as usize] } else { 0.0 }
        };
        let parts =
            ByGroup::new(nodes, by_target.clone().zip(weights.iter().zip(&sources).map(part)))
                .items;
        let scale = |out: f64| match out > 0.0 {
            true if weights.is_empty() => 1.0 / out,
            has_way_out => f64::from(has_way_out),
        };

        biases.resize(nodes, if call.types()[BIAS].is_null() { 1.0 } else { 0.0 });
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
        Ok(Self {
            settings: Settings::of(call)?,
            incoming: ByGroup::new(nodes, by_target.zip(sources.iter().copied())),
            parts,
            scales: out.into_iter().map(scale).collect(),
            jumps: biases,
        })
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
    /// dangling rank, and `sent` is by node number.
    pub fn step(&self, first: usize, ranks: &mut [f64], sent: &[f64], spread: f64) -> Totals {
        let Settings { damping, spreads_dangling, .. } = self.settings;
        let spread = if spreads_dangling { spread } else { 0.0 };
        let mut change = 0.0;
        for ((rank, edges), jump) in
            ranks.iter_mut().zip(self.incoming.bounds[first..].windows(2)).zip(&self.jumps[first..])
        {
            let arriving =
                self.incoming.items[edges[0]..edges[1]].iter().map(|source| sent[*source as usize]);
            let received: f64 = match self.parts.is_empty() {
                true => arriving.sum(),
                false => {
                    arriving.zip(&self.parts[edges[0]..]).map(|(sent, part)| sent * part).sum()
                }
            };
            let next = (1.0 - damping) * jump + damping * (received + spread);
            change += (next - std::mem::replace(rank, next)).abs();
        }
        Totals { change, dangling: self.dangling(first, ranks) }
    }
}
