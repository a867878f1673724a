//! The passes over the rows that go front by front: compression, and quadratic forms.

use super::layout::Layout;
use super::rows::{Chunk, Rows, CHUNK};
use crate::error::Result;
use crate::qr::{dot, Accumulator, Gram, Panel, Triangular};
use crate::runtime::check_interrupt;
use nalgebra::DMatrix;

/// Where the entries of a chunk stand in their front.
struct Places {
    by_row: Vec<[u32; CHUNK]>,
    /// The place of an entry if it is the same in every row; `by_row` is then not filled.
    shared: Vec<Option<usize>>,
}

impl Places {
    fn new(chunk: &Chunk) -> Self {
        Self {
            by_row: vec![[0; CHUNK]; chunk.values.len()],
            shared: vec![None; chunk.values.len()],
        }
    }

    fn fill(&mut self, rows: &Rows, chunk: &Chunk, place: &[usize]) {
        for (index, segment) in rows.segments.iter().enumerate() {
            let shared = chunk.shared_first(index);
            for (k, entry) in segment.entries.clone().enumerate() {
                self.shared[entry] = shared.map(|first| place[first + k]);
                if shared.is_none() {
                    let firsts = self.by_row[entry]
                        .iter_mut()
                        .zip(&chunk.first[index][..chunk.len]);
                    firsts.for_each(|(out, &first)| *out = place[first as usize + k] as u32);
                }
            }
        }
    }

    #[inline(always)]
    fn at(&self, entry: usize, row: usize) -> usize {
        self.shared[entry].unwrap_or(self.by_row[entry][row] as usize)
    }
}

fn scratch(rows: &Rows) -> (Chunk, Places) {
    let chunk = rows.chunk();
    let places = Places::new(&chunk);
    (chunk, places)
}

#[inline(always)]
fn add_cross_products(chunk: &Chunk, places: &Places, width: usize, gram: &mut [f64]) {
    let entries = 0..chunk.values.len();
    let values = |entry: usize| &chunk.values[entry][..chunk.len];
    let shared: Vec<(usize, usize)> = entries
        .clone()
        .filter_map(|entry| Some((entry, places.shared[entry]?)))
        .collect();
    let varying: Vec<usize> = entries
        .filter(|&entry| places.shared[entry].is_none())
        .collect();
    for (index, &(a, place)) in shared.iter().enumerate() {
        gram[place * width + place] += 0.5 * dot(values(a), values(a));
        for &(b, other) in &shared[..index] {
            gram[place * width + other] += dot(values(a), values(b));
        }
    }
    if varying.is_empty() {
        return;
    }
    let mut row: Vec<(usize, f64)> = shared.iter().map(|&(_, place)| (place, 0.0)).collect();
    row.resize(shared.len() + varying.len(), (0, 0.0));
    for i in 0..chunk.len {
        for (slot, &(entry, _)) in row.iter_mut().zip(&shared) {
            slot.1 = chunk.values[entry][i];
        }
        for (index, &entry) in varying.iter().enumerate() {
            let (place, value) = (places.by_row[entry][i] as usize, chunk.values[entry][i]);
            let target = &mut gram[place * width..][..width];
            target[place] += 0.5 * value * value;
            for &(other, other_value) in &row[..shared.len() + index] {
                target[other] += value * other_value;
            }
            row[shared.len() + index] = (place, value);
        }
    }
}

impl Layout {
    /// The multiplications that compression by reflections alone would take.
    pub fn orthogonal_cost(&self) -> f64 {
        let fronts = self.structure.fronts.iter().zip(&self.ranges);
        fronts
            .map(|(f, rows)| 2.0 * rows.len() as f64 * (f.columns.len() as f64).powi(2))
            .sum()
    }

