//! Any polynomial spline as a `Curve`: a basis, a penalty and constraints (Welham, slides 26 to 29).

use super::split::Unsplit;
use super::Curve;
use crate::error::{Error, Result};
use crate::linalg::sparse_algebra::{pivot_rows, product, SparseTriangle};
use crate::linalg::vector::{add_multiple, largest};
use crate::numeric::runtime::{check_interrupt, require_memory, FEWER_EFFECTS};
use crate::spline::basis::{
    distinct, raw_powers, support, BSplines, Basis, BasisKind, Beyond, LocalBasis, Metric, Padding,
};
use crate::spline::penalty::constraint::{solve, Condition, Constraint};
use crate::spline::penalty::{FactoredPenalty, Penalty};
use nalgebra::DMatrix;

/// Where the penalised part is orthogonal to the unpenalised part.
#[derive(Clone, Copy, PartialEq)]
pub enum Orthogonal {
    Knots,
    Coefficients,
    Distinct,
}

pub struct PolynomialSpline<'a> {
    pub family: BasisKind,
    pub knots: &'a [f64],
    pub degree: usize,
    pub penalty: Penalty,
    pub constraints: Vec<Constraint>,
    pub orthogonal: Orthogonal,
}

pub struct Built {
    pub curve: Curve,
    pub splines: BSplines,
    /// How many of the unpenalised functions are `1, x, x^2, ...`. The rest are orthonormal.
    pub polynomials: usize,
    /// Whether the constraints rule out adding a constant.
    pub pinned_level: bool,
}

fn combine(splines: &[Vec<f64>], weights: &[f64], size: usize) -> Vec<f64> {
    let mut sum = vec![0.0; size];
    for (spline, &weight) in splines.iter().zip(weights) {
        add_multiple(&mut sum, weight, spline);
    }
    sum
}

fn normalised(spline: Vec<f64>) -> Vec<f64> {
    let size = largest(&spline);
    spline.into_iter().map(|value| value / size).collect()
}

/// What the constraints leave of the penalty's null space.
struct Unpenalised {
    null: Vec<Vec<f64>>,
    polynomials: usize,
    /// An unpenalised spline that takes the constraints' values, if there is one.
    offset: Option<Vec<f64>>,
}

fn constrain(
    candidates: &[Vec<f64>],
    powers: usize,
    conditions: &[Condition],
) -> Result<Unpenalised> {
    let size = candidates.first().map_or(0, Vec::len);
    let restricted: Vec<_> = conditions.iter().map(|c| c.restrict(candidates)).collect();
    let untouched = |&power: &usize| !restricted.iter().any(|c| c.involves(power));
    let polynomials = (0..powers).take_while(untouched).count();
    let solutions = solve(&restricted, candidates.len())?;
    let weights = solutions.map.to_dense();
    let spline = |(j, weights): (usize, &[f64])| match j < polynomials {
        true => candidates[j].clone(),
        false => normalised(combine(candidates, weights, size)),
    };
    let columns = weights.as_slice().chunks(candidates.len().max(1));
    Ok(Unpenalised {
        null: columns.enumerate().map(spline).collect(),
        polynomials,
        offset: solutions
            .particular
            .map(|weights| combine(candidates, &weights, size)),
    })
}

/// The least penalised of the splines `particular + map u`, given `root * particular`.
fn smoothest(curve: &Curve, mut particular: Vec<f64>, roughness: &[f64]) -> Result<Vec<f64>> {
    let count = curve.root.ncols();
    let mut triangle = SparseTriangle::new(count + 1);
    for (i, value) in roughness.iter().enumerate() {
        check_interrupt()?;
        triangle.add(curve.root.row(i).chain([(count, *value)]));
    }
    let step = triangle.eliminate(count).0.times(&[1.0]);
    add_multiple(&mut particular, 1.0, &curve.map.times(&step));
    Ok(particular)
}

