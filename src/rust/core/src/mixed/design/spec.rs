//! A mixed model as the formula describes it. Indices count from zero, except in `Frame::groups`.

use super::adaptation::Adaptation;
use super::inequality::Inequality;
use super::relation::Relation;
use super::residual::Residual;
use crate::search::Dispersion;
use crate::spline::curve::Curve;
use crate::spline::surface::Surface;
use std::sync::Arc;

/// The numeric variables and grouping factors of some rows.
#[derive(Clone)]
pub struct Frame<'a> {
    pub nrows: usize,
    pub variables: Vec<&'a [f64]>,
    /// Levels counted from one, as R stores a factor. New rows lack the last groups, those that are
    /// a part of the errors.
    pub groups: Vec<&'a [i32]>,
}

/// One factor in a product that makes a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symbol {
    Variable(usize),
    /// One of the unpenalised functions of a curve.
    Unpenalised {
        curve: usize,
        index: usize,
    },
}

/// A column of `X`: the product of `symbols` and a contrast among the levels of `group`.
pub struct FixedColumn {
    pub group: Option<usize>,
    /// (level, value) where the contrast is non-zero; `[(0, 1.0)]` without a group.
    pub contrast: Vec<(usize, f64)>,
    pub symbols: Vec<Symbol>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Smoothness {
    Estimated,
    /// Zero makes the penalised coefficients fixed effects.
    Lambda(f64),
    /// Effective degrees of freedom of each curve, its unpenalised part included.
    Df(f64),
}

/// The penalised part of a curve, or of one curve for each level of `group`.
pub struct CurveTerm {
    pub label: String,
    pub curve: usize,
    pub group: Option<usize>,
    /// A variable that multiplies the curve.
    pub by: Option<usize>,
    /// One value for all levels, which then share a variance, or one for each.
    pub smoothness: Vec<Smoothness>,
    /// Whether the unpenalised part is random. Otherwise the fixed effects must hold it.
    pub random: bool,
    /// How its smoothness may vary along x, in the same way for all levels.
    pub adaptation: Option<Arc<Adaptation>>,
}

/// The penalised part of a product of curves, whose unpenalised part the fixed effects must hold.
pub struct SurfaceTerm {
    pub margins: Vec<usize>,
    pub surface: Arc<Surface>,
    pub group: Option<usize>,
    pub by: Option<usize>,
    /// Those that are given, direction by direction: for all levels together, or for each.
    pub lambdas: Vec<Option<f64>>,
}

pub enum Term {
    Curve(CurveTerm),
    Surface(SurfaceTerm),
    /// Effects for each level of `group` with unstructured covariance; each column is a product.
    Effects {
        group: usize,
        columns: Vec<Vec<Symbol>>,
    },
}

pub struct Spec<'a> {
    pub frame: Frame<'a>,
    /// The number of levels of each group. Levels need not have data.
    pub levels: Vec<usize>,
    /// Each curve with the variable that is its argument.
    pub curves: Vec<(Curve, usize)>,
    pub fixed: Vec<FixedColumn>,
    pub terms: Vec<Term>,
    /// The groups whose levels are not independent in the random terms.
    pub relations: Vec<(usize, Relation)>,
    /// The shapes that the mean must have.
    pub inequalities: Vec<Inequality>,
    /// Positive precisions.
    pub weights: Option<&'a [f64]>,
    pub residual: Residual<'a>,
    pub dispersion: Dispersion,
}

impl Spec<'_> {
    pub fn relation_of(&self, group: usize) -> Option<&Relation> {
        let found = self.relations.iter().find(|relation| relation.0 == group);
        found.map(|relation| &relation.1)
    }

    /// That of the levels of a random term.
    pub fn relation_in(&self, term: &Term) -> Option<&Relation> {
        match term {
            Term::Curve(term) if term.random => self.relation_of(term.group?),
            Term::Effects { group, .. } => self.relation_of(*group),
            _ => None,
        }
    }

    /// Whether a term is a part of the errors. Such terms come last.
    pub fn is_error(&self, term: &Term) -> bool {
        matches!(
            self.relation_in(term),
            Some(Relation::Process(_) | Relation::Gaps)
        )
    }

    /// Whether a variable multiplies a latent process, which needs it as it is.
    pub fn scales_errors(&self, variable: usize) -> bool {
        self.terms.iter().any(|term| match term {
            Term::Effects { columns, .. } if self.is_error(term) => {
                columns[0].contains(&Symbol::Variable(variable))
            }
            _ => false,
        })
    }

    /// The number of sets of effects that a term has, which a singular relationship makes fewer
    /// than its levels.
    pub fn free_levels(&self, term: &Term) -> usize {
        match (self.relation_in(term), term) {
            (Some(Relation::Known(relationship)), _) => relationship.root.size(),
            (Some(Relation::Gaps), Term::Effects { group, .. }) => self.levels[*group] - 1,
            (
                _,
                Term::Curve(CurveTerm { group, .. }) | Term::Surface(SurfaceTerm { group, .. }),
            ) => self.levels_of(*group),
            (_, Term::Effects { group, .. }) => self.levels[*group],
        }
    }

    pub fn levels_of(&self, group: Option<usize>) -> usize {
        group.map_or(1, |group| self.levels[group])
    }
}
