//! The expected information among the parameters of one prior that has shapes.
//!
//! `V` is not linear in a shape, so differences of `tr(P V_i)` would add a second derivative. With
//! `A_i` the derivative of the precision `S`, and `M = S^-1 - C^-1` on the same effects,
//!
//! ```text
//! tr(P V_i P V_j) = tr(M A_i M A_j),
//! ```
//!
//! which is summed over the columns of a root of `S^-1`.

use super::information::Direction;
use crate::error::Result;
use crate::linalg::vector::{add_multiple, dot};
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::traces::Traces;
use crate::mixed::model::prior::Role;
use crate::numeric::random::{seeded, sign};
use crate::numeric::runtime::check_interrupt;
use nalgebra::DMatrix;

/// Bytes of the factor times passes, beyond which columns go together, with random signs. That errs
/// by about one part in `sqrt(edf * passes)`.
const EXACT_WORK: usize = 1_000_000_000;
const FEWEST_PASSES: usize = 16;
/// A parameter that acts on fewer degrees of freedom has no information.
const FADED: f64 = 1e-4;

/// Those that are estimated, and act on something.
pub fn shape_directions(at: &Evaluation, traces: &Traces) -> Vec<Direction> {
    let acts = |&index: &usize| {
        let shape = &at.model.shapes[index];
        let edf = match shape.role {
            Role::Weight { .. } => -traces.shapes[index],
            _ => traces.edf[shape.scale],
        };
        shape.is_estimated() && edf > FADED
    };
    (0..at.model.shapes.len())
        .filter(acts)
        .map(Direction::Shape)
        .collect()
}

/// `A_i` times the effects of the component `own`.
fn changed(
    at: &Evaluation,
    own: usize,
    direction: &Direction,
    effects: &[f64],
) -> Result<Vec<f64>> {
    let (component, root) = (&at.model.components[own], &at.prior.roots[own]);
    let mut image = vec![0.0; effects.len()];
    match *direction {
        Direction::Shape(index) => {
            image = root.slopes[index - component.shapes.start].times(effects)
        }
        Direction::Scale { index, size } => {
            let columns = &at.model.scales[index].columns;
            let within = columns.start - component.start..columns.end - component.start;
            let multiplier = -size / at.parameters.scales[index].powi(2);
            add_multiple(
                &mut image[within.clone()],
                multiplier,
                &root.products()?.times(effects)[within],
            );
        }
        _ => (),
    }
    Ok(image)
}

/// `M` times them.
fn explained(at: &Evaluation, own: usize, effects: &[f64]) -> Vec<f64> {
    let (columns, mut posterior) = (
        at.model.components[own].columns(),
        vec![0.0; at.model.ncols()],
    );
    posterior[columns.clone()].copy_from_slice(effects);
    at.factor
        .solve_transposed(&at.model.structure, &mut posterior);
    at.factor.solve(&at.model.structure, &mut posterior);
    let mut image = effects.to_vec();
    at.prior.roots[own].covary(&mut image);
    add_multiple(&mut image, -1.0, &posterior[columns]);
    image
}

/// Overwrites the entries of `information` between the `directions` of each such prior.
pub fn complete_shapes(
    at: &Evaluation,
    directions: &[Direction],
    information: &mut DMatrix<f64>,
) -> Result<()> {
    let model = at.model;
    let shaped: Vec<usize> = directions
        .iter()
        .filter_map(|direction| match direction {
            Direction::Shape(index) => Some(model.shapes[*index].scale),
            _ => None,
        })
        .collect();
    for (own, component) in model.components.iter().enumerate() {
        let belongs = |&i: &usize| {
            let scale = match directions[i] {
                Direction::Shape(index) => model.shapes[index].scale,
                Direction::Scale { index, .. } => index,
                _ => return false,
            };
            shaped.contains(&scale) && model.scales[scale].component == own
        };
        let members: Vec<usize> = (0..directions.len()).filter(belongs).collect();
        if members.is_empty() {
            continue;
        }
        let (size, root, mut signs) = (component.columns().len(), &at.prior.roots[own], seeded(0));
        let passes = (EXACT_WORK / model.structure.bytes(members.len()))
            .max(FEWEST_PASSES)
            .min(size);
        let mut sums = DMatrix::<f64>::zeros(members.len(), members.len());
        for pass in 0..passes {
            check_interrupt()?;
            let mut probe = vec![0.0; size];
            probe[pass..]
                .iter_mut()
                .step_by(passes)
                .for_each(|value| *value = sign(&mut signs));
            root.solve(&mut probe);
            let images = |effects: &[f64]| -> Result<Vec<_>> {
                members
                    .iter()
                    .map(|&i| changed(at, own, &directions[i], effects))
                    .collect()
            };
            let left = images(&explained(at, own, &root.products()?.times(&probe)))?;
            for (j, right) in images(&probe)?.iter().enumerate() {
                let right = explained(at, own, right);
                left.iter()
                    .enumerate()
                    .for_each(|(i, left)| sums[(i, j)] += dot(left, &right));
            }
        }
        for (i, &row) in members.iter().enumerate() {
            for (j, &column) in members.iter().enumerate() {
                information[(row, column)] = 0.5 * (sums[(i, j)] + sums[(j, i)]);
            }
        }
    }
    Ok(())
}

/// Adds `weight` times `Lambda S^-1 dS u` to `effects`, for the shape parameter `index`.
pub fn add_moved_effects(
    at: &Evaluation,
    (index, weight): (usize, f64),
    solution: &[f64],
    effects: &mut [f64],
) {
    let own = at.model.scales[at.model.shapes[index].scale].component;
    let (component, root) = (&at.model.components[own], &at.prior.roots[own]);
    let mut moved =
        root.slopes[index - component.shapes.start].times(&solution[component.columns()]);
    root.covary(&mut moved);
    for (j, value) in component.columns().zip(moved) {
        at.parameters
            .for_row(at.model, j, |_, scale| effects[j] += weight * scale * value);
    }
}
