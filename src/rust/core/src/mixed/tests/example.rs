//! A random model, `y ~ pspl(x) + ...`, whose seed's bits choose what else it has.

use crate::linalg::sparse::SparseRows;
use crate::mixed::*;
use crate::numeric::random::{normals, seeded};
use crate::search::Dispersion;
use crate::spline::basis::{design, BasisKind};
use crate::spline::curve::polynomial::{Orthogonal, PolynomialSpline};
use crate::spline::curve::Curve;
use crate::spline::penalty::Penalty;
use nalgebra::{DMatrix, DVector};
use rand::Rng;
use std::f64::consts::TAU;

const GROUPS: usize = 6;

#[derive(Clone)]
pub struct Example {
    seed: u64,
    x: Vec<f64>,
    group: Vec<i32>,
    stratum: Vec<i32>,
    lag: Vec<f64>,
    pub weights: Vec<f64>,
    pub y: Vec<f64>,
    pub dispersion: Dispersion,
}

pub struct Dense {
    pub log_likelihood: f64,
    pub hat: DMatrix<f64>,
}

fn kinship() -> DMatrix<f64> {
    DMatrix::from_fn(GROUPS, GROUPS, |i, j| (1 + i.min(j)) as f64 / 4.0)
}

impl Example {
    pub fn new(seed: u64) -> Self {
        let mut generator = seeded(seed);
        let rows = generator.random_range(60..140);
        let mut uniform = |low: f64, high: f64| -> Vec<f64> {
            (0..rows)
                .map(|_| generator.random_range(low..high))
                .collect()
        };
        let (x, weights, gaps) = (uniform(0.0, 1.0), uniform(0.5, 2.0), uniform(0.5, 2.0));
        let group: Vec<i32> = (0..rows)
            .map(|row| (row * GROUPS / rows) as i32 + 1)
            .collect();
        let (noise, own) = (
            normals(&mut generator, rows),
            normals(&mut generator, 2 * GROUPS + 2),
        );
        let value = |row: usize| {
            let level = 2 * group[row] as usize;
            (9.0 * x[row]).sin() + own[level] + own[level + 1] * x[row] + 0.3 * noise[row]
        };
        let lag = |row: usize| f64::from(row > 0 && group[row - 1] == group[row]) * gaps[row];
        Self {
            seed,
            y: (0..rows).map(value).collect(),
            lag: (0..rows).map(lag).collect(),
            stratum: (0..rows).map(|row| row as i32 % 2 + 1).collect(),
            dispersion: if seed & 32 > 0 {
                Dispersion::Known(0.2)
            } else {
                Dispersion::Profiled
            },
            x,
            group,
            weights,
        }
    }

    fn has(&self, bit: u64) -> bool {
        self.seed >> bit & 1 == 1
    }

    fn curve(&self) -> Curve {
        let count = 8 + self.seed as usize % 23;
        let knots: Vec<f64> = (0..=count).map(|k| k as f64 / count as f64).collect();
        let spline = PolynomialSpline {
            family: BasisKind::BSpline,
            knots: &knots,
            degree: 3,
            penalty: Penalty::Difference(2),
            constraints: Vec::new(),
            orthogonal: Orthogonal::Coefficients,
        };
        spline.build(&self.x).unwrap().curve
    }

