//! Puts the pack into a session, beside whatever the host has there.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use datafusion::common::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;

use crate::functions;
use crate::planner::options::FuOptions;
use crate::planner::rebuild::{Function, rebuild};
use crate::planner::registry::{Place, Registry};
use crate::planner::table_function;
use crate::planner::table_function::TableFunctionPlanner;

/// The order is that of the reference.
pub(crate) static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::new();
    for add_to in [
        functions::dedup::add_to,
        functions::events::add_to,
        functions::distinct::add_to,
        functions::quantile::add_to,
        functions::sample::add_to,
        functions::diff::add_to,
        functions::profile::add_to,
        functions::enrich::add_to,
        functions::lists::add_to,
        functions::statistics::add_to,
        functions::pagerank::add_to,
        functions::range_join::add_to,
        functions::text::add_to,
        functions::hashing::add_to,
        functions::geo::add_to,
        functions::assert::add_to,
    ] {
        add_to(&mut registry);
    }
    let mut registry = registry.with_operator_rules();
    // Afterwards, so that a corrected aggregate is no reason to choose our operator.
    crate::corrections::add_to(&mut registry);
    crate::dialect::add_to(&mut registry);
    registry
});

/// Rewrites each bare name or `'path'` that is a table argument into `(SELECT * FROM ...)`, and puts
/// each `ASOF JOIN` in the parentheses without which the pack does not get to plan it.
///
/// DataFusion awaits only the tables that it sees in `FROM`. In-memory catalogs need no waiting,
/// but a host with paths or remote catalogs calls this between parsing and planning:
///
/// ```
/// # use datafusion::{error::Result, prelude::*};
/// async fn sql(ctx: &SessionContext, text: &str) -> Result<DataFrame> {
///     let state = ctx.state();
///     let mut statement = state.sql_to_statement(text, &state.config_options().sql_parser.dialect)?;
///     datafusion_fu::expand_table_arguments(&mut statement);
///     ctx.execute_logical_plan(state.statement_to_plan(statement).await?).await
/// }
/// ```
pub fn expand_table_arguments(statement: &mut Statement) {
    functions::events::asof::nest_joins(statement);
    table_function::expand_table_arguments(&REGISTRY.table_functions, statement);
}

/// Adds the pack's functions, rules and settings to `ctx`.
///
/// The host's tables, settings, functions, rules and query planner stay, and a host's function
/// wins over ours of the same name. A second call changes nothing. DataFusion can take new rules
/// only by rebuilding its state, which forgets prepared statements: call this before `PREPARE`.
///
/// ```
/// # use datafusion::prelude::SessionContext;
/// let ctx = SessionContext::new();
/// datafusion_fu::register_all(&ctx)?;
/// # Ok::<(), datafusion::error::DataFusionError>(())
/// ```
pub fn register_all(ctx: &SessionContext) -> Result<()> {
    install(&mut ctx.state_ref().write());
    Ok(())
}

/// Lets `pos_tags`, `tokenize` and `sentences` read models from the object stores of `ctx`. Whoever
/// writes its SQL can then learn whether a file exists there, and whether it is a model.
/// [`Models`](crate::Models) has a way to allow only some paths.
#[cfg(feature = "opennlp")]
pub fn allow_models(ctx: &SessionContext) {
    for function in crate::Models::new(ctx.runtime_env()).functions() {
        ctx.register_udf(function.as_ref().clone());
    }
}

/// Adds the pack while a session is being built.
pub trait SessionStateBuilderExt {
    /// Does what [`register_all`] does. Call it last: `with_config`, `with_optimizer_rules` and
    /// their kin replace what came before them.
    #[must_use]
    fn with_fu(self) -> Self;
}

impl SessionStateBuilderExt for SessionStateBuilder {
    fn with_fu(mut self) -> Self {
        let extensions = &mut self.config().get_or_insert_default().options_mut().extensions;
        if extensions.get::<FuOptions>().is_none() {
            extensions.insert(FuOptions::default());
        }

        // SQL looks a name up among all kinds, so a host's function shadows ours of any kind.
        let mut taken = HashSet::new();
        taken.extend(names_in(self.scalar_functions()));
        taken.extend(names_in(self.aggregate_functions()));
        taken.extend(names_in(self.window_functions()));
        taken.extend(names_in(self.higher_order_functions()));
        add_functions(self.scalar_functions(), &REGISTRY.scalars, &taken);
        add_functions(self.aggregate_functions(), &REGISTRY.aggregates, &taken);
        add_functions(self.window_functions(), &REGISTRY.windows, &taken);
        add_functions(self.higher_order_functions(), &REGISTRY.higher_order, &taken);

        let (name, lookup) = table_function::lookup_function();
        if self.table_functions().get_or_insert_default().insert(name, lookup).is_none() {
            self.relation_planners()
                .get_or_insert_default()
                .push(Arc::new(TableFunctionPlanner(&REGISTRY.table_functions)));
            self.relation_planners()
                .get_or_insert_default()
                .extend(REGISTRY.relation_planners.iter().cloned());
            self.expr_planners()
                .get_or_insert_default()
                .extend(REGISTRY.expr_planners.iter().cloned());
        }
        add_rules(&mut self.optimizer().get_or_insert_default().rules, &REGISTRY.rules, |rule| {
            rule.name()
        });
        let physical = &mut self.physical_optimizers().get_or_insert_default().rules;
        add_rules(physical, &REGISTRY.physical_rules, |rule| rule.name());
        self
    }
}

/// Installs the pack into `state`, unless it is there.
pub(crate) fn install(state: &mut SessionState) {
    let has_rule = |name: &str| state.optimizers().iter().any(|rule| rule.name() == name);
    let has_options = state.config_options().extensions.get::<FuOptions>().is_some();
    if has_options && REGISTRY.rules.iter().all(|(_, rule)| has_rule(rule.name())) {
        return;
    }
    *state = rebuild(state, SessionStateBuilder::with_fu);
}

fn add_rules<R: ?Sized>(
    rules: &mut Vec<Arc<R>>,
    ours: &[(Place, Arc<R>)],
    name_of: fn(&R) -> &str,
) {
    for (place, rule) in ours {
        let position = |name: &str| rules.iter().position(|rule| name_of(rule) == name);
        if position(name_of(rule)).is_none() {
            let index = match place {
                Place::First => 0,
                Place::Before(name) => position(name).unwrap_or(0),
                Place::After(name) => position(name).map_or(0, |index| index + 1),
                Place::Last => rules.len(),
            };
            rules.insert(index, Arc::clone(rule));
        }
    }
}

fn names_in<F: Function>(functions: &Option<Vec<Arc<F>>>) -> Vec<String> {
    let names = functions.iter().flatten().flat_map(|f| f.names());
    names.map(str::to_owned).collect()
}

fn add_functions<F: Function>(
    functions: &mut Option<Vec<Arc<F>>>,
    ours: &[Arc<F>],
    taken: &HashSet<String>,
) {
    let is_free = |function: &&Arc<F>| function.names().iter().all(|name| !taken.contains(*name));
    let functions = functions.get_or_insert_default();
    functions.extend(ours.iter().filter(is_free).cloned());
}
