//! The limits on the size of a model.

use crate::error::{Error, Result};
use crate::linalg::multifrontal::{too_large, MAX_ENTRIES};
use crate::linalg::sparse::SparseRows;
use crate::mixed::design::columns::Design;
use crate::mixed::design::relation::Relation;
use crate::mixed::design::spec::Term;
use crate::numeric::runtime::{require_memory, FEWER_EFFECTS, FEWER_ROWS};

const MAX_VARIANCES: usize = 10_000;

/// Refuses a model whose rows, maps or working vectors would not fit, before any is made.
pub fn require_room(design: &Design) -> Result<()> {
    let spec = &design.spec;
    let (residual, mut parameters, mut entries) = (spec.residual.parameter_count(), 0, 0_usize);
    require_memory(&[(spec.frame.nrows, 48 + 32 * residual)], FEWER_ROWS)?;
    for term in &spec.terms {
        let (group, each) = match term {
            Term::Curve(term) => {
                parameters += term.smoothness.len();
                let (map, root) = (
                    &spec.curves[term.curve].0.map,
                    &spec.curves[term.curve].0.root,
                );
                let own = if term.random {
                    map.nrows() * map.ncols()
                } else {
                    map.entry_count()
                };
                (term.group, own + root.entry_count())
            }
            Term::Surface(term) => {
                parameters += 2 * term.lambdas.len();
                let roots = term.surface.roots.iter().map(SparseRows::entry_count);
                (
                    term.group,
                    term.surface.map.entry_count() + 4 * roots.sum::<usize>(),
                )
            }
            Term::Effects { group, columns } => {
                parameters += columns.len() * (columns.len() + 1) / 2;
                (Some(*group), columns.len().pow(2))
            }
        };
        let copies = match spec.relation_in(term) {
            Some(Relation::Known(relationship)) => relationship.precision.entry_count(),
            Some(Relation::Process(_)) => 16 * spec.levels_of(group),
            _ => spec.levels_of(group),
        };
        entries = entries.saturating_add(each.saturating_mul(copies));
    }
    if entries > MAX_ENTRIES {
        return Err(too_large());
    }
    if parameters > MAX_VARIANCES {
        return Err(Error::Limit(format!(
            "The model has {parameters} variances, but the limit is {MAX_VARIANCES}. Let the levels \
             share one, as in `g * spl(x)` or `(spl(x) | g)`."
        )));
    }
    let column = 300 + 32 * (parameters.min(32 * spec.terms.len()) + residual);
    require_memory(&[(entries, 96), (design.ncols(), column)], FEWER_EFFECTS)
}
