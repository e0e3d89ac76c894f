//! Gives a session's state new rules, which DataFusion takes only by building it anew.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, WindowUDF};
use itertools::Itertools;

/// `state` after `change`, with its id, catalogs and functions as they were.
pub fn rebuild(
    state: &SessionState,
    change: impl FnOnce(SessionStateBuilder) -> SessionStateBuilder,
) -> SessionState {
    let creates_catalog = state.config().create_default_catalog_and_schema();
    let mut builder = SessionStateBuilder::new_from_existing(state.clone())
        .with_session_id(state.session_id().to_owned());
    *builder.scalar_functions() = Some(in_registration_order(state.scalar_functions()));
    *builder.aggregate_functions() = Some(in_registration_order(state.aggregate_functions()));
    *builder.window_functions() = Some(in_registration_order(state.window_functions()));
    // With a config from `change`, the builder would put an empty catalog in place of the old one.
    let lacks_catalog =
        builder.config().get_or_insert_default().create_default_catalog_and_schema();
    let mut builder = change(builder);
    let options = builder.config().get_or_insert_default().options_mut();
    options.catalog.create_default_catalog_and_schema = lacks_catalog;
    let mut state = builder.build();
    let catalog = &mut state.config_mut().options_mut().catalog;
    catalog.create_default_catalog_and_schema = creates_catalog;
    state
}

pub(crate) trait Function {
    /// The name, then the aliases.
    fn names(&self) -> Vec<&str>;
}

macro_rules! impl_function {
    ($($kind:ty),*) => {$(
        impl Function for $kind {
            fn names(&self) -> Vec<&str> {
                let aliases = self.aliases().iter().map(String::as_str);
                [self.name()].into_iter().chain(aliases).collect()
            }
        }
    )*};
}
impl_function!(ScalarUDF, AggregateUDF, WindowUDF, HigherOrderUDF);

/// A rebuild registers functions in hash order, so a built-in `power` could take its alias `pow`
/// back from the host's. Those that have lost names go first, and lose them again.
fn in_registration_order<F: Function>(registry: &HashMap<String, Arc<F>>) -> Vec<Arc<F>> {
    let names_lost = |function: &Arc<F>| {
        let holds = |name: &str| registry.get(name).is_some_and(|f| Arc::ptr_eq(f, function));
        function.names().into_iter().filter(|name| !holds(name)).count()
    };
    let functions = registry.values().cloned().unique_by(Arc::as_ptr);
    functions.sorted_by_cached_key(|f| Reverse(names_lost(f))).collect()
}
