//! An analysis in words, tables and bars.

use datafusion::arrow::array::RecordBatch;
use indicatif::HumanCount;
use itertools::Itertools;

use super::analysis::{Analysis, FanOut, Funnel, Kind, Reason, Step};
use crate::failure::Failure;
use crate::output::clipped;
use crate::reports::report::{Cell, Report, Table};
use crate::reports::values::{VALUE_WIDTH, counted, value, value_cell};

/// In a funnel. The heading of a step's details has the whole text.
const STEP_WIDTH: usize = 56;

impl Analysis {
    /// Each funnel, and then the details of its steps.
    pub fn report(&self) -> Result<Report, Failure> {
        let mut report = Report::new(title(&self.main));
        for funnel in self.funnels() {
            if let Some(name) = &funnel.name {
                report.heading(format!("Inside {name}"));
            }
            report.table(table(funnel));
            if !funnel.adds_up() {
                report.paragraph(
                    "These counts do not add up, because the query gives other rows each time that \
                     it runs. Look for random(), ties under a LIMIT, a window or dedup, and files \
                     that change.",
                );
            }
            for step in &funnel.steps {
                self.add_drops(&mut report, step)?;
                add_fan_out(&mut report, step)?;
            }
        }
        Ok(report)
    }

    fn add_drops(&self, report: &mut Report, step: &Step) -> Result<(), Failure> {
        let has_details = !step.reasons.is_empty() || step.examples.is_some();
        let Some(number) = step.number.filter(|_| has_details) else { return Ok(()) };
        report.heading(format!("Dropped at {number}: {}", step.description));
        if !step.reasons.is_empty() {
            let mut table = Table::new(["rows", "reason"]).without_header_in_text();
            for (reason, count) in &step.reasons {
                table.push([Cell::Count(*count), Cell::Text(self.in_words(step, reason))]);
            }
            report.table(table);
        }
        if let Some(rows) = &step.examples {
            report.table(excerpt(rows)?);
        }
        Ok(())
    }

    pub(super) fn in_words(&self, step: &Step, reason: &Reason) -> String {
        match reason {
            Reason::False if step.kind == Kind::Join => "false: a row matches".to_owned(),
            Reason::False => "false".to_owned(),
            Reason::Null => "NULL".to_owned(),
            Reason::NullKey(table) => format!("NULL key for {table}"),
            Reason::NoMatch(table) => format!("no match in {table}"),
            Reason::KeyOnly(table) => {
                format!("no match: {table} has the key, but the rest of the condition fails")
            }
            Reason::DroppedInside(table, number) => {
                let mut steps = self.funnels().flat_map(|funnel| &funnel.steps);
                let step = steps.find(|step| step.number == Some(*number));
                let step = step.map_or("", |step| &step.description);
                format!("no match: {table} drops the key at {number}, {step}")
            }
        }
    }
}

/// Says how many input rows are kept for as long as rows are input rows, and what follows.
fn title(funnel: &Funnel) -> String {
    let steps = &funnel.steps;
    if steps.is_empty() {
        return "The query has no step that filters, so it drops no row.".to_owned();
    }
    let is_idle = |step: &Step| step.kind == Kind::FanOut && step.rows_in == step.rows_out;
    let changes_rows = steps.iter().position(|step| !step.kind.only_drops() && !is_idle(step));
    let is_final = |step: &Step| matches!(step.kind, Kind::Distinct | Kind::Limit | Kind::Qualify);
    let finals = steps.iter().rposition(|step| !is_final(step)).map(|last| last + 1);
    let [input, output] = [funnel.rows_in, funnel.rows_out()].map(HumanCount);
    let Some(step) = changes_rows.or(finals).and_then(|place| steps.get(place)) else {
        return format!("{output} of {input} input rows are kept");
    };
    let clause = match step.kind {
        Kind::FanOut => "fan-out".to_owned(),
        Kind::GroupBy if !step.description.starts_with("GROUP BY") => "the aggregate".to_owned(),
        Kind::OuterJoin => "the outer join adds rows".to_owned(),
        Kind::Other => step.description.clone(),
        kind => kind.name().replace('_', " ").to_uppercase(),
    };
    let (kept, output) = (HumanCount(step.rows_in), rows(output.0));
    format!("{kept} of {input} input rows are kept before {clause}; the query returns {output}")
}

