//! The byte ranges that a file is read in. A row group belongs to the range where it starts.

use datafusion::datasource::listing::{FileRange, PartitionedFile};
use itertools::Itertools;

/// A range is halved at most this often, since each piece opens the file again,
const MAX_CUTS: usize = 4;
/// and into pieces of at least this size.
const MIN_BYTES: i64 = 4 << 20;

/// For a queue that threads share. The planner gives each thread an equal part of a large file, but
/// some parts take longer. Cut into ever smaller pieces, they let all threads finish together.
pub(crate) fn tapered(files: Vec<PartitionedFile>) -> Vec<PartitionedFile> {
    let pieces = files.into_iter().flat_map(|file| halves(file).into_iter().enumerate());
    pieces.sorted_by_key(|(round, _)| *round).map(|(_, piece)| piece).collect()
}

/// Half of a part of a file, half of the rest, and so on. A whole file stays as it is.
fn halves(mut file: PartitionedFile) -> Vec<PartitionedFile> {
    let mut pieces = Vec::new();
    while let Some(FileRange { start, end }) = file.range
        && (2 * MIN_BYTES..file.object_meta.size.cast_signed()).contains(&(end - start))
        && pieces.len() < MAX_CUTS
    {
        pieces.push(file.clone().with_range(start, start.midpoint(end)));
        file = file.with_range(start.midpoint(end), end);
    }
    pieces.push(file);
    pieces
}

/// Undoes the planner's cutting of a file into a range for each thread.
#[expect(clippy::result_large_err, reason = "it is the signature of `coalesce`")]
pub(crate) fn joined(
    mut first: PartitionedFile,
    second: PartitionedFile,
) -> Result<PartitionedFile, (PartitionedFile, PartitionedFile)> {
    let is_same = first.object_meta == second.object_meta
        && first.partition_values == second.partition_values;
    match (&mut first.range, &second.range) {
        (Some(FileRange { end, .. }), Some(next)) if is_same && *end == next.start => {
            *end = next.end;
            Ok(first)
        }
        _ => Err((first, second)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_of_a_file_taper_and_whole_files_do_not() {
        const MB: i64 = 1 << 20;
        let part = |name, start, end| {
            PartitionedFile::new(name, 300 << 20).with_range(start * MB, end * MB)
        };
        let files = vec![
            part("a", 0, 256),
            part("a", 256, 272),
            part("b", 0, 300),
            PartitionedFile::new("c", 300 << 20),
            part("d", 293, 300),
        ];
        let shown = |file: &PartitionedFile| {
            let (start, end) = file.range();
            format!("{}{}-{}", file.path(), start >> 20, end >> 20)
        };
        assert_eq!(
            tapered(files).iter().map(shown).join(" "),
            "a0-128 a256-264 b0-300 c0-300 d293-300 a128-192 a264-268 a192-224 a268-272 a224-240 \
             a240-256"
        );
    }
}
