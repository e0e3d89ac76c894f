//! Batches in one object. Each frame is a length, a checksum and an Arrow IPC stream, and an empty
//! frame ends the object. Checksums chain from the object's key, so a frame that is altered, moved,
//! lost or another object's is caught before it is decoded.

use std::io::Read;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::ipc::CompressionType;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion_fu_files::Upload;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetResult, GetResultPayload, ObjectStore, ObjectStoreExt};

use crate::common::folder::{if_found, unwritable};
use crate::common::key::Key;

const HEADER: usize = 8 + 16;
const CHUNK: u64 = 1 << 20;

/// A frame is counted but never refused, since an aggregation that holds the pool could not spill
/// for it. Buffers of a fixed size are not counted.
fn reservation(context: &TaskContext) -> MemoryReservation {
    MemoryConsumer::new("incremental state").register(context.memory_pool())
}

/// The object appears whole at [`finish`](Self::finish), or not at all.
pub(crate) struct Writer {
    object: Upload,
    path: Path,
    checksum: Key,
    memory: MemoryReservation,
    pub bytes: u64,
}

impl Writer {
    pub fn new(store: &Arc<dyn ObjectStore>, path: Path, key: Key, context: &TaskContext) -> Self {
        Self {
            object: Upload::new(Arc::clone(store), path.clone(), context.session_config()),
            path,
            checksum: key,
            memory: reservation(context),
            bytes: 0,
        }
    }

    pub async fn frame(&mut self, batch: &RecordBatch) -> Result<()> {
        // Bytes that are packed already would not shrink.
        let has_nested = batch.columns().iter().any(|column| column.data_type().is_nested());
        let compression = has_nested.then_some(CompressionType::LZ4_FRAME);
        let options = IpcWriteOptions::default().try_with_compression(compression)?;
        let mut body = StreamWriter::try_new_with_options(Vec::new(), batch.schema_ref(), options)?;
        body.write(batch)?;
        self.put(body.into_inner()?).await
    }

    pub async fn finish(mut self) -> Result<()> {
        self.put(Vec::new()).await?;
        self.object.finish().await.map_err(|cause| unwritable(&self.path, cause))
    }

    async fn put(&mut self, body: Vec<u8>) -> Result<()> {
        self.memory.resize(body.len());
        self.checksum = self.checksum.and_bytes(&body);
        self.bytes += (HEADER + body.len()) as u64;
        let header = [&(body.len() as u64).to_le_bytes()[..], &self.checksum.bytes()].concat();
        for bytes in [header, body] {
            self.object.put(bytes.into()).await.map_err(|cause| unwritable(&self.path, cause))?;
        }
        Ok(())
    }
}

pub(crate) enum Frame {
    Batch(RecordBatch),
    End,
    /// The object is corrupt or gone.
    Damaged,
}

/// Reads with one request, since runs that race may store different, equally valid bytes.
pub(crate) struct Reader {
    chunks: BoxStream<'static, Result<Bytes>>,
    buffer: BytesMut,
    checksum: Key,
    memory: MemoryReservation,
}

impl Reader {
    pub fn open(
        store: &Arc<dyn ObjectStore>,
        path: &Path,
        key: Key,
        context: &TaskContext,
    ) -> Self {
        let (store, path) = (Arc::clone(store), path.clone());
        let open = async move {
            Ok(if_found(store.get(&path).await)?.map_or(stream::empty().boxed(), chunks_of))
        };
        let (chunks, memory) = (open.try_flatten_stream().boxed(), reservation(context));
        Self { chunks, buffer: BytesMut::new(), checksum: key, memory }
    }

    pub async fn next(&mut self) -> Result<Frame> {
        let Some(mut header) = self.take(HEADER as u64).await? else { return Ok(Frame::Damaged) };
        let Some(body) = self.take(header.get_u64_le()).await? else { return Ok(Frame::Damaged) };
        self.checksum = self.checksum.and_bytes(&body);
        if header[..] != self.checksum.bytes() {
            return Ok(Frame::Damaged);
        }
        if body.is_empty() {
            return Ok(Frame::End);
        }
        let batch = StreamReader::try_new(&body[..], None).ok().and_then(|mut body| body.next());
        Ok(batch.and_then(Result::ok).map_or(Frame::Damaged, Frame::Batch))
    }

    /// A corrupt length allocates no more than the object holds.
    async fn take(&mut self, length: u64) -> Result<Option<Bytes>> {
        while (self.buffer.len() as u64) < length {
            let Some(chunk) = self.chunks.try_next().await? else { return Ok(None) };
            self.buffer.extend_from_slice(&chunk);
        }
        self.memory.resize(length as usize);
        Ok(Some(self.buffer.split_to(length as usize).freeze()))
    }
}

/// DataFusion reads a local file 8 KB at a time, each on a task of its own.
fn chunks_of(object: GetResult) -> BoxStream<'static, Result<Bytes>> {
    let size = object.meta.size;
    let GetResultPayload::File(file, _) = object.payload else {
        return object.into_stream().err_into().boxed();
    };
    let next = move |file: std::fs::File| async move {
        let read = SpawnedTask::spawn_blocking(move || -> Result<_> {
            let mut chunk = Vec::with_capacity(size.min(CHUNK) as usize);
            (&file).take(CHUNK).read_to_end(&mut chunk)?;
            Ok((!chunk.is_empty()).then_some((Bytes::from(chunk), file)))
        });
        read.join_unwind().await.map_err(std::io::Error::from)?
    };
    stream::try_unfold(file, next).boxed()
}
