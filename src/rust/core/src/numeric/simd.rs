//! Run-time choice of vector instructions, and arithmetic on several vectors at once.

/// Runs `body` compiled for the best instruction set that the processor has. Only inlined code
/// gains, so mark the closure `#[inline(always)]`. The `FnOnce` bound matters: any other kind of
/// closure is called through a shim that is not inlined.
#[inline(always)]
pub fn vectorised<R>(body: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(body)
}

/// One element of a vector, or the same element of several, so that one pass over a sparse
/// matrix serves them all.
pub trait Element: Send + Sync + Copy + PartialEq {
    const ZERO: Self;
    fn lanes(&self) -> &[f64];
    fn lanes_mut(&mut self) -> &mut [f64];

    /// `self + weight * other`.
    #[inline(always)]
    fn plus(mut self, weight: f64, other: Self) -> Self {
        for (own, other) in self.lanes_mut().iter_mut().zip(other.lanes()) {
            *own += weight * other;
        }
        self
    }

    #[inline(always)]
    fn scaled(mut self, weight: f64) -> Self {
        for own in self.lanes_mut() {
            *own *= weight;
        }
        self
    }

    /// The sum of `weights[i] * x[indices[i]]`.
    #[inline(always)]
    fn gather(weights: &[f64], indices: &[usize], x: &[Self]) -> Self {
        let mut sum = Self::ZERO;
        for (&weight, &index) in weights.iter().zip(indices) {
            sum = sum.plus(weight, x[index]);
        }
        sum
    }

    /// Adds `weights[i] * self` to `x[indices[i]]`.
    #[inline(always)]
    fn scatter(self, weights: &[f64], indices: &[usize], x: &mut [Self]) {
        for (&weight, &index) in weights.iter().zip(indices) {
            x[index] = x[index].plus(weight, self);
        }
    }
}

impl Element for f64 {
    const ZERO: Self = 0.0;

    #[inline(always)]
    fn lanes(&self) -> &[f64] {
        std::slice::from_ref(self)
    }

    #[inline(always)]
    fn lanes_mut(&mut self) -> &mut [f64] {
        std::slice::from_mut(self)
    }
}

impl<const N: usize> Element for [f64; N] {
    const ZERO: Self = [0.0; N];

    #[inline(always)]
    fn lanes(&self) -> &[f64] {
        self
    }

    #[inline(always)]
    fn lanes_mut(&mut self) -> &mut [f64] {
        self
    }
}
