//! One aggregation's stored nodes: `cache/FINGERPRINT/NODE`. A node's name says what is in it, so
//! there are no locks and no manifest, and any object may vanish at any time.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chrono::NaiveDate;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::PutPayload;
use object_store::path::Path;
use parking_lot::Mutex;

use super::canary::Canary;
use super::frames::{Frame, Reader, Writer};
use super::{Aggregation, CACHE, Node, USED, packing, pieces};
use crate::common::folder::Folder;
use crate::common::key::Key;
use crate::common::lazy::{Batches, conform};

/// A block that keeps more than this share of its parts' bytes is not worth storing. Below a half,
/// all blocks together are smaller than the days.
const WORTH_STORING: f64 = 0.45;
/// Past this, groups hardly repeat or states only pile up, as for `median`.
const NO_GAIN: f64 = 0.95;
const ALWAYS_STORED: u64 = 64 << 10;

/// What is stored for a node. The last two are empty objects that say "use the children".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stored {
    State {
        bytes: u64,
    },
    /// Larger blocks may still be worth storing.
    Children,
    /// Larger blocks are not tried.
    Flat,
}

impl Stored {
    fn suffix(self) -> &'static str {
        match self {
            Self::State { .. } => "state",
            Self::Children => "children",
            Self::Flat => "flat",
        }
    }

    /// The node's name in an object's name, and what the object is.
    pub fn parse(name: &str, bytes: u64) -> Option<(&str, Self)> {
        let (node, suffix) = name.rsplit_once('.')?;
        let kinds = [Self::State { bytes }, Self::Children, Self::Flat];
        Some((node, kinds.into_iter().find(|kind| kind.suffix() == suffix)?))
    }
}

/// What the sizes of a block's parts say of it, before they are merged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outlook {
    Small,
    Stub(Stored),
    /// Only merging this many bytes can tell whether that is worth it.
    Unknown(u64),
}

