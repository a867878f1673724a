//! The prior of a latent autoregression, whose root is the whitening of its correlation.

use super::{Law, Role, Root, ShapeParameter, Slope};
use crate::error::Result;
use crate::linalg::multifrontal::Cliques;
use crate::linalg::sparse::SparseRows;
use crate::mixed::design::relation::Process;

impl Process {
    /// The rows of these `levels`, from the entries of each link. The diagonal comes first.
    fn rows(&self, links: &[Vec<f64>], levels: impl Iterator<Item = usize>) -> SparseRows {
        let mut rows = SparseRows::new(links[0].len());
        for level in levels {
            let others = self.autoregression.sources.iter().zip(&links[1..]);
            let others = others.map(|(source, values)| (source[level] as usize, values[level]));
            rows.push_row(std::iter::once((level, links[0][level])).chain(others));
        }
        rows
    }
}

/// For `rows` that are triangular in the given `order`.
fn substitute(rows: &SparseRows, order: &[u32], effects: &mut [f64], transposed: bool) {
    let order = order.iter().map(|&row| row as usize);
    if transposed {
        for row in order.rev() {
            effects[row] /= rows.values(row)[0];
            rows.row(row)
                .skip(1)
                .for_each(|(j, value)| effects[j] -= value * effects[row]);
        }
    } else {
        for row in order {
            let known: f64 = rows
                .row(row)
                .skip(1)
                .map(|(j, value)| value * effects[j])
                .sum();
            effects[row] = (effects[row] - known) / rows.values(row)[0];
        }
    }
}

impl Law for Process {
    fn shapes(&self) -> Vec<ShapeParameter> {
        let ar = &self.autoregression;
        let mut scales = vec![0; ar.parameter_count() / ar.direction_count()];
        let runs = self.sizes.iter().enumerate();
        let runs = runs.flat_map(|(scale, &size)| std::iter::repeat_n(scale, size));
        runs.enumerate()
            .for_each(|(level, scale)| scales[ar.set_of(level)] = scale);
        let all = ar
            .parameters_for(0.6)
            .into_iter()
            .zip(ar.bounds())
            .enumerate();
        all.map(|(index, (start, bounds))| ShapeParameter {
            scale: scales[index / ar.direction_count()],
            start,
            role: Role::Correlation { bounds },
        })
        .collect()
    }

    fn pattern(&self, first: usize, cliques: &mut Cliques) {
        let ar = &self.autoregression;
        for level in 0..ar.order.len() {
            let others = ar.sources.iter().map(|source| source[level] as usize);
            cliques.push(others.chain([level]).map(|j| first + j));
        }
    }

    fn root(&self, shapes: &[f64]) -> Result<Root> {
        let (ar, count) = (&self.autoregression, self.autoregression.order.len());
        let links = ar.coefficients(shapes, None);
        let slope = |index: usize| {
            let moved = ar.coefficients(shapes, Some(index));
            let levels =
                (0..count).filter(|&level| ar.set_of(level) == index / ar.direction_count());
            Slope {
                rows: self.rows(&links, levels.clone()),
                change: self.rows(&moved, levels.clone()),
                share: levels.map(|i| 2.0 * moved[0][i] / links[0][i]).sum(),
            }
        };
        let rows = self.rows(&links, 0..count);
        let (triangle, order) = (rows.clone(), ar.order.clone());
        Ok(Root::new(
            rows,
            links[0].iter().map(|own| 2.0 * own.ln()).sum(),
            (0..shapes.len()).map(slope).collect(),
            Box::new(move |effects, transposed| substitute(&triangle, &order, effects, transposed)),
        ))
    }
}
