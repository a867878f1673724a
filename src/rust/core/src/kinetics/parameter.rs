//! The coordinate in which a parameter is sought, and its limits.

/// How many factors of ten a rate may lie beyond the time scales of the data, or from its guess.
const DECADES: f64 = 8.0;

#[derive(Clone, Copy, Debug)]
enum ParameterScale {
    Fixed,
    /// `unit * exp(z)`
    Logarithmic,
    /// `unit * sinh(z)`
    Signed,
    /// `unit * z`
    Linear,
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    scale: ParameterScale,
    unit: f64,
    /// A coordinate that is plausible, and unlike those of the other rates.
    pub guess: f64,
    /// Where to look first.
    pub likely: [f64; 2],
    /// At these the rate is as good as zero or infinite.
    pub bounds: [f64; 2],
}

impl Parameter {
    pub fn fixed(value: f64) -> Self {
        Self {
            scale: ParameterScale::Fixed,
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
            scale: ParameterScale::Logarithmic,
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
            true => (ParameterScale::Signed, 0.1 * size.abs(), 6.0),
            false => (ParameterScale::Logarithmic, start, 4.0),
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

    /// A volume of about the size `typical`.
    pub fn volume(typical: f64) -> Self {
        Self {
            likely: [-2.5, 1.0],
            ..Self::positive(
                typical,
                [-2.0 * DECADES, 2.0 * DECADES].map(|d| d * 10f64.ln()),
            )
        }
    }

    /// `unit * exp(z)`, guessed to be `unit`.
    pub fn positive(unit: f64, bounds: [f64; 2]) -> Self {
        Self {
            scale: ParameterScale::Logarithmic,
            bounds,
            ..Self::fixed(unit)
        }
    }

    pub fn linear(unit: f64, guess: f64, bounds: [f64; 2]) -> Self {
        Self {
            scale: ParameterScale::Linear,
            guess,
            bounds,
            ..Self::fixed(unit)
        }
    }

    /// An initial amount, among others of about this `size`.
    pub fn amount(size: f64, nonnegative: bool) -> Self {
        let mut amount = Self::near(size, true, 1.0);
        if nonnegative {
            amount.bounds[0] = 0.0;
        }
        amount
    }

    /// Fixed at the value of the coordinate `z`.
    pub fn held_at(&self, z: f64) -> Self {
        Self::fixed(self.value(z))
    }

    pub fn is_free(&self) -> bool {
        !matches!(self.scale, ParameterScale::Fixed)
    }

    pub fn value(&self, z: f64) -> f64 {
        match self.scale {
            ParameterScale::Fixed => self.unit,
            ParameterScale::Logarithmic => self.unit * z.exp(),
            ParameterScale::Signed => self.unit * z.sinh(),
            ParameterScale::Linear => self.unit * z,
        }
    }

    /// The derivative of the value.
    pub fn slope(&self, z: f64) -> f64 {
        match self.scale {
            ParameterScale::Fixed => 0.0,
            ParameterScale::Logarithmic => self.value(z),
            ParameterScale::Signed => self.unit * z.cosh(),
            ParameterScale::Linear => self.unit,
        }
    }

    /// NaN for a value of the wrong sign.
    pub fn coordinate(&self, value: f64) -> f64 {
        match self.scale {
            ParameterScale::Fixed => 0.0,
            ParameterScale::Logarithmic => (value / self.unit).ln(),
            ParameterScale::Signed => (value / self.unit).asinh(),
            ParameterScale::Linear => value / self.unit,
        }
    }
}
