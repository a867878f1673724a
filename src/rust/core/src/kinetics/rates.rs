//! The coordinate in which a rate is sought, and its limits.

/// How many factors of ten a rate may lie beyond the time scales of the data, or from its guess.
const DECADES: f64 = 8.0;

#[derive(Clone, Copy, Debug)]
enum RateScale {
    Fixed,
    /// `unit * exp(z)`
    Logarithmic,
    /// `unit * sinh(z)`
    Signed,
}

#[derive(Clone, Copy, Debug)]
pub struct Rate {
    scale: RateScale,
    unit: f64,
    /// A coordinate that is plausible, and unlike those of the other rates.
    pub guess: f64,
    /// Where to look first.
    pub likely: [f64; 2],
    /// At these the rate is as good as zero or infinite.
    pub bounds: [f64; 2],
}

impl Rate {
    pub fn fixed(value: f64) -> Self {
        Self {
            scale: RateScale::Fixed,
            unit: value,
            guess: 0.0,
            likely: [0.0; 2],
            bounds: [0.0; 2],
        }
    }

    /// The rate of the `index`-th reaction, for data with these shortest and longest time scales.
    pub fn reaction(index: usize, [shortest, longest]: [f64; 2]) -> Self {
        let fastest = (longest / shortest).clamp(10.0, 1e8).ln();
        Self {
            scale: RateScale::Logarithmic,
            unit: 1.0 / longest,
            guess: 2.5 - 1.3 * (1.0 + index as f64).ln(),
            likely: [-1.5, fastest + 1.0],
            bounds: [-DECADES * 10f64.ln(), fastest + 0.5 * DECADES * 10f64.ln()],
        }
    }

    /// A parameter near `start`. Unless it is `signed` it keeps the sign of that.
    pub fn near(start: f64, signed: bool, longest: f64) -> Self {
        let far = DECADES * 10f64.ln();
        let size = if start == 0.0 { 1.0 / longest } else { start };
        let (scale, unit, reach) = match signed || start == 0.0 {
            true => (RateScale::Signed, 0.1 * size.abs(), 6.0),
            false => (RateScale::Logarithmic, start, 4.0),
        };
        let mut rate = Self {
            scale,
            unit,
            guess: 0.0,
            likely: [-reach, reach],
            bounds: [-far, far],
        };
        rate.guess = rate.coordinate(start);
        rate
    }

    pub fn is_free(&self) -> bool {
        !matches!(self.scale, RateScale::Fixed)
    }

    pub fn value(&self, z: f64) -> f64 {
        match self.scale {
            RateScale::Fixed => self.unit,
            RateScale::Logarithmic => self.unit * z.exp(),
            RateScale::Signed => self.unit * z.sinh(),
        }
    }

    /// The derivative of the value.
    pub fn slope(&self, z: f64) -> f64 {
        match self.scale {
            RateScale::Fixed => 0.0,
            RateScale::Logarithmic => self.value(z),
            RateScale::Signed => self.unit * z.cosh(),
        }
    }

    /// NaN for a value of the wrong sign.
    pub fn coordinate(&self, value: f64) -> f64 {
        match self.scale {
            RateScale::Fixed => 0.0,
            RateScale::Logarithmic => (value / self.unit).ln(),
            RateScale::Signed => (value / self.unit).asinh(),
        }
    }
}