impl Outlook {
    pub fn of(parts: &[u64]) -> Self {
        let (total, largest) = (parts.iter().sum(), parts.iter().copied().max().unwrap_or(0));
        match () {
            () if total <= ALWAYS_STORED => Self::Small,
            // A block has every group of its largest part.
            () if largest > ALWAYS_STORED && largest as f64 > WORTH_STORING * total as f64 => {
                Self::Stub(Stored::Children)
            }
            () => Self::Unknown(total),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Cache {
    folder: Folder,
    namespace: String,
    context: Arc<TaskContext>,
    canary: Canary,
    schema: SchemaRef,
    stored: Mutex<HashMap<Key, Stored>>,
    /// Days that have state, for whatever files.
    seen: HashSet<NaiveDate>,
    losses: AtomicUsize,
}

impl Cache {
    /// With `clears`, deletes the nodes.
    pub async fn open(
        folder: &Folder,
        fingerprint: Key,
        aggregation: &Aggregation,
        context: Arc<TaskContext>,
        clears: bool,
    ) -> Result<Self> {
        let namespace = fingerprint.to_string();
        let (mut stored, mut seen, mut unwanted) = (HashMap::new(), HashSet::new(), Vec::new());
        for object in folder.list(&[CACHE, &namespace]).await? {
            if let [_, _, name] = folder.parts(&object.location)[..]
                && let Some((node, kind)) = Stored::parse(name, object.size)
                && let Some((first, is_day, key)) = Node::parse_name(node)
            {
                if clears {
                    unwanted.push(object.location);
                } else if !is_day || matches!(kind, Stored::State { .. }) {
                    seen.extend(is_day.then_some(first));
                    // A stub cannot be damaged, so it wins.
                    let known = stored.entry(key).or_insert(kind);
                    *known = kind.max(*known);
                }
            }
        }
        folder.delete(unwanted).await?;
        Ok(Self {
            folder: folder.clone(),
            namespace,
            context,
            canary: Canary::new(aggregation)?,
            schema: Arc::clone(&aggregation.state_schema),
            stored: Mutex::new(stored),
            seen,
            losses: AtomicUsize::new(0),
        })
    }

    pub fn stored(&self, node: &Node) -> Option<Stored> {
        self.stored.lock().get(&node.key).copied()
    }

    pub fn has_seen(&self, date: NaiveDate) -> bool {
        self.seen.contains(&date)
    }

    /// How many nodes have turned out damaged or gone.
    pub fn losses(&self) -> usize {
        self.losses.load(Relaxed)
    }

    /// Tells the collector which nodes a run needs, here or beside, and by its time, when. `keys`
    /// are those of what else it needs.
    pub async fn note_use(&self, cover: Vec<Arc<Node>>, mut keys: Vec<Key>) -> Result<()> {
        for node in cover {
            node.walk(&mut |node| {
                keys.push(node.key);
                true
            });
        }
        let keys = keys.iter().join("\n");
        let path =
            self.folder.path([CACHE, &self.namespace, &format!("{}.{USED}", Key::of(&keys))]);
        self.folder.put(&path, keys.into()).await
    }

    /// A node that is damaged is an error, and counts as absent from then on.
    pub fn read(self: &Arc<Self>, node: &Node) -> Batches {
        let (path, key) = (self.path(node, Stored::State { bytes: 0 }), node.key);
        let reader = Reader::open(&self.folder.store, &path, key, &self.context);
        let next = move |(cache, mut reader, is_first): (Arc<Self>, Reader, bool)| {
            let path = path.clone();
            async move {
                let is_sound = !is_first
                    || matches!(reader.next().await?, Frame::Batch(canary) if cache.canary.accepts(&canary));
                let frame = match if is_sound { reader.next().await? } else { Frame::Damaged } {
                    Frame::Batch(packed) => packing::unpacked(&packed, &cache.schema)
                        .map_or(Frame::Damaged, Frame::Batch),
                    other => other,
                };
                match frame {
                    Frame::Batch(batch) => Ok(Some((batch, (cache, reader, false)))),
                    Frame::End => Ok(None),
                    Frame::Damaged => {
                        cache.stored.lock().remove(&key);
                        cache.losses.fetch_add(1, Relaxed);
                        exec_err!("incremental: the state {path} is damaged or gone; run again")
                    }
                }
            }
        };
        stream::try_unfold((Arc::clone(self), reader, true), next).boxed()
    }

    /// `parts` are the bytes that a block's `states` were merged from.
    pub async fn write(&self, node: &Node, mut states: Batches, parts: Option<u64>) -> Result<()> {
        let path = self.path(node, Stored::State { bytes: 0 });
        let mut writer = Writer::new(&self.folder.store, path, node.key, &self.context);
        writer.frame(&self.canary.states).await?;
        while let Some(batch) = states.try_next().await? {
            for piece in pieces::of(&conform(&batch, &self.schema)?)? {
                writer.frame(&packing::packed(&piece)?).await?;
            }
        }
        let bytes = writer.bytes;
        let share =
            parts.filter(|_| bytes > ALWAYS_STORED).map_or(0.0, |of| bytes as f64 / of as f64);
        if share > WORTH_STORING {
            let stub = if share > NO_GAIN { Stored::Flat } else { Stored::Children };
            return self.write_stub(node, stub).await;
        }
        writer.finish().await?;
        self.stored.lock().insert(node.key, Stored::State { bytes });
        Ok(())
    }

    pub async fn write_stub(&self, node: &Node, stub: Stored) -> Result<()> {
        self.folder.put(&self.path(node, stub), PutPayload::new()).await?;
        self.stored.lock().insert(node.key, stub);
        Ok(())
    }

    fn path(&self, node: &Node, kind: Stored) -> Path {
        self.folder.path([CACHE, &self.namespace, &format!("{}.{}", node.name(), kind.suffix())])
    }
}
