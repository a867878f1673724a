//! Values of a criterion along t = log lambda, as a rising function plus a falling one.

use super::AtLambda;

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub position: f64,
    pub rising: f64,
    pub falling: f64,
    /// Neither function has a greater slope.
    pub steepest: f64,
}

impl Sample {
    /// Minus twice the restricted likelihood, up to a constant.
    pub fn restricted(position: f64, at: &AtLambda) -> Self {
        let contrasts = at.contrasts as f64;
        Self {
            position,
            rising: at.dispersion.misfit(at.rss, contrasts),
            falling: at.log_determinant,
            steepest: contrasts.max(at.rss / at.sigma2()),
        }
    }

    /// The logarithm of `squares / freedom^2`, scaled like a deviance.
    pub fn cross_validation(position: f64, (squares, freedom): (f64, f64), contrasts: f64) -> Self {
        Self {
            position,
            rising: contrasts * squares.ln(),
            falling: -2.0 * contrasts * freedom.ln(),
            steepest: 2.0 * contrasts,
        }
    }

    pub fn value(&self) -> f64 {
        self.rising + self.falling
    }

    /// Differences below this are rounding error.
    pub fn noise(&self) -> f64 {
        1e-9 + 1e-14 * (self.rising.abs() + self.falling.abs() + 100.0 * self.steepest)
    }

    /// A lower bound between here and a later sample.
    pub fn bound(&self, next: &Self) -> f64 {
        let reach = self.steepest.max(next.steepest) * (next.position - self.position);
        (self.rising + next.falling).max(next.rising + self.falling - reach)
    }
}

/// Samples with finite values, in order of position.
#[derive(Default)]
pub struct Scan {
    pub samples: Vec<Sample>,
}

impl Scan {
    pub fn add(&mut self, samples: &[Sample]) {
        for sample in samples.iter().filter(|sample| sample.value().is_finite()) {
            let earlier = |old: &Sample| old.position <= sample.position;
            let place = self
                .samples
                .iter()
                .rposition(earlier)
                .map_or(0, |before| before + 1);
            self.samples.insert(place, *sample);
        }
        self.samples
            .dedup_by(|later, earlier| later.position < earlier.position + 1e-9);
    }

    pub fn is_end(&self, index: usize) -> bool {
        index == 0 || index + 1 == self.samples.len()
    }

    /// The samples that are lower than their neighbours. An end wins a tie.
    pub fn dips(&self) -> impl Iterator<Item = usize> + '_ {
        let value = |index: usize| self.samples.get(index).map_or(f64::INFINITY, Sample::value);
        (0..self.samples.len()).filter(move |&index| {
            let mut level = value(index);
            if self.is_end(index) {
                level -= self.samples[index].noise();
            }
            level <= value(index.wrapping_sub(1)) && level <= value(index + 1)
        })
    }

    /// Whether a dip between the ends is no deeper than rounding error.
    pub fn is_ripple(&self, dip: usize) -> bool {
        let [before, here, after] = [dip - 1, dip, dip + 1].map(|index| self.samples[index]);
        before.value().max(after.value()) < here.value() + here.noise()
    }

    /// The position and value of the lowest point of the parabola through an inner dip and its
    /// neighbours, unless that is over `reach` away.
    pub fn vertex(&self, dip: usize, reach: f64) -> (f64, f64) {
        let here = self.samples[dip];
        let [(left, before), (right, after)] = [dip - 1, dip + 1].map(|index| {
            let other = self.samples[index];
            (
                (other.position - here.position).abs(),
                other.value() - here.value(),
            )
        });
        let shift =
            0.5 * (before * right * right - after * left * left) / (before * right + after * left);
        let curvature = (before / left + after / right) / (left + right);
        match shift.abs() < reach && curvature.is_finite() {
            true => (
                here.position + shift,
                here.value() - curvature * shift * shift,
            ),
            false => (here.position, here.value()),
        }
    }

    /// A lower bound after the sample `index`, for `m log(rss)` plus a log determinant. The sum of
    /// squares is concave in lambda, so it lies above its chord. The determinant is convex in t, so
    /// it lies above the chords on either side. Near interpolation both are all but exact.
    pub fn curved_bound(&self, index: usize) -> f64 {
        const PIECES: usize = 16;
        let (from, to) = (self.samples[index], self.samples[index + 1]);
        let (width, contrasts) = (to.position - from.position, from.steepest);
        let fall = |a: &Sample, b: &Sample| (a.falling - b.falling) / (b.position - a.position);
        let before = index
            .checked_sub(1)
            .map_or(contrasts, |i| fall(&self.samples[i], &from));
        let after = self
            .samples
            .get(index + 2)
            .map_or(0.0, |next| fall(&to, next));
        let growth = ((to.rising - from.rising) / contrasts).exp_m1() / width.exp_m1();
        let rising = |t: f64| from.rising + contrasts * (growth * t.exp_m1()).ln_1p();
        // The rising part is convex if it is slower than lambda, so each piece has a tangent below it.
        let slope = |t: f64| contrasts * growth.min(1.0) * t.exp() / (1.0 + growth * t.exp_m1());
        let piece = |k: usize| {
            let (start, step) = (width * k as f64 / PIECES as f64, width / PIECES as f64);
            let least = |falling: f64, fall: f64| {
                rising(start) + falling + ((slope(start) - fall) * step).min(0.0)
            };
            least(from.falling - before * start, before)
                .max(least(to.falling + after * (width - start), after))
        };
        if width < 700.0 {
            (0..PIECES).map(piece).fold(f64::INFINITY, f64::min)
        } else {
            f64::NEG_INFINITY
        }
    }

    /// The position of a fit with at least twice the degrees of freedom of the best one, each
    /// of which adds little to the deviance. One that is spent on noise adds between two and three.
    /// With it comes its value, less what so many cheap ones add.
    pub fn shoulder(&self) -> Option<(f64, f64)> {
        const CHEAP: f64 = 1.3;
        const FEWEST: f64 = 6.0;
        let edf = |a: &Sample, b: &Sample| (a.falling - b.falling) / (b.position - a.position);
        let value = |index: &usize| self.samples[*index].value();
        let best = (0..self.samples.len()).min_by(|a, b| value(a).total_cmp(&value(b)))?;
        let before = &self.samples[best.checked_sub(1)?];
        let own = self
            .samples
            .get(best + 1)
            .map_or(0.0, |after| edf(before, after));
        let costs = self.samples[..=best].windows(3).filter_map(|three| {
            let added = (edf(&three[0], &three[1]) * edf(&three[1], &three[2])).sqrt() - own;
            let cost = three[1].value() - value(&best) - CHEAP * added;
            (added > own.max(FEWEST) && cost < 0.0).then_some((cost, three[1].position))
        });
        costs
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(cost, position)| (position, value(&best) + cost))
    }

    pub fn lowest(&self, among: impl Iterator<Item = usize>) -> Option<Sample> {
        let samples = among.map(|index| self.samples[index]);
        samples.min_by(|a, b| a.value().total_cmp(&b.value()))
    }
}
