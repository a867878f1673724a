//! The prior of the random effects, `var(D u) = sigma^2 I`.
//!
//! A component's root may hold blocks of rows `D_b`, each with a weight `exp(w_b)`. With
//! `S = sum exp(w_b) D_b'D_b` and `S_b` one of its terms, `d log det S / dw_b = tr(S^-1 S_b)`.

use super::components::Component;
use crate::error::{Error, Result};
use crate::linalg::multifrontal::{Cliques, Nodes, Structure, Triangular};
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::sandwich;
use crate::linalg::vector::dot;
use std::sync::OnceLock;

/// The triangular factor `R` of the root of one level's prior, so that `R'R = S`.
pub struct LevelRoot {
    structure: Structure,
    factor: Triangular,
}

impl LevelRoot {
    /// The structure has one more column, for a response of zeros.
    fn new(root: &SparseRows) -> Result<Self> {
        let mut cliques = Cliques::default();
        (0..root.nrows()).for_each(|row| cliques.push(root.columns(row).iter().copied()));
        let structure = Structure::analyse(&Nodes::single(root.ncols() + 1), &cliques)?;
        let local = structure.distribute(root);
        let factor = Triangular::factor(
            &structure,
            |_| false,
            |front, target| target.push_rows(&local[front]),
        )?;
        Ok(Self { structure, factor })
    }

    fn by_level(&self, effects: &mut [f64], solve: fn(&Triangular, &Structure, &mut [f64])) {
        let size = self.structure.ncols() - 1;
        let mut padded = vec![0.0; size + 1];
        for level in effects.chunks_mut(size.max(1)) {
            padded[..size].copy_from_slice(level);
            solve(&self.factor, &self.structure, &mut padded);
            level.copy_from_slice(&padded[..size]);
        }
    }

    /// Multiplies the effects of each level by `R^-1`, which gives independent ones their prior.
    pub fn solve(&self, effects: &mut [f64]) {
        self.by_level(effects, Triangular::solve);
    }

    pub fn solve_transposed(&self, effects: &mut [f64]) {
        self.by_level(effects, Triangular::solve_transposed);
    }

    /// `tr(S^-1 rows'rows)`, for rows of the root.
    fn share(&self, rows: &SparseRows) -> Result<f64> {
        let (local, mut image, mut sum) = (self.structure.distribute(rows), Vec::new(), 0.0);
        self.factor.visit_inverse(&self.structure, |front, root| {
            for row in 0..local[front].nrows() {
                root.combine_rows(local[front].row(row), &mut image);
                sum += dot(&image, &image);
            }
        })?;
        Ok(sum)
    }
}

/// One weighted block, over all levels.
pub struct PriorBlock {
    pub component: usize,
    /// Its rows of `D`, and those by front.
    pub rows: SparseRows,
    pub by_front: Vec<SparseRows>,
    /// `tr(S^-1 S_b)`.
    pub share: f64,
}

/// At given weights of the blocks.
pub struct Prior {
    /// `D`, and its rows by front.
    pub rows: SparseRows,
    pub by_front: Vec<SparseRows>,
    products: OnceLock<Result<SparseRows>>,
    /// The diagonal of `D'D`, and its log determinant.
    pub squares: Vec<f64>,
    pub log_determinant: f64,
    /// One for each component.
    pub roots: Vec<LevelRoot>,
    pub blocks: Vec<PriorBlock>,
}

/// Appends the rows of one level for every level.
fn repeat(component: &Component, level: &SparseRows, all: &mut SparseRows) {
    for first in component.columns().step_by(component.size.max(1)) {
        for row in 0..level.nrows() {
            all.push_row(level.row(row).map(|(j, value)| (first + j, value)));
        }
    }
}

impl Prior {
    /// `D'D`.
    pub fn products(&self) -> Result<&SparseRows> {
        self.products
            .get_or_init(|| sandwich(&self.rows, None))
            .as_ref()
            .map_err(Clone::clone)
    }

    pub fn new(
        components: &[Component],
        structure: &Structure,
        log_weights: &[f64],
    ) -> Result<Self> {
        let (mut rows, mut log_determinant) = (SparseRows::new(structure.ncols()), 0.0);
        let (mut roots, mut blocks) = (Vec::new(), Vec::new());
        for (index, component) in components.iter().enumerate() {
            let mut multipliers = vec![1.0; component.root.nrows()];
            for (block, own) in &component.blocks {
                multipliers[own.clone()].fill((0.5 * log_weights[*block]).exp());
            }
            let weighted = |own: std::ops::Range<usize>| {
                let mut part = SparseRows::new(component.size);
                for row in own {
                    part.push_row(
                        component
                            .root
                            .row(row)
                            .map(|(j, v)| (j, v * multipliers[row])),
                    );
                }
                part
            };
            let (whole, levels) = (weighted(0..multipliers.len()), component.levels as f64);
            let root = LevelRoot::new(&whole)?;
            let (determinant, _) = root
                .factor
                .determinant_and_residual(&root.structure)
                .ok_or_else(|| {
                    Error::Numerical("A penalty is singular on its penalised part.".into())
                })?;
            log_determinant += levels * determinant;
            repeat(component, &whole, &mut rows);
            for (_, own) in &component.blocks {
                let (part, mut all) = (weighted(own.clone()), SparseRows::new(structure.ncols()));
                repeat(component, &part, &mut all);
                blocks.push(PriorBlock {
                    component: index,
                    by_front: structure.distribute(&all),
                    rows: all,
                    share: levels * root.share(&part)?,
                });
            }
            roots.push(root);
        }
        let mut squares = vec![0.0; structure.ncols()];
        (0..rows.nrows())
            .flat_map(|row| rows.row(row))
            .for_each(|(j, value)| squares[j] += value * value);
        Ok(Self {
            squares,
            products: OnceLock::new(),
            by_front: structure.distribute(&rows),
            rows,
            log_determinant,
            roots,
            blocks,
        })
    }
}
