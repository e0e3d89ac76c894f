//! Days of CSV or JSON. Their types rest on the values of the whole window, as in a plain query.

use datafusion::arrow::datatypes::Fields;
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion_fu_files::{Inferred, TextColumns, TextFolder};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::layout::DayFile;
use super::{columns, count_as_read};
use crate::report::Meter;

pub(super) async fn infer(
    folder: &TextFolder,
    files: &[DayFile],
    state: &SessionState,
    meter: &Meter,
) -> Result<Vec<Inferred>> {
    count_as_read(files, meter);
    let reads = files.iter().map(|file| folder.infer(&file.object.location, state));
    let reads = stream::iter(reads.collect_vec());
    reads.buffered(state.config().target_partitions()).try_collect().await
}

/// The columns whose types are known, as [`columns::of`] takes them.
pub(super) fn known(text: &TextColumns) -> Fields {
    let in_folders = text.typed_partitions().iter().map(|field| columns::marked(field, false));
    text.stored().iter().map(|field| field.as_ref().clone()).chain(in_folders).collect()
}
