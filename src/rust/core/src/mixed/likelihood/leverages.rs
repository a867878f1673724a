//! The leverages of independent rows, which a family needs at every value of the variances.
//!
//! Where the normal equations serve, so do the entries of their inverse. A row then costs the square
//! of its non-zeros, where a root of the covariance costs those times the width of its front.

use super::evaluation::Evaluation;
use crate::error::Result;
use crate::linalg::multifrontal::Gram;
use crate::linalg::panel::Panel;
use crate::linalg::sparse::SparseRows;
use crate::linalg::vector::add_multiple;
use crate::mixed::design::chunk::CHUNK;
use crate::mixed::design::compress::Placed;
use crate::mixed::design::rows::Rows;
use crate::numeric::simd::{vectorised, Element};

/// One thread's work.
struct Fronts {
    place: Vec<usize>,
    /// The covariance of the raw columns of each raw front, in the order of their numbers.
    covariances: Vec<(usize, Gram)>,
    entries: Vec<(usize, f64)>,
    starts: Vec<usize>,
    image: Vec<f64>,
}

impl Evaluation<'_> {
    /// The raw coefficients by the scaled effects, with the derived features folded into their bases.
    fn direct_loadings(&self) -> SparseRows {
        let (model, mut entries) = (self.model, Vec::new());
        let mut add = |raw: usize, source: usize, share: f64| {
            for (j, value) in model.map.row(source) {
                self.parameters.for_row(model, j, |back, entry| {
                    entries.push((raw, j - back, share * value * entry))
                });
            }
        };
        (0..model.map.nrows()).for_each(|raw| add(raw, raw, 1.0));
        for derived in model.design.derived() {
            (derived.start..)
                .zip(derived.coefficients)
                .for_each(|(raw, &share)| add(raw, derived.column, share));
        }
        SparseRows::from_entries(model.map.nrows(), model.ncols(), entries)
    }

    /// The diagonal of the hat matrix `[Z X] C^-1 [Z X]' R^-1`.
    pub fn leverages(&self) -> Result<Vec<f64>> {
        let (model, layout, whitening) = (self.model, &self.model.layout, &self.data.whitening);
        if self.squaring_error.is_none() || !self.parameters.residual.is_empty() {
            return Ok(whitening.weighted_diagonal(&self.row_forms()?));
        }
        let loadings = &self.direct_loadings();
        let start = || Fronts {
            place: vec![0; model.ncols()],
            covariances: Vec::new(),
            entries: Vec::new(),
            starts: Vec::new(),
            image: Vec::new(),
        };
        let parts = self.factor.fold_covariance(
            (&model.structure, |_| true),
            start,
            |own, front, inverse| {
                let columns = model.structure.fronts[front].columns.iter().enumerate();
                columns.for_each(|(at, &column)| own.place[column] = at);
                for &raw_front in model.raw_fronts[front]
                    .iter()
                    .filter(|&&raw| !layout.ranges[raw].is_empty())
                {
                    let covariance = own.carried(
                        &layout.structure.fronts[raw_front].columns,
                        loadings,
                        inverse,
                    );
                    own.covariances.push((raw_front, covariance));
                }
            },
        )?;
        let mut covariances = vec![None; layout.ranges.len()];
        for (raw_front, covariance) in parts.iter().flat_map(|part| &part.covariances) {
            covariances[*raw_front] = Some(covariance);
        }
        let rows = Rows::plain(model.design).direct();
        let forms = |placed: &mut Placed, front: usize, members: &[u32], rank: &[usize]| {
            let mut forms = vec![0.0; members.len()];
            for (members, forms) in members.chunks(CHUNK).zip(forms.chunks_mut(CHUNK)) {
                placed.fill(&rows, members, rank);
                covariances[front].inspect(|covariance| {
                    vectorised(
                        #[inline(always)]
                        || placed.add_forms(covariance, forms),
                    )
                });
            }
            forms
        };
        let parts = layout.map_fronts(|_| true, || Placed::new(&rows), forms)?;
        let mut leverages = self
            .response
            .weights()
            .map_or(vec![1.0; rows.len], <[f64]>::to_vec);
        for (&row, form) in layout
            .order
            .iter()
            .zip(parts.iter().flat_map(|part| &part.1))
        {
            leverages[row as usize] *= form;
        }
        Ok(leverages)
    }
}

impl Fronts {
    /// `L S L'`, for the rows `L` of the loadings that belong to these raw `columns`.
    fn carried(&mut self, columns: &[usize], loadings: &SparseRows, inverse: &Panel) -> Gram {
        let (mut sorted, mut covariance) = (columns.to_vec(), Gram::new(columns.len()));
        sorted.sort_unstable();
        self.entries.clear();
        self.starts.clear();
        for &raw in &sorted {
            self.starts.push(self.entries.len());
            self.entries
                .extend(loadings.row(raw).map(|(j, value)| (self.place[j], value)));
        }
        self.starts.push(self.entries.len());
        let stride = covariance.stride();
        for (i, own) in self.starts.windows(2).enumerate() {
            self.image.clear();
            self.image.resize(inverse.width(), 0.0);
            for &(at, value) in &self.entries[own[0]..own[1]] {
                add_multiple(&mut self.image, value, inverse.row(at));
            }
            for (j, other) in self.starts[..i + 2].windows(2).enumerate() {
                let terms = self.entries[other[0]..other[1]].iter();
                let entry = terms.fold(0.0, |sum: f64, &(at, value)| {
                    sum.plus(value, self.image[at])
                });
                (
                    covariance.entries[i * stride + j],
                    covariance.entries[j * stride + i],
                ) = (entry, entry);
            }
        }
        covariance
    }
}
