//! A random curve confined, level by level, to the functions that its own rows can tell apart.
//!
//! With independent effects `v` and the rows `Z v` of one level, only the part of `v` in the row
//! space of `Z` meets the data. The rest keeps its prior, and adds nothing to the likelihood or to
//! any mean. So a level with `r` distinct x needs `r` columns, however many knots all of them share.

use crate::error::Result;
use crate::linalg::sparse::SparseRows;
use crate::mixed::design::spec::{CurveTerm, Spec};
use crate::numeric::runtime::{self, require_memory, FEWER_EFFECTS};
use crate::spline::basis::design;
use nalgebra::DMatrix;

/// Levels that together need more than this share of their columns keep all of them.
const WORTHWHILE: f64 = 0.7;
const LEVELS_OF_TASK: usize = 100;

/// For each level, its raw coefficients by independent effects, unless that saves little.
pub fn confined_maps(spec: &Spec, term: &CurveTerm) -> Result<Option<Vec<DMatrix<f64>>>> {
    let ((curve, variable), Some(group)) = (&spec.curves[term.curve], term.group) else {
        return Ok(None);
    };
    let mut levels = vec![Vec::new(); spec.levels[group]];
    for (&level, &x) in spec.frame.groups[group]
        .iter()
        .zip(spec.frame.variables[*variable])
    {
        levels[level as usize - 1].push(x);
    }
    for x in &mut levels {
        x.sort_by(f64::total_cmp);
        x.dedup();
    }
    let size = curve.map.ncols();
    let count: usize = levels.iter().map(|x| x.len().min(size)).sum();
    if count as f64 > WORTHWHILE * (size * levels.len()) as f64 {
        return Ok(None);
    }
    require_memory(&[(count, 8 * curve.map.nrows())], FEWER_EFFECTS)?;
    let (effects, basis) = (curve.independent_effects()?, curve.basis.as_ref());
    let by_raw = effects.transpose();
    // Pivoting grades the columns, which keeps their cross-products well conditioned.
    let confine = |rows: SparseRows| {
        let mut seen = DMatrix::zeros(by_raw.nrows(), rows.nrows());
        for (i, mut column) in seen.column_iter_mut().enumerate() {
            rows.row(i)
                .for_each(|(raw, value)| column.axpy(value, &by_raw.column(raw), 1.0));
        }
        if seen.is_empty() {
            return DMatrix::zeros(effects.nrows(), 0);
        }
        &effects * seen.col_piv_qr().q()
    };
    let rows = |some: &[Vec<f64>]| some.iter().map(|x| design(basis, x, 0)).collect();
    let tasks: Vec<Vec<SparseRows>> = levels.chunks(LEVELS_OF_TASK).map(rows).collect();
    let maps = runtime::map(tasks, |some| {
        some.into_iter().map(confine).collect::<Vec<_>>()
    })?;
    Ok(Some(maps.concat()))
}
