//! The rows of `enrich_summary`, as a funnel.

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use indicatif::HumanCount;

use crate::reports::chart::{aligned, bar, clipped};

const LABEL_WIDTH: usize = 48;

pub fn labels(steps: &RecordBatch) -> impl Iterator<Item = &str> {
    steps["label"].as_string_view().iter().flatten()
}

/// The result of `enrich_summary` as a bar chart.
pub fn draw(steps: &RecordBatch) -> String {
    let Some(last) = steps.num_rows().checked_sub(1) else {
        return "The query has no inner join and no WHERE, so it drops no row.\n".to_owned();
    };
    let count = |name: &str, step: usize| {
        steps[name].as_primitive::<Int64Type>().value(step).unsigned_abs()
    };
    let text = |count: u64| HumanCount(count).to_string();
    let input = count("rows_in", 0);
    let mut lines = vec![
        ["", "check", "dropped", "only here", "left", ""].map(str::to_owned).to_vec(),
        ["", "input", "", "", &text(input), &bar(input, input)].map(str::to_owned).to_vec(),
    ];
    for (step, label) in labels(steps).enumerate() {
        let mut line = vec![(step + 1).to_string(), clipped(label, LABEL_WIDTH)];
        line.extend(
            ["dropped", "failed_only_here", "rows_out"].map(|name| text(count(name, step))),
        );
        line.push(bar(count("rows_out", step), input));
        lines.push(line);
    }
    let kept = text(count("rows_out", last));
    format!("{kept} of {} input rows are kept\n\n{}", text(input), aligned(&lines, &[0, 2, 3, 4]))
}
