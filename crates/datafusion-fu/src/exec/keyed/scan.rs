//! A job as a state machine that is fed each key's rows in order.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{concat_batches, take, take_record_batch};
use datafusion::common::Result;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use crate::common::kernels::{NO_ROW, pack_bits};
use crate::exec::sort::with_own_text;
use crate::exec::{OperatorContext, Reservation};

/// Rows in order of key and time.
pub(crate) struct Piece {
    /// Those that were [`Held`], then the new ones.
    pub rows: RecordBatch,
    /// Where each key's new rows start and end. The first key may go on from the piece before.
    pub bounds: Vec<usize>,
    /// Whether the last key goes on in the next piece.
    pub is_open: bool,
}

impl Piece {
    /// Each key's new rows, and whether those are its last.
    pub fn keys(&self) -> impl Iterator<Item = (Range<usize>, bool)> {
        let ended = self.bounds.len() - 1 - usize::from(self.is_open);
        self.bounds.windows(2).enumerate().map(move |(key, own)| (own[0]..own[1], key < ended))
    }

    pub fn column(&self, place: usize) -> &ArrayRef {
        self.rows.column(place)
    }

    /// The new rows of these columns.
    pub fn new_rows(&self, places: &[usize]) -> Vec<ArrayRef> {
        let (start, count) = (self.bounds[0], self.rows.num_rows() - self.bounds[0]);
        places.iter().map(|place| self.column(*place).slice(start, count)).collect()
    }

    /// These columns at `rows`, where [`NO_ROW`] gives NULL.
    pub fn take(&self, places: &[usize], rows: &[u32]) -> Result<Vec<ArrayRef>> {
        let found = pack_bits(rows, |row| row != NO_ROW);
        let nulls = Some(NullBuffer::new(found)).filter(|nulls| nulls.null_count() > 0);
        let rows = rows.iter().map(|row| if *row == NO_ROW { 0 } else { *row });
        let rows = UInt32Array::new(rows.collect(), nulls);
        let column = |place: &usize| match self.column(*place) {
            empty if empty.is_empty() => Ok(new_null_array(empty.data_type(), rows.len())),
            column => Ok(take(column, &rows, None)?),
        };
        places.iter().map(column).collect()
    }
}

/// The rows of an open piece that its last key still needs. They start the next piece.
#[derive(Default)]
pub(crate) struct Held(Vec<u32>);

impl Held {
    /// Holds `row`, unless it is [`NO_ROW`], and moves it to its place in the next piece.
    pub fn keep(&mut self, row: &mut u32) {
        if *row != NO_ROW {
            self.0.push(std::mem::replace(row, self.0.len() as u32));
        }
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

/// Batches of columns. They are made on demand, since a job may give far more rows than it gets.
pub(crate) type Output = Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send>;

pub(crate) fn one_batch(columns: Vec<ArrayRef>) -> Output {
    Box::new(std::iter::once(Ok(columns)))
}

pub(crate) trait KeyedScan: Send {
    /// A piece may end anywhere, also among rows of equal time. What the scan remembers of an open
    /// key may grow only with the rows that it holds.
    fn scan(&mut self, piece: &Piece, held: &mut Held) -> Result<Output>;
}

/// Rows that wait for later ones, counted in the memory pool.
pub(super) struct Waiting {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    claim: Reservation,
    env: Arc<OperatorContext>,
}

impl Waiting {
    /// A time, a sort key, and what a scan notes of the row.
    const WORK_BYTES_PER_ROW: usize = 64;

    pub fn new(env: &Arc<OperatorContext>) -> Self {
        Self { batches: Vec::new(), rows: 0, bytes: 0, claim: env.claim(), env: Arc::clone(env) }
    }

    pub fn push(&mut self, rows: &RecordBatch) -> Result<()> {
        // A slice would hold on to its whole batch.
        let all = UInt32Array::from_iter_values(0..rows.num_rows() as u32);
        self.push_taken(rows, &all)
    }

    fn push_taken(&mut self, rows: &RecordBatch, taken: &UInt32Array) -> Result<()> {
        let rows = with_own_text(&take_record_batch(rows, taken)?)?;
        self.rows += rows.num_rows();
        // They are copied once more when they are joined.
        self.bytes += 2 * get_record_batch_memory_size(&rows);
        self.batches.push(rows);
        let bytes = self.bytes + Self::WORK_BYTES_PER_ROW * self.rows;
        self.env.require(&mut self.claim, bytes, "the rows of one key that wait for later ones")
    }

    /// All of them and then `last`, unless that makes none.
    pub fn take(&mut self, last: Option<RecordBatch>) -> Result<Option<RecordBatch>> {
        let batches: Vec<_> = self.batches.drain(..).chain(last).collect();
        (self.rows, self.bytes) = (0, 0);
        let Some(first) = batches.first() else { return Ok(None) };
        Ok(Some(concat_batches(first.schema_ref(), &batches)?).filter(|all| all.num_rows() > 0))
    }
}

/// Feeds `pieces` to `scan`, each after the rows that it holds.
pub(crate) fn scanned(
    mut scan: Box<dyn KeyedScan>,
    pieces: BoxStream<'static, Result<Piece>>,
    env: &Arc<OperatorContext>,
) -> BoxStream<'static, Result<Vec<ArrayRef>>> {
    let (mut waiting, mut held_rows, compute) = (Waiting::new(env), 0, env.compute.clone());
    let mut feed = move |mut piece: Piece| -> Result<Output> {
        let _timer = compute.timer();
        if waiting.rows > 0 {
            // Held rows are copied each time, so that is not done for fewer new ones.
            let is_short = waiting.rows + piece.rows.num_rows() < 2 * held_rows;
            if is_short && piece.is_open && piece.bounds.len() == 2 {
                waiting.push(&piece.rows)?;
                return Ok(Box::new(std::iter::empty()));
            }
            piece.bounds.iter_mut().for_each(|bound| *bound += waiting.rows);
            piece.bounds[0] = held_rows;
            piece.rows = waiting.take(Some(piece.rows.clone()))?.unwrap_or(piece.rows);
        }
        let mut held = Held::default();
        let output = scan.scan(&piece, &mut held)?;
        held_rows = held.count();
        if held_rows > 0 {
            waiting.push_taken(&piece.rows, &held.0.into())?;
        }
        Ok(output)
    };
    let batches = pieces.map(move |piece| feed(piece?).map(stream::iter)).try_flatten();
    let yielding = async |columns| {
        tokio::task::consume_budget().await;
        columns
    };
    batches.then(yielding).boxed()
}