    pub fn design(&self) -> Design<'_> {
        let curve_term = |group: Option<usize>| {
            Term::Curve(CurveTerm {
                label: String::new(),
                curve: 0,
                group,
                by: None,
                smoothness: vec![Smoothness::Estimated],
                random: group.is_some(),
                adaptation: None,
            })
        };
        let columns = [vec![], vec![Symbol::Variable(0)]][..1 + usize::from(self.has(1))].to_vec();
        let mut terms = vec![curve_term(None), Term::Effects { group: 0, columns }];
        terms.extend(self.has(2).then(|| curve_term(Some(0))));
        let mut relations = Vec::new();
        if self.has(0) {
            let precision = SparseRows::from_dense(&kinship().try_inverse().unwrap());
            let relationship = Relationship::new("", precision, None).unwrap();
            relations.push((0, Relation::Known(relationship.into())));
        }
        let column = |index: usize| FixedColumn {
            group: None,
            contrast: vec![(0, 1.0)],
            symbols: vec![Symbol::Unpenalised { curve: 0, index }],
        };
        let order = (0..self.x.len() as u32).collect();
        Design::new(Spec {
            inequalities: Vec::new(),
            frame: Frame {
                nrows: self.x.len(),
                variables: vec![&self.x],
                groups: vec![&self.group],
            },
            levels: vec![GROUPS],
            curves: vec![(self.curve(), 0)],
            fixed: vec![column(0), column(1)],
            terms,
            relations,
            weights: Some(&self.weights),
            residual: Residual::new(
                self.has(3)
                    .then(|| Autoregression::new(order, &self.lag, false)),
                self.has(4).then_some(Strata {
                    levels: &self.stratum,
                    count: 2,
                }),
            ),
            dispersion: self.dispersion,
        })
    }

    /// Moves each parameter at random.
    pub fn scatter(&self, mut parameters: Parameters) -> Parameters {
        let mut generator = seeded(self.seed + 1000);
        let mut step = || generator.random_range(-0.7..0.7_f64);
        parameters
            .scales
            .iter_mut()
            .for_each(|scale| *scale *= step().exp());
        for factor in &mut parameters.factors {
            factor[(1, 0)] += step();
        }
        let others = parameters.shapes.iter_mut().chain(&mut parameters.residual);
        others.for_each(|value| *value += step());
        parameters
    }

    fn residual_covariance(&self, parameters: &[f64], weights: &[f64]) -> DMatrix<f64> {
        let sd = |row: usize| {
            let second = self.has(4) && self.stratum[row] == 2;
            (if second {
                parameters[parameters.len() - 1].exp()
            } else {
                1.0
            }) / weights[row].sqrt()
        };
        let correlation = |i: usize, j: usize| match self.has(3) && self.group[i] == self.group[j] {
            true if i != j => {
                (-self.lag[i + 1..=j].iter().sum::<f64>() * (-parameters[0]).exp()).exp()
            }
            _ => f64::from(i == j),
        };
        DMatrix::from_fn(self.x.len(), self.x.len(), |i, j| {
            sd(i) * sd(j) * correlation(i.min(j), i.max(j))
        })
    }

    /// From the covariance of the response itself.
    pub fn dense(&self, model: &Model, parameters: &Parameters, weights: &[f64]) -> Dense {
        let (rows, curve) = (self.x.len(), self.curve());
        let fixed = DMatrix::from_fn(rows, 2, |row, j| self.x[row].powi(j as i32));
        let curves = design(curve.basis.as_ref(), &self.x, 0).to_dense()
            * (curve.map.to_dense() - &curve.null * &curve.centring);
        let root = curve.root.to_dense();
        let curve_covariance =
            &curves * root.tr_mul(&root).cholesky().unwrap().inverse() * curves.transpose();
        let related = if self.has(0) {
            kinship()
        } else {
            DMatrix::identity(GROUPS, GROUPS)
        };
        let lone =
            DMatrix::from_element(1, 1, parameters.scales[parameters.scales.len().min(2) - 1]);
        let factor = &model.components[1].to_reported * parameters.factors.first().unwrap_or(&lone);
        let loadings = fixed.columns(0, factor.nrows()) * factor;
        let mut within = &loadings * loadings.transpose();
        if self.has(2) {
            within += &curve_covariance * parameters.scales[parameters.scales.len() - 1].powi(2);
        }
        let residual = self.residual_covariance(&parameters.residual, weights);
        let covariance = &residual
            + curve_covariance * parameters.scales[0].powi(2)
            + within.map_with_location(|i, j, value| {
                value * related[(self.group[i] as usize - 1, self.group[j] as usize - 1)]
            });

        let cholesky = covariance.cholesky().unwrap();
        let weighted = cholesky.solve(&fixed);
        let information = fixed.tr_mul(&weighted).cholesky().unwrap();
        let projection = cholesky.inverse() - &weighted * information.solve(&weighted.transpose());
        let (y, contrasts) = (DVector::from(self.y.clone()), rows as f64 - 2.0);
        let rss = y.dot(&(&projection * &y));
        let variance = match self.dispersion {
            Dispersion::Known(variance) => variance,
            Dispersion::Profiled => rss / contrasts,
        };
        let determinants = cholesky.ln_determinant() + information.ln_determinant();
        Dense {
            log_likelihood: -0.5
                * (determinants + contrasts * (TAU * variance).ln() + rss / variance),
            hat: DMatrix::identity(rows, rows) - residual * projection,
        }
    }
}
