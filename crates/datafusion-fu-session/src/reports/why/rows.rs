//! An analysis as rows, for programs.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use itertools::Itertools;

use super::analysis::{Analysis, FanOut, Funnel, Reason, Step};
use super::draw::example_key;
use crate::failure::Failure;

impl Analysis {
    /// A row for each step. The first columns are those of `enrich_summary`.
    pub fn rows(&self) -> Result<RecordBatch, Failure> {
        let steps = self.funnels().flat_map(|own| own.steps.iter().map(move |step| (own, step)));
        let steps = steps.collect_vec();
        let counts = |of: &dyn Fn(&Step) -> Option<u64>| -> ArrayRef {
            let counts = steps.iter().map(|(_, step)| of(step).map(u64::cast_signed));
            Arc::new(Int64Array::from_iter(counts))
        };
        let texts = |of: &dyn Fn(&Funnel, &Step) -> Option<String>| -> ArrayRef {
            Arc::new(StringViewArray::from_iter(steps.iter().map(|(own, step)| of(own, step))))
        };
        let dropped = |column: Column| {
            counts(&|step| {
                let own = step.reasons.iter().filter(|(reason, _)| Column::of(reason) == column);
                step.failed.map(|_| own.map(|(_, count)| count).sum())
            })
        };
        let details: Vec<_> = steps.iter().map(|(_, step)| self.details(step)).try_collect()?;
        let columns = [
            ("step", counts(&|step| step.number.map(|number| number as u64))),
            ("label", texts(&|_, step| Some(step.label.clone()))),
            ("rows_in", counts(&|step| Some(step.rows_in))),
            ("dropped", counts(&|step| Some(step.dropped))),
            ("rows_out", counts(&|step| Some(step.rows_out))),
            ("failed", counts(&|step| step.failed)),
            ("failed_only_here", counts(&|step| step.failed_only_here)),
            ("dropped_false", dropped(Column::False)),
            ("dropped_null", dropped(Column::Null)),
            ("dropped_no_match", dropped(Column::NoMatch)),
            ("kind", texts(&|_, step| Some(step.kind.name().to_owned()))),
            ("inside", texts(&|funnel, _| funnel.name.clone())),
            ("source", texts(&|funnel, _| Some(funnel.source.clone()))),
            ("stage", texts(&|_, step| step.stage.clone())),
            ("description", texts(&|_, step| Some(step.description.clone()))),
            ("details", Arc::new(StringViewArray::from_iter(details))),
        ];
        let columns = columns.map(|(name, column)| (name, column, true));
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }

    fn details(&self, step: &Step) -> Result<Option<String>, Failure> {
        let reasons = step.reasons.iter();
        let reasons =
            reasons.map(|(why, count)| Ok(format!("{count} {}", self.in_words(step, why))));
        let joins = step.fan_outs.iter().map(|join| {
            let FanOut { description, rows_in, rows_out, most_matches, .. } = join;
            let key = example_key(join)?;
            Ok(format!("{description} multiplies {rows_in} into {rows_out}, most matches {most_matches} ({key})"))
        });
        let parts: Vec<_> = reasons.chain(joins).collect::<Result<_, Failure>>()?;
        Ok((!parts.is_empty()).then(|| parts.join("; ")))
    }
}

/// Which of the columns `dropped_*` counts a reason.
#[derive(Clone, Copy, PartialEq)]
enum Column {
    False,
    Null,
    NoMatch,
}

impl Column {
    fn of(reason: &Reason) -> Self {
        match reason {
            Reason::False => Self::False,
            Reason::Null | Reason::NullKey(_) => Self::Null,
            Reason::NoMatch(_) | Reason::KeyOnly(_) | Reason::DroppedInside(..) => Self::NoMatch,
        }
    }
}
