//! Reads a Parquet scan, and looks some of its columns up once for each entry of their dictionaries.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion_fu_parquet::{Cursor, Piece, RowGroup, RowGroups};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{OperatorContext, Reservation};

/// Rows per entry from which a lookup for each entry pays.
const GOOD_REPETITION: usize = 2;

/// What is looked up for the values of one column of the scan.
pub(crate) struct Lookup {
    pub column: usize,
    pub find: Find,
}

type Find = Box<dyn Fn(ArrayRef) -> Result<Vec<u32>> + Send + Sync>;

/// For each lookup, what it found for each row, unless that was left to the reader.
pub(crate) type Found = Vec<Option<Vec<u32>>>;

struct Reader {
    group: RowGroup,
    lookups: Arc<[Lookup]>,
    schema: SchemaRef,
    claim: Reservation,
    /// The current window, what was found in it, and how many of its rows were given.
    window: Option<(Cursor, Found, usize)>,
}

/// One thread's share of `groups`, whose rows have `schema`.
pub(crate) fn looked_up(
    groups: Arc<RowGroups>,
    schema: SchemaRef,
    lookups: Arc<[Lookup]>,
    env: Arc<OperatorContext>,
) -> BoxStream<'static, Result<(RecordBatch, Found)>> {
    let read = move |piece| match piece {
        Piece::Decoded(rows) => stream::iter([Ok((rows, Found::new()))]).boxed(),
        Piece::Encoded(group) => {
            let (lookups, schema) = (Arc::clone(&lookups), Arc::clone(&schema));
            let reader = Reader { group, lookups, schema, claim: env.claim(), window: None };
            let next = async |mut reader: Reader| match reader.next().await {
                Ok(rows) => Ok(rows.map(|rows| (rows, reader))),
                Err(error) => Err(reader.group.explain(error).await),
            };
            stream::try_unfold(reader, next).boxed()
        }
    };
    groups.pieces().map_ok(read).try_flatten().boxed()
}

impl Reader {
    async fn next(&mut self) -> Result<Option<(RecordBatch, Found)>> {
        loop {
            if let Some((cursor, found, given)) = &mut self.window
                && let Some((columns, count)) = self.group.next_batch(cursor)?
            {
                let rows = std::mem::replace(given, *given + count)..*given;
                let found =
                    found.iter().map(|own| own.as_ref().map(|own| own[rows.clone()].to_vec()));
                return Ok(Some((
                    RecordBatch::try_new(Arc::clone(&self.schema), columns)?,
                    found.collect(),
                )));
            }
            let all = (0..self.schema.fields().len()).collect_vec();
            let early = self.lookups.iter().map(|lookup| lookup.column).collect_vec();
            let Some(rows) = self.group.next_window(&early) else { return Ok(None) };
            self.group.load(&all).await?;
            // A code for each row, and for each entry its value and what the lookup needs.
            let has_room =
                self.claim.try_resize(early.len() * rows.len() * (4 + 48 / GOOD_REPETITION));
            let mut found = Found::new();
            for Lookup { column, find } in self.lookups.iter() {
                let entries = self.group.entry_count(*column, &rows);
                let pays =
                    has_room && entries.is_some_and(|own| own * GOOD_REPETITION <= rows.len());
                let encoded = if pays { self.group.encoded(*column, &rows)? } else { None };
                found.push(match encoded {
                    None => None,
                    Some(mut own) => {
                        let of_entry = find(own.entries)?;
                        own.codes.iter_mut().for_each(|code| *code = of_entry[*code as usize]);
                        Some(own.codes)
                    }
                });
            }
            self.window = Some((self.group.cursor(&all, rows)?, found, 0));
        }
    }
}