impl PolynomialSpline<'_> {
    fn is_periodic(&self) -> bool {
        self.constraints
            .iter()
            .any(|c| matches!(c, Constraint::Periodic))
    }

    fn is_natural(&self) -> bool {
        self.family == BasisKind::Natural
            || self
                .constraints
                .iter()
                .any(|c| matches!(c, Constraint::Natural))
    }

    /// The best conditioned B-splines that keep the meaning of the penalty and constraints.
    fn padding(&self) -> Padding {
        let on_curve = matches!(
            self.penalty,
            Penalty::Derivative(_) | Penalty::LocalDerivative(_) | Penalty::CyclicDifference(_)
        ) && !self
            .constraints
            .iter()
            .any(|c| matches!(c, Constraint::Matrix(_)));
        if !on_curve && self.family != BasisKind::Power {
            Padding::Spaced
        } else if self.is_periodic() {
            Padding::Periodic
        } else {
            Padding::Repeated
        }
    }

    /// Polynomials in the null space continue exactly, and equivalent models extrapolate alike.
    fn beyond(&self, basis: &Basis, penalty: &FactoredPenalty) -> Result<Beyond> {
        let nullity = penalty.polynomials + penalty.others.len();
        Ok(if self.is_periodic() {
            Beyond::Wrap
        } else if self.is_natural() {
            Beyond::Taylor(basis.natural_order()? - 1)
        } else {
            Beyond::Taylor(nullity.saturating_sub(1).min(self.degree))
        })
    }

    fn conditions(&self, basis: &Basis) -> Result<Vec<Condition>> {
        let implied = (self.family == BasisKind::Natural).then_some(&Constraint::Natural);
        let mut conditions = Vec::new();
        for constraint in self.constraints.iter().chain(implied) {
            conditions.extend(constraint.conditions(basis)?);
        }
        Ok(conditions)
    }

    /// The unpenalised polynomials that could be periodic or natural. Theory settles this where
    /// a rank decision on many knots could not.
    fn admissible_powers(&self, basis: &Basis, penalty: &FactoredPenalty) -> Result<usize> {
        Ok(penalty.polynomials.min(match () {
            _ if !penalty.others.is_empty() => usize::MAX,
            _ if self.is_periodic() => 1,
            _ if self.is_natural() => basis.natural_order()?,
            _ => usize::MAX,
        }))
    }

    /// `x` holds the data, and with `Orthogonal::Distinct` only their distinct values.
    pub fn build(&self, x: &[f64]) -> Result<Built> {
        let each = 200 * (self.degree + 2);
        require_memory(&[(self.knots.len(), each)], FEWER_EFFECTS)?;
        let mut basis = Basis::new(self.family, self.knots, self.degree, self.padding())?;
        let penalty = self.penalty.factor(&basis)?;
        basis.splines.beyond = self.beyond(&basis, &penalty)?;
        let (splines, size) = (&basis.splines, basis.splines.size());

        let conditions = self.conditions(&basis)?;
        let solutions = solve(&conditions, size)?;
        let contradiction = || Error::input("The constraints contradict each other.");
        let particular = solutions.particular.ok_or_else(contradiction)?;
        if solutions.free.is_empty() {
            return Err(Error::input("The constraints leave nothing to fit."));
        }
        let powers = self.admissible_powers(&basis, &penalty)?;
        let monomials = (0..powers).map(|power| splines.unit_monomial(power));
        let others = penalty.others.into_iter().map(normalised);
        let unpenalised = constrain(
            &monomials.chain(others).collect::<Vec<_>>(),
            powers,
            &conditions,
        )?;
        let (null, polynomials) = (unpenalised.null, unpenalised.polynomials);

        let metric = match self.orthogonal {
            Orthogonal::Distinct => Metric::values(splines, x)?,
            Orthogonal::Knots => Metric::values(splines, &self.knots[self.is_periodic().into()..])?,
            Orthogonal::Coefficients => {
                let repeated = usize::from(self.is_periodic()) * self.degree;
                Metric::coefficients(size - repeated, size)
            }
        };
        let mut reported = match self.orthogonal {
            _ if polynomials == null.len() => DMatrix::zeros(polynomials, polynomials),
            Orthogonal::Distinct => metric.orthonormalise(&null)?.inverse,
            _ => {
                Metric::values(splines, &distinct(x)?)?
                    .orthonormalise(&null)?
                    .inverse
            }
        };
        let mut leading = reported.view_mut((0, 0), (polynomials, polynomials));
        leading.copy_from(&raw_powers(polynomials, splines.frame()));

        let support = support(splines, x);
        let anchor = |spline: &Vec<f64>| {
            solutions
                .free
                .iter()
                .map(|&j| spline[j] * support[j])
                .collect()
        };
        let unsplit = Unsplit {
            held: pivot_rows(null.iter().map(anchor).collect()),
            null,
            has_constant: polynomials > 0,
            reported,
            root: product(&penalty.root, &solutions.map),
            map: solutions.map,
        };
        let mut curve = unsplit.split(Box::new(splines.clone()), &metric)?;
        if conditions.iter().any(|condition| condition.value != 0.0) {
            let roughness = penalty.root.times(&particular);
            let offset = unpenalised
                .offset
                .map_or_else(|| smoothest(&curve, particular, &roughness), Ok)?;
            curve.offset = Some(metric.residual(&curve.null, offset)?);
        }
        let constant = [vec![1.0; size]];
        Ok(Built {
            curve,
            polynomials,
            pinned_level: conditions.iter().any(|c| c.restrict(&constant).involves(0)),
            splines: basis.splines,
        })
    }
}