fn table(funnel: &Funnel) -> Table {
    let steps = &funnel.steps;
    let has_stages = steps.iter().any(|step| step.stage.is_some() && step.stage != funnel.name);
    let stage = |cell: Cell| has_stages.then_some(cell).into_iter();
    let full = steps.iter().map(|step| step.rows_out).fold(funnel.rows_in, u64::max);
    let left = |count: u64| [Cell::Count(count), Cell::Bar { count, full }];
    let count = |count: Option<u64>| count.map_or(Cell::EMPTY, Cell::Count);

    let header = ["step", "dropped", "only here", "left", ""];
    let mut table = Table::new([""].into_iter().chain(has_stages.then_some("stage")).chain(header));
    let source = [Cell::Code(format!("FROM {}", funnel.source)), Cell::EMPTY, Cell::EMPTY];
    let first = [Cell::EMPTY].into_iter().chain(stage(Cell::EMPTY));
    table.push(first.chain(source).chain(left(funnel.rows_in)));
    for (place, step) in steps.iter().enumerate() {
        let name = match &step.stage {
            _ if place > 0 && steps[place - 1].stage == step.stage => Cell::EMPTY,
            Some(name) => Cell::Code(name.clone()),
            None => Cell::Text("(result)".to_owned()),
        };
        let cells = [
            Cell::Code(clipped(&step.description, STEP_WIDTH)),
            count(Some(step.dropped).filter(|count| *count > 0 || step.kind.only_drops())),
            count(step.failed_only_here),
        ];
        let first = [count(step.number.map(|number| number as u64))].into_iter().chain(stage(name));
        table.push(first.chain(cells).chain(left(step.rows_out)));
    }
    table
}

fn excerpt(rows: &RecordBatch) -> Result<Table, Failure> {
    let mut table = Table::new(rows.schema().fields().iter().map(|field| field.name())).excerpt();
    for row in 0..rows.num_rows() {
        let cells = rows.columns().iter().map(|column| value_cell(column, row));
        table.push(cells.collect::<Result<Vec<_>, _>>()?);
    }
    Ok(table)
}

fn add_fan_out(report: &mut Report, step: &Step) -> Result<(), Failure> {
    let mut table = Table::new(["join", "multiplies", "into", "most matches", "example key"]);
    for join in &step.fan_outs {
        let counts = [join.rows_in, join.rows_out, join.most_matches].map(Cell::Count);
        let name = [Cell::Code(join.description.clone())];
        table.push(name.into_iter().chain(counts).chain([Cell::Code(example_key(join)?)]));
    }
    let added: u64 = step.fan_outs.iter().map(|join| join.rows_out - join.rows_in).sum();
    let left = step.rows_out.saturating_sub(step.rows_in);
    let heading = match left {
        _ if left == added => format!("Fan-out adds {}", rows(added)),
        0 => format!("Fan-out adds {}, but later checks leave no extra row", rows(added)),
        _ => format!("Fan-out adds {}, and later checks leave {}", rows(added), HumanCount(left)),
    };
    report.section(heading, table);
    Ok(())
}

fn rows(count: u64) -> String {
    counted(count, "row")
}

/// As in `id = 7, day = 2024-01-31`.
pub(super) fn example_key(FanOut { example_key: key, .. }: &FanOut) -> Result<String, Failure> {
    let parts = key.schema_ref().fields().iter().zip(key.columns()).map(|(field, column)| {
        Ok(format!("{} = {}", field.name(), clipped(&value(column, 0)?, VALUE_WIDTH)))
    });
    parts.process_results(|mut parts| parts.join(", "))
}
