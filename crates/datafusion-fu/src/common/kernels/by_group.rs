//! Counting sort by dense group numbers.

/// Items laid out group after group, each group in its original order.
#[derive(Debug)]
pub(crate) struct ByGroup<T> {
    pub items: Vec<T>,
    /// Group `g` is `items[bounds[g]..bounds[g + 1]]`.
    pub bounds: Vec<usize>,
}

impl<T: Copy + Default> ByGroup<T> {
    /// Sorts `(group, item)` pairs whose groups are below `groups`.
    pub fn new(groups: usize, pairs: impl Iterator<Item = (usize, T)> + Clone) -> Self {
        // Shifted by one, so that each group's cursor ends as the next group's start.
        let mut bounds = vec![0; groups + 2];
        pairs.clone().for_each(|(group, _)| bounds[group + 2] += 1);
        let mut total = 0;
        for bound in &mut bounds {
            total += *bound;
            *bound = total;
        }
        let mut items = vec![T::default(); total];
        pairs.for_each(|(group, item)| {
            items[bounds[group + 1]] = item;
            bounds[group + 1] += 1;
        });
        bounds.pop();
        Self { items, bounds }
    }

    pub fn for_each_group(&mut self, mut visit: impl FnMut(usize, &mut [T])) {
        for (group, bounds) in self.bounds.windows(2).enumerate() {
            visit(group, &mut self.items[bounds[0]..bounds[1]]);
        }
    }
}
