//! The rows of `enrich_summary`, as a funnel.

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use indicatif::HumanCount;

use crate::output::clipped;
use crate::reports::report::{Cell, Report, Table};

const LABEL_WIDTH: usize = 48;

pub fn labels(steps: &RecordBatch) -> impl Iterator<Item = &str> {
    steps["label"].as_string_view().iter().flatten()
}

/// The result of `enrich_summary` as a bar chart.
pub fn draw(steps: &RecordBatch) -> Report {
    let Some(last) = steps.num_rows().checked_sub(1) else {
        return Report::new("The query has no inner join and no WHERE, so it drops no row.");
    };
    let count = |name: &str, step: usize| {
        steps[name].as_primitive::<Int64Type>().value(step).unsigned_abs()
    };
    let input = count("rows_in", 0);
    let left = |count: u64| [Cell::Count(count), Cell::Bar { count, full: input }];
    let mut table = Table::new(["", "check", "dropped", "only here", "left", ""]);
    let first = [Cell::EMPTY, Cell::Text("input".to_owned()), Cell::EMPTY, Cell::EMPTY];
    table.push(first.into_iter().chain(left(input)));
    for (step, label) in labels(steps).enumerate() {
        let check = [Cell::Count(step as u64 + 1), Cell::Code(clipped(label, LABEL_WIDTH))];
        let drops = ["dropped", "failed_only_here"].map(|name| Cell::Count(count(name, step)));
        table.push([check, drops, left(count("rows_out", step))].concat());
    }
    let [kept, input] = [count("rows_out", last), input].map(HumanCount);
    let mut report = Report::new(format!("{kept} of {input} input rows are kept"));
    report.table(table);
    report
}
