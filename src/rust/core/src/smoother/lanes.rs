//! Several values of lambda side by side in SIMD registers.
//!
//! A filter is bound by latency, so the extra lanes are nearly free. Every operation acts on each
//! lane alone: a result does not depend on its neighbours or on the width of the machine.

use crate::process::MAX_STATES;
use pulp::Simd;
use std::ops::{Add, Div, Mul, Sub};

pub trait Lanes:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const WIDTH: usize;
    /// `self` only proves that the instructions exist, here and in `gather`.
    fn splat(self, value: f64) -> Self;
    fn gather(self, value: impl Fn(usize) -> f64) -> Self;
    fn lane(self, index: usize) -> f64;
    /// `self + a * b`
    fn plus(self, a: Self, b: Self) -> Self;
    /// `self - a * b`
    fn minus(self, a: Self, b: Self) -> Self;

    /// The values in the first lanes, and the last of them in any others.
    #[inline(always)]
    fn padded(self, values: &[f64]) -> Self {
        self.gather(|lane| values[lane.min(values.len() - 1)])
    }
}

/// One register. The alignment keeps copies on the stack from straddling cache lines.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct Register<S: Simd>(S, S::f64s);

impl<S: Simd> Register<S> {
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self(simd, simd.splat_f64s(0.0))
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd> $name for Register<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$instruction(self.1, other.1))
            }
        }
    };
}
operator!(Add, add, add_f64s);
operator!(Sub, sub, sub_f64s);
operator!(Mul, mul, mul_f64s);
operator!(Div, div, div_f64s);

impl<S: Simd> Lanes for Register<S> {
    const WIDTH: usize = size_of::<S::f64s>() / size_of::<f64>();

    #[inline(always)]
    fn splat(self, value: f64) -> Self {
        Self(self.0, self.0.splat_f64s(value))
    }

    #[inline(always)]
    fn gather(mut self, value: impl Fn(usize) -> f64) -> Self {
        let lanes: &mut [f64] = pulp::bytemuck::cast_slice_mut(std::slice::from_mut(&mut self.1));
        for (index, lane) in lanes.iter_mut().enumerate() {
            *lane = value(index);
        }
        self
    }

    #[inline(always)]
    fn lane(self, index: usize) -> f64 {
        pulp::bytemuck::cast_slice(std::slice::from_ref(&self.1))[index]
    }

    #[inline(always)]
    fn plus(self, a: Self, b: Self) -> Self {
        Self(self.0, self.0.mul_add_e_f64s(a.1, b.1, self.1))
    }

    #[inline(always)]
    fn minus(self, a: Self, b: Self) -> Self {
        self.plus(Self(self.0, self.0.neg_f64s(a.1)), b)
    }
}

/// The logarithm of a long product of positive factors, with one call of `ln` at the end.
#[derive(Clone, Copy)]
pub struct LogProduct<L> {
    pub mantissa: L,
    pub exponent: L,
}

impl<L: Lanes> LogProduct<L> {
    #[inline(always)]
    pub fn new(first: L) -> Self {
        Self {
            mantissa: first,
            exponent: first.splat(0.0),
        }
    }

    /// Moves the powers of two out of the mantissa, before it can overflow.
    #[inline(always)]
    pub fn normalise(&mut self) {
        // The last bits of this number count in ones.
        const COUNTER: f64 = (1_u64 << 52) as f64;
        let value = self.mantissa;
        let bits = |lane| value.lane(lane).to_bits();
        let biased = value.gather(|lane| f64::from_bits(bits(lane) >> 52 | COUNTER.to_bits()));
        self.exponent = self.exponent + (biased - value.splat(COUNTER + 1023.0));
        self.mantissa =
            value.gather(|lane| f64::from_bits(bits(lane) << 12 >> 12 | 1.0_f64.to_bits()));
    }

    #[inline(always)]
    pub fn ln(&self, lane: usize) -> f64 {
        self.mantissa.lane(lane).ln() + self.exponent.lane(lane) * std::f64::consts::LN_2
    }
}

/// Work on a state that fits in arrays of length `M`.
pub trait LaneWork {
    type Output;
    fn run<L: Lanes, const M: usize>(self, zero: L) -> Self::Output;
}

/// Up to this size the state fills its arrays, so that every loop unrolls.
const UNROLLED: usize = 5;

/// The number of states, as a constant wherever it can be.
#[inline(always)]
pub fn active<const M: usize>(size: usize) -> usize {
    if M <= UNROLLED {
        M
    } else {
        size.min(M)
    }
}

/// Adds `factor` times `values` to the first `count` entries of `sums`.
#[inline(always)]
pub fn add_scaled<L: Lanes, const M: usize>(
    sums: &mut [L; M],
    factor: L,
    values: &[L; M],
    count: usize,
) {
    for index in 0..count {
        sums[index] = sums[index].plus(factor, values[index]);
    }
}

/// Runs `body` for each state. The compiler does not unroll a long body by itself, and then
/// keeps every array that it indexes in memory.
#[inline(always)]
pub fn each<const M: usize>(size: usize, mut body: impl FnMut(usize)) {
    if M > UNROLLED {
        for index in 0..size.min(M) {
            body(index);
        }
        return;
    }
    body(0);
    if M > 1 {
        body(1);
    }
    if M > 2 {
        body(2);
    }
    if M > 3 {
        body(3);
    }
    if M > 4 {
        body(4);
    }
}

struct OfSize<K, const M: usize>(K);

impl<K: LaneWork, const M: usize> pulp::WithSimd for OfSize<K, M> {
    type Output = K::Output;
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> K::Output {
        self.0.run::<_, M>(Register::zero(simd))
    }
}

/// Runs the kernel with the best instructions of this machine.
pub fn dispatch<K: LaneWork>(size: usize, kernel: K) -> K::Output {
    let arch = pulp::Arch::new();
    match size {
        1 => arch.dispatch(OfSize::<K, 1>(kernel)),
        2 => arch.dispatch(OfSize::<K, 2>(kernel)),
        3 => arch.dispatch(OfSize::<K, 3>(kernel)),
        4 => arch.dispatch(OfSize::<K, 4>(kernel)),
        5 => arch.dispatch(OfSize::<K, 5>(kernel)),
        6..=8 => arch.dispatch(OfSize::<K, 8>(kernel)),
        _ => arch.dispatch(OfSize::<K, MAX_STATES>(kernel)),
    }
}
