//! The encoding of our operators, scans and writes, beside that of Ballista's own nodes.

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, WindowUDF};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::proto_decode::PhysicalExprDecodeCtx;
use datafusion::physical_expr_common::physical_expr::proto_encode::PhysicalExprEncodeCtx;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion_fu::distributed::{OpaqueExec, Phase, PortableExec, arrived};
use datafusion_fu_files::{StageFilesExec, scan_on_arrival, stand_in};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

use crate::Plan;
use crate::workarounds::windows;

/// No message of protobuf's starts with a zero, which would be field 0.
const MARK: &[u8] = b"\0fu";
/// After the mark, the kind of node.
const OPERATOR: u8 = b'o';
const SCAN: u8 = b's';
const WRITE: u8 = b'w';
const OPAQUE: u8 = b'q';
const PHASES: [Phase; 3] = [Phase::Whole, Phase::Partial, Phase::Final];

type Hosts = Arc<dyn PhysicalExtensionCodec>;

/// Unlike DataFusion's composed codec, it leaves the bytes of `hosts` as they are, so that
/// Ballista's own clients can still use the cluster.
pub fn with_ours(hosts: Option<Hosts>) -> Hosts {
    Arc::new(Codec(hosts.unwrap_or_else(|| Arc::new(BallistaPhysicalExtensionCodec::default()))))
}

#[derive(Debug)]
struct Codec(Hosts);

macro_rules! pass_on {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $($argument: $type),*) -> Result<$result> {
            self.0.$name($($argument),*)
        })*
    };
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let Some(own) = bytes.strip_prefix(MARK) else {
            return self.0.try_decode(bytes, inputs, context, converter);
        };
        let decoded = |plan| physical_plan_from_bytes_with_extension_codec(plan, context, self);
        let unknown = || internal_datafusion_err!("a node from another release");
        match (own, inputs) {
            ([OPERATOR, phase, recipe @ ..], _) => {
                let phase = *PHASES.get(usize::from(*phase)).ok_or_else(unknown)?;
                arrived(
                    decoded(recipe)?,
                    phase,
                    inputs.to_vec(),
                    context.session_config().options(),
                )
            }
            ([SCAN, stand_in @ ..], []) => scan_on_arrival(&decoded(stand_in)?),
            ([WRITE, write @ ..], [rows]) => StageFilesExec::from_bytes(write, Arc::clone(rows)),
            ([OPAQUE, empty @ ..], [rows]) => {
                Ok(OpaqueExec::plan(Arc::clone(rows), decoded(empty)?.schema()))
            }
            _ => Err(unknown()),
        }
    }

    fn try_encode(
        &self,
        node: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let encoded = |plan| physical_plan_to_bytes_with_extension_codec(plan, self).map(Vec::from);
        let (kind, body) = if let Some(ours) = node.downcast_ref::<PortableExec>() {
            let recipe = Arc::clone(ours.recipe()).transform_up(windows::with_variants)?.data;
            (vec![OPERATOR, ours.phase() as u8], encoded(recipe)?)
        } else if let Some(stand_in) = stand_in(&node) {
            (vec![SCAN], encoded(stand_in)?)
        } else if let Some(write) = node.downcast_ref::<StageFilesExec>() {
            (vec![WRITE], write.to_bytes()?)
        } else if node.is::<OpaqueExec>() {
            (vec![OPAQUE], encoded(Arc::new(EmptyExec::new(node.schema())))?)
        } else {
            return self.0.try_encode(node, bytes, converter);
        };
        bytes.extend([MARK, &kind, &body].concat());
        Ok(())
    }

    pass_on! {
        try_decode_udf(name: &str, bytes: &[u8]) -> Arc<ScalarUDF>;
        try_encode_udf(function: &ScalarUDF, bytes: &mut Vec<u8>) -> ();
        try_decode_udaf(name: &str, bytes: &[u8]) -> Arc<AggregateUDF>;
        try_encode_udaf(function: &AggregateUDF, bytes: &mut Vec<u8>) -> ();
        try_decode_udwf(name: &str, bytes: &[u8]) -> Arc<WindowUDF>;
        try_encode_udwf(function: &WindowUDF, bytes: &mut Vec<u8>) -> ();
        try_decode_higher_order_function(name: &str, bytes: &[u8]) -> Arc<HigherOrderUDF>;
        try_encode_higher_order_function(function: &HigherOrderUDF, bytes: &mut Vec<u8>) -> ();
        try_decode_expr(bytes: &[u8], inputs: &[Arc<dyn PhysicalExpr>], context: &PhysicalExprDecodeCtx<'_>) -> Arc<dyn PhysicalExpr>;
        try_encode_expr(expr: &Arc<dyn PhysicalExpr>, bytes: &mut Vec<u8>, context: &PhysicalExprEncodeCtx<'_>) -> ();
    }
}
