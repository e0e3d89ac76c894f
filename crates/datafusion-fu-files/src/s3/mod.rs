//! `s3://` URLs. A bucket's store is made on first use, from the usual AWS variables or profile.

mod client;
mod profile;
mod settings;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use object_store::ObjectStore;
use parking_lot::Mutex;
use url::Url;

use crate::location::{KEYS_GO_IN_VARIABLES, is_s3};

/// A registry of object stores that has local files, and any S3 bucket.
#[derive(Debug, Default)]
pub struct Stores {
    registered: DefaultObjectStoreRegistry,
    /// By process and bucket. After a fork, nothing serves the connections of the parent's stores.
    buckets: Mutex<HashMap<(u32, String), Arc<dyn ObjectStore>>>,
}

impl ObjectStoreRegistry for Stores {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.registered.register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        if !is_s3(url.as_str()) {
            return self.registered.get_store(url);
        }
        let Some(bucket) =
            url.host_str().filter(|host| !host.is_empty() && *host == url.authority())
        else {
            return plan_err!("write an S3 path as s3://bucket/key; {KEYS_GO_IN_VARIABLES}");
        };
        let key = (std::process::id(), bucket.to_owned());
        let known = self.registered.get_store(url).ok();
        if let Some(store) = known.or_else(|| self.buckets.lock().get(&key).cloned()) {
            return Ok(store);
        }
        let builder = settings::from_environment()?.with_bucket_name(bucket);
        let store = Arc::new(builder.with_http_connector(client::Connector).build()?);
        Ok(Arc::clone(self.buckets.lock().entry(key).or_insert(store)))
    }
}
