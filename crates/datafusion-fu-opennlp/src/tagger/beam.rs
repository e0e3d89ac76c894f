//! The best few sequences of tags so far.

/// A sequence of tags, as its last tag and the path that it extends.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub parent: usize,
    pub tag: usize,
    pub probability: f64,
    /// The logarithm of the whole sequence's probability.
    pub score: f64,
}

/// A binary heap with the best path on top.
///
/// Perceptrons often give two paths the same score. The standard library's heap would then pick
/// another than Java's does: there, a path passes only those that are strictly worse.
#[derive(Default)]
pub(super) struct Candidates(Vec<Path>);

impl Candidates {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn push(&mut self, path: Path) {
        let mut at = self.0.len();
        self.0.push(path);
        while at > 0 && path.score > self.0[(at - 1) / 2].score {
            self.0.swap(at, (at - 1) / 2);
            at = (at - 1) / 2;
        }
    }

    pub fn pop(&mut self) -> Option<Path> {
        let paths = &mut self.0;
        let best = (!paths.is_empty()).then(|| paths.swap_remove(0));
        let mut at = 0;
        loop {
            let children = 2 * at + 1..paths.len().min(2 * at + 3);
            let top =
                children.fold(at, |top, i| if paths[i].score > paths[top].score { i } else { top });
            if top == at {
                return best;
            }
            paths.swap(at, top);
            at = top;
        }
    }
}