    /// At most one row for each raw column, with the cross-product of all `rows`.
    ///
    /// Unless `orthogonal`, fronts with many rows go through that cross-product.
    pub fn compress(&self, rows: &Rows, orthogonal: bool) -> Result<Triangular> {
        let reduce = |(chunk, places): &mut (Chunk, Places),
                      front: usize,
                      members: &[u32],
                      place: &[usize]| {
            let width = self.structure.fronts[front].columns.len();
            let mut gram = (!orthogonal && members.len() > 2 * width).then(|| Gram::new(width));
            let mut reflected = Accumulator::default();
            reflected.reset(width);
            for members in members.chunks(CHUNK) {
                if width > 100 && check_interrupt().is_err() {
                    break;
                }
                rows.fill(members, true, chunk);
                places.fill(rows, chunk, place);
                if let Some(gram) = &mut gram {
                    pulp::Arch::new().dispatch(
                        #[inline(always)]
                        || add_cross_products(chunk, places, width, &mut gram.entries),
                    );
                    continue;
                }
                for i in 0..members.len() {
                    let row = reflected.push(0);
                    for (entry, values) in chunk.values.iter().enumerate() {
                        row[places.at(entry, i)] += values[i];
                    }
                }
            }
            gram.map_or_else(|| std::mem::take(reflected.finish()), |gram| gram.root())
        };
        let parts: Vec<(usize, Panel)> = self.map_fronts(|| scratch(rows), reduce)?;
        let mut parts = parts.into_iter().peekable();
        let supply = |front: usize, target: &mut Accumulator| {
            while let Some((_, panel)) = parts.next_if(|part| part.0 == front) {
                target.push_panel(&panel);
            }
        };
        Triangular::factor(&self.structure, |_| !orthogonal, supply)
    }

    /// Writes `a' S b` for each row, where `a` and `b` are the sums of the pieces that `left` and
    /// `right` select, and `matrices` holds the symmetric `S` on the columns of each front.
    pub fn bilinear_forms(
        &self,
        rows: &Rows,
        matrices: &[DMatrix<f64>],
        (left, right): (impl Fn(usize) -> bool, impl Fn(usize) -> bool),
        out: &mut [f64],
    ) -> Result<()> {
        let entries = |select: &dyn Fn(usize) -> bool| -> Vec<usize> {
            let segments = rows.segments.iter().filter(|segment| select(segment.piece));
            segments
                .flat_map(|segment| segment.entries.clone())
                .collect()
        };
        let (left, right) = (entries(&left), entries(&right));
        let symmetric = left == right;
        let forms = |(chunk, places): &mut (Chunk, Places),
                     front: usize,
                     members: &[u32],
                     place: &[usize]| {
            let (matrix, width) = (matrices[front].as_slice(), matrices[front].nrows());
            let mut forms = vec![0.0; members.len()];
            for (members, forms) in members.chunks(CHUNK).zip(forms.chunks_mut(CHUNK)) {
                rows.fill(members, true, chunk);
                places.fill(rows, chunk, place);
                for (index, &a) in left.iter().enumerate() {
                    let mut inner = [0.0; CHUNK];
                    for &b in if symmetric {
                        &right[..=index]
                    } else {
                        &right[..]
                    } {
                        let twice = if symmetric && a != b { 2.0 } else { 1.0 };
                        let terms = inner.iter_mut().zip(&chunk.values[b][..chunk.len]);
                        if let (Some(i), Some(j)) = (places.shared[a], places.shared[b]) {
                            let weight = twice * matrix[i * width + j];
                            terms.for_each(|(sum, value)| *sum += weight * value);
                        } else {
                            for (row, (sum, value)) in terms.enumerate() {
                                *sum += twice
                                    * value
                                    * matrix[places.at(a, row) * width + places.at(b, row)];
                            }
                        }
                    }
                    let terms = forms.iter_mut().zip(&chunk.values[a]).zip(&inner);
                    terms.for_each(|((form, value), inner)| *form += value * inner);
                }
            }
            forms
        };
        let parts = self.map_fronts(|| scratch(rows), forms)?;
        for (&row, &form) in self.order.iter().zip(parts.iter().flat_map(|part| &part.1)) {
            out[row as usize] = form;
        }
        Ok(())
    }
}
