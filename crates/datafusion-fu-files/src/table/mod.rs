//! Files as tables: a path, which follows its files, and a snapshot, which does not.

pub(crate) mod call;
mod catalog;
mod columns;
mod external;
mod inference;
mod layout;
mod overlay;
mod path;
mod reading;
mod resolver;
mod scanned;
mod snapshot;
mod text_folder;

pub use call::readers;
pub use catalog::NamedTable;
pub use catalog::{FileSchema, looks_like_path};
pub use external::as_listing;
pub(crate) use external::{FILE_TYPES, as_url};
pub use inference::RemoteInference;
pub use overlay::replace_schema;
pub(crate) use path::FileTable;
pub use reading::ReadOptions;
pub use resolver::parquet_files;
pub(crate) use scanned::uuids_read;
pub use scanned::{has_inferred_types, paths_read, with_types};
pub use snapshot::Snapshot;
pub use text_folder::{Inferred, TextColumns, TextFolder};
