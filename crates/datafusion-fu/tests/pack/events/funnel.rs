use std::cmp::Reverse;

use super::{Values, argument, cases, line, numbers};

struct Funnel<'a> {
    times: &'a Values,
    /// A bit for each step that a row meets.
    steps: &'a Values,
    within: Option<i64>,
    is_strict: bool,
}

impl Funnel<'_> {
    /// The best of all chains of `rows` that start with `chain`, as its times.
    fn best(&self, rows: &[usize], chain: &mut Vec<usize>) -> Vec<i64> {
        let times: Vec<_> = chain.iter().map(|row| self.times[*row].unwrap()).collect();
        let mut best = times.clone();
        for row in rows {
            let (Some(time), Some(steps)) = (self.times[*row], self.steps[*row]) else { continue };
            if steps >> chain.len() & 1 == 1
                && !chain.contains(row)
                && times
                    .last()
                    .is_none_or(|last| time > *last || (time == *last && !self.is_strict))
                && times.first().zip(self.within).is_none_or(|(first, most)| time - first <= most)
            {
                chain.push(*row);
                let longer = self.best(rows, chain);
                best = std::cmp::min_by_key(best, longer, |own| (Reverse(own.len()), own.clone()));
                chain.pop();
            }
        }
        best
    }
}

#[tokio::test]
async fn is_the_best_of_all_chains() {
    for mut case in cases() {
        let (count, span) = (case.pick(&[1, 3, 4, 4]), case.pick(&[2, 8, 60]));
        let (times, mut steps) = (case.values(span, 0.1), case.values(1 << count, 0.1));
        // Fewer steps for each row, so that chains often break.
        for (own, other) in steps.iter_mut().zip(case.values(1 << count, 0.0)) {
            *own = own.map(|own| own & other.unwrap());
        }
        let (within, is_strict) =
            (case.pick(&[None, Some(0), Some(3), Some(15)]), case.pick(&[true, false]));
        let (time_type, unit) = case.time_type();
        case.register(&times, &time_type, &[("steps", numbers(&steps))]);

        let funnel = Funnel { times: &times, steps: &steps, within, is_strict };
        let mut chains: Vec<_> =
            case.groups().iter().map(|rows| funnel.best(rows, &mut vec![])).collect();
        chains.retain(|chain| !chain.is_empty());
        let list = |item: fn(usize) -> String| (0..count).map(item).collect::<Vec<_>>().join(", ");
        let call = format!(
            "(t, key => k, time => ts, strict => {is_strict}, steps => {{{}}}{})",
            list(|step| format!("s{step}: (steps & {}) > 0", 1 << step)),
            argument("within", within, unit)
        );
        let row = |chain: &Vec<i64>| {
            line(
                [Some(chain.len() as i64)]
                    .into_iter()
                    .chain((0..count).map(|at| chain.get(at).copied())),
            )
        };
        let sql =
            format!("SELECT level, {} FROM funnel{call}", list(|step| format!("s{step}::BIGINT")));
        case.check(&sql, chains.iter().map(row).collect()).await;

        let summary = |step: usize| {
            let reached = chains.iter().filter(|chain| chain.len() > step);
            let mut took: Vec<_> = reached
                .clone()
                .filter(|_| step > 0)
                .map(|chain| chain[step] - chain[step - 1])
                .collect();
            took.sort();
            let median = took.get(took.len().saturating_sub(1) / 2);
            let median = median.map(|own| own * if unit == "days" { 86_400 } else { 1 });
            line([Some(step as i64 + 1), Some(reached.count() as i64), median])
        };
        let sql = format!("SELECT step, reached, median_time::BIGINT FROM funnel_summary{call}");
        case.check(&sql, (0..count).map(summary).collect()).await;
    }
}
