//! Tests of what a fit assumes, from its whitened residuals, their leverages and its curves.
//!
//! No solver is needed. Adding a term back to the residuals gives series along one variable, whose
//! likelihood under a wider model one small `filter` finds. A fault that is clear is allowed for in
//! the tests that it would otherwise set off; [`examine`] has the order.

mod counts;
mod errors;
mod filter;
mod independence;
mod minimum;
mod roughness;
mod series;
mod subjects;
mod tails;
mod variance;
mod waves;

pub use counts::Law;
pub use filter::MOST_ORDER;
pub use variance::Spread;

use crate::error::Result;
use crate::numeric::runtime::{require_memory, FEWER_ROWS};
use crate::numeric::sort::{sort, Sorted};
use errors::Errors;
use independence::Allowance;
use std::cell::OnceCell;

/// The log p-value below which the other tests allow for a fault: about 0.01.
const CLEAR: f64 = -4.6;
/// About 0.05.
const DOUBTFUL: f64 = -3.0;
/// The deviance by which subjects' slopes and curves, which are two parameters, must lead phi.
const LEAD: f64 = 3.0;

/// The rows as series along a variable.
pub struct Course {
    pub variable: usize,
    /// Its levels are the series.
    pub group: Option<usize>,
    /// The curves that are added back to the residuals. Each series then has a spline of its own.
    pub curves: Vec<usize>,
    /// The number of powers of the variable that each series has, and the order of any spline.
    pub order: usize,
    /// The degrees of freedom that the fit spends along the series.
    pub edf: f64,
    /// Whether the series are the levels of a random term.
    pub random: bool,
    /// Whether the curve's smoothness may change. The other tests then allow for that.
    pub adaptive: bool,
}

/// A fit, and the tests to make of it. Indices count from zero, except for the levels in `groups`.
pub struct Study<'a> {
    /// `W (y - fitted)`, for the whitening `W` of the errors.
    pub residuals: &'a [f64],
    /// `W 1`, unless that is constant.
    pub roots: Option<&'a [f64]>,
    /// Of the whitened rows.
    pub leverages: &'a [f64],
    pub variables: Vec<&'a [f64]>,
    pub groups: Vec<&'a [i32]>,
    /// The values of terms at the rows.
    pub curves: Vec<&'a [f64]>,
    pub law: Law<'a>,
    pub independence: Vec<Course>,
    pub variance: Vec<Spread>,
    pub smoothness: Vec<Course>,
    pub roughness: Vec<Course>,
    pub subjects: Vec<Course>,
}

/// A test against the most telling of several alternatives, with Bonferroni's correction.
#[derive(Clone, Copy)]
pub struct Finding {
    pub log_p: f64,
    pub alternative: usize,
}

impl Finding {
    /// `None` stands for an alternative that the data cannot tell.
    fn among(log_ps: impl IntoIterator<Item = Option<f64>>) -> Option<Self> {
        let numbered = log_ps.into_iter().enumerate();
        let made =
            numbered.filter_map(|(index, log_p)| Some((index, log_p.filter(|p| !p.is_nan())?)));
        let made: Vec<_> = made.collect();
        let best = made.iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(Self {
            log_p: (best.1 + (made.len() as f64).ln()).min(0.0),
            alternative: best.0,
        })
    }
}

fn clear(finding: Option<Finding>) -> Option<Finding> {
    finding.filter(|finding| finding.log_p < CLEAR)
}

#[derive(Default)]
pub struct Findings {
    pub independence: Option<Finding>,
    /// Whether the series of that alternative have rows at one place.
    pub tied: bool,
    /// The log p-value of independence in the order of the rows.
    pub row_order: f64,
    pub variance: Option<Finding>,
    pub smoothness: Option<Finding>,
    pub roughness: Option<Finding>,
    pub slopes: Option<Finding>,
    pub curves: Option<Finding>,
    /// Its alternative is a [`Departure`].
    pub distribution: Option<Finding>,
}

