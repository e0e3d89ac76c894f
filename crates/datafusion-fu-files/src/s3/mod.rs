//! `s3://` URLs. A bucket's store is made on first use, from the usual AWS variables.

mod client;
mod settings;

use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use object_store::ObjectStore;
use url::Url;

use crate::location::{KEYS_GO_IN_VARIABLES, is_s3};

/// A registry of object stores that has local files, and any S3 bucket.
#[derive(Debug, Default)]
pub struct Stores(DefaultObjectStoreRegistry);

impl ObjectStoreRegistry for Stores {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.0.register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        if !is_s3(url.as_str()) {
            return self.0.get_store(url);
        }
        let Some(bucket) =
            url.host_str().filter(|host| !host.is_empty() && *host == url.authority())
        else {
            return plan_err!("write an S3 path as s3://bucket/key; {KEYS_GO_IN_VARIABLES}");
        };
        self.0.get_store(url).or_else(|_| {
            let builder = settings::from_environment()?.with_bucket_name(bucket);
            let store: Arc<dyn ObjectStore> =
                Arc::new(builder.with_http_connector(client::Connector).build()?);
            self.0.register_store(url, Arc::clone(&store));
            Ok(store)
        })
    }
}
