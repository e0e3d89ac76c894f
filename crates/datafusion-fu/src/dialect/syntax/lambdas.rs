//! In `item -> item.price`, DataFusion takes `item` for a table.

use datafusion::sql::sqlparser::ast::{AccessExpr, Expr, Ident, Subscript};

use crate::corrections::walk::plain;
use crate::dialect::nodes::{change_parts, text};

fn field(name: &Ident) -> AccessExpr {
    AccessExpr::Subscript(Subscript::Index { index: text(plain(name)) })
}

pub(super) fn fields_of_variables(expr: &mut Expr) {
    let Expr::Lambda(lambda) = expr else { return };
    let variables: Vec<_> = lambda.params.iter().map(|own| plain(&own.name)).collect();
    change_parts(&mut lambda.body, |part| {
        match part {
            Expr::CompoundIdentifier(names) if variables.contains(&plain(&names[0])) => {
                let root = Box::new(Expr::Identifier(names[0].clone()));
                *part = Expr::CompoundFieldAccess {
                    root,
                    access_chain: names[1..].iter().map(field).collect(),
                };
            }
            // As in `item.sizes[1]`.
            Expr::CompoundFieldAccess { root, access_chain } if matches!(root.as_ref(), Expr::Identifier(name) if variables.contains(&plain(name))) => {
                for step in access_chain {
                    if let AccessExpr::Dot(Expr::Identifier(name)) = step {
                        *step = field(name);
                    }
                }
            }
            _ => {}
        }
    });
}