/// How the distribution can fail.
pub enum Departure {
    Tails,
    Skew,
    Counts,
    Binary,
    Overdispersion,
}

/// A study with the order of each variable, found when it is first needed.
struct Rows<'a> {
    study: &'a Study<'a>,
    orders: Vec<OnceCell<Result<Sorted>>>,
}

impl Rows<'_> {
    fn sorted(&self, variable: usize) -> Result<&Sorted> {
        let sorted = self.orders[variable].get_or_init(|| sort(self.study.variables[variable]));
        sorted.as_ref().map_err(Clone::clone)
    }
}

pub fn examine(study: &Study) -> Result<Findings> {
    let each = 120 + 12 * study.variables.len();
    require_memory(&[(study.residuals.len(), each)], FEWER_ROWS)?;
    let orders = study.variables.iter().map(|_| OnceCell::new()).collect();
    let rows = &Rows { study, orders };
    let given = Errors::new(study);
    let dispersion = match study.law {
        Law::Counts {
            means,
            trials,
            copies,
        } => counts::overdispersion(study, means, trials, copies),
        _ => None,
    };
    let given = match clear(dispersion) {
        Some(_) => counts::with_extra_variance(study, &given),
        None => given,
    };
    let mut spread = variance::test(rows, &given)?;
    let mut even = spread.evened(&given);
    let steady = match study.law {
        Law::Gaussian { .. } => even.without_outliers(),
        _ => None,
    };
    let errors = steady.as_ref().unwrap_or(&even);

    // Curves that mostly follow extra variation have no smoothness of their own to test.
    let is_noise = clear(dispersion).is_some() && given.df() < 0.5 * study.residuals.len() as f64;
    let ((smoothness, profiles), roughness) = match is_noise {
        true => Default::default(),
        false => (
            roughness::along(rows, errors)?,
            roughness::between(rows, errors)?,
        ),
    };
    let mut allowance = Allowance {
        profiles,
        subjects: None,
    };
    let mut serial = independence::test(rows, errors, &allowance)?;
    let mut own = subjects::test(rows, errors, false)?;
    // Subjects' own curves and correlated errors look alike. Where the data tell which is at work,
    // the other is tested beside it. Where they do not, both fail.
    let is_doubtful = |finding: Option<Finding>| finding.is_some_and(|own| own.log_p < DOUBTFUL);
    let rival = own.fault(DOUBTFUL).filter(|_| is_doubtful(serial.finding));
    if rival.is_some() {
        allowance.subjects = rival;
        let beside = independence::test(rows, errors, &allowance)?;
        if own.ratio > serial.ratio + LEAD {
            serial = serial.or_weaker(beside);
        }
        if clear(beside.finding).is_some() {
            own = own.or_weaker(subjects::test(rows, errors, true)?);
        }
    }

    let redundancy = clear(serial.finding).map_or(1.0, |_| serial.redundancy());
    let row_order = independence::in_row_order(errors);
    let remaining;
    if let Some(fault) = own.fault(CLEAR) {
        remaining = subjects::remove(rows, &given, fault)?;
        spread = variance::test(rows, &remaining)?;
        even = spread.evened(&remaining);
    }
    let distribution = match &study.law {
        Law::Gaussian { response } => {
            let counts = response.and_then(|y| counts::given_as_gaussian(study, y, &given));
            tails::test(&even, redundancy, counts)
        }
        _ => dispersion,
    };
    // The roughness of a curve that follows correlated errors varies up to twice as much by chance.
    let beside_correlation = |own: Finding| Finding {
        log_p: own.log_p * clear(serial.finding).map_or(1.0, |_| 0.5),
        ..own
    };
    Ok(Findings {
        independence: serial.finding,
        tied: serial.tied,
        row_order,
        variance: spread.finding(redundancy),
        smoothness: smoothness.map(beside_correlation),
        roughness: roughness.map(beside_correlation),
        slopes: own.slopes,
        curves: own.curves,
        distribution,
    })
}
