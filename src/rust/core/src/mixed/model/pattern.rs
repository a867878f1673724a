//! Which of the model's columns meet, as the analysis of the factor needs it, and what each front of
//! that factor then holds.

use super::components::Component;
use super::fixed::Fixed;
use super::parameters::Multiplier;
use crate::linalg::multifrontal::{Cliques, Nodes, Structure};
use crate::linalg::sparse::SparseRows;
use crate::mixed::design::columns::Design;
use crate::mixed::design::layout::Layout;

fn with_columns(components: &[Component]) -> impl Iterator<Item = &Component> {
    components.iter().filter(|component| component.size > 0)
}

/// A row for each raw column, giving its coefficient from the model's.
pub fn raw_map(design: &Design, components: &[Component], fixed: &Fixed) -> SparseRows {
    let random = components.last().map_or(0, |last| last.columns().end);
    let mut entries = Vec::new();
    with_columns(components).for_each(|component| component.add_map(&mut entries));
    for raw in 0..design.ncols() {
        let own = fixed.by_raw.row(raw);
        entries.extend(own.map(|(j, value)| (raw, random + j, value)));
    }
    SparseRows::from_entries(design.ncols(), random + fixed.rank() + 1, entries)
}

/// The runs of columns that are eliminated together.
pub fn nodes(design: &Design, components: &[Component], fixed: &Fixed) -> Nodes {
    let mut nodes = Nodes::default();
    for component in with_columns(components) {
        let (levels, size) = (component.levels, component.size);
        match () {
            _ if component.whole => nodes.push(None, component.columns().len()),
            _ if component.relationship.is_some() => {
                (0..levels).for_each(|_| nodes.push(None, size))
            }
            _ if !component.confined.is_empty() => {
                nodes.push_blocks(component.confined.iter().map(|own| own.0.ncols()))
            }
            _ if component.dense => nodes.push_blocks(std::iter::repeat_n(size, levels)),
            _ => nodes.push_bands(levels, size, component.band),
        }
    }
    let by_column = fixed.by_raw.transpose();
    for j in 0..fixed.rank() {
        let mut levels = by_column.columns(j).iter().map(|&raw| design.level_of(raw));
        let first = levels.next().flatten();
        nodes.push(first.filter(|_| levels.all(|level| level == first)), 1);
    }
    // The response.
    nodes.push(None, 1);
    nodes
}

/// The sets of columns that meet in the priors, and those that rows have `reached`.
pub fn cliques<'a>(
    components: &[Component],
    reached: impl Iterator<Item = &'a Vec<usize>>,
) -> Cliques {
    let mut cliques = Cliques::default();
    for component in with_columns(components) {
        component.law.pattern(component.start, &mut cliques);
    }
    reached.for_each(|columns| cliques.push(columns.iter().copied()));
    cliques
}

/// The columns of the model that each raw front reaches, with the response.
pub fn reach(map: &SparseRows, layout: &Layout) -> Vec<Vec<usize>> {
    let mut seen = vec![usize::MAX; map.ncols()];
    let fronts = layout.structure.fronts.iter().enumerate();
    fronts
        .map(|(index, front)| {
            let reached = front.columns.iter().flat_map(|&raw| map.columns(raw));
            let new = |&column: &usize| std::mem::replace(&mut seen[column], index) != index;
            reached
                .copied()
                .filter(new)
                .chain([map.ncols() - 1])
                .collect()
        })
        .collect()
}

/// The raw fronts that each front takes, given their `reach`.
pub fn assign(structure: &Structure, reach: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut assigned = vec![Vec::new(); structure.fronts.len()];
    for (raw_front, columns) in reach.iter().enumerate() {
        structure
            .front_for(columns)
            .inspect(|&front| assigned[front].push(raw_front));
    }
    assigned
}

/// For each front, where the levels of unstructured terms start, and their factor.
pub fn unstructured_levels(
    structure: &Structure,
    multipliers: &[Multiplier],
) -> Vec<Vec<(usize, usize)>> {
    let start = |(at, &j): (usize, &usize)| match multipliers[j] {
        Multiplier::Factor(factor, 0) => Some((at, factor as usize)),
        _ => None,
    };
    let fronts = structure.fronts.iter();
    fronts
        .map(|front| front.columns.iter().enumerate().filter_map(start).collect())
        .collect()
}

/// Whether the subtree of each front holds no band.
pub fn light_fronts(structure: &Structure, components: &[Component], ncols: usize) -> Vec<bool> {
    let mut banded = vec![false; ncols];
    for component in components {
        banded[component.columns()].fill(!component.dense);
    }
    let mut light = vec![true; structure.fronts.len()];
    for (index, front) in structure.fronts.iter().enumerate() {
        light[index] &= !front.columns[..front.pivots].iter().any(|&j| banded[j]);
        if let Some(parent) = front.parent {
            light[parent] &= light[index];
        }
    }
    light
}
