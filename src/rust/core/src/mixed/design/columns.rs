//! The raw columns, in which rows are sparse and well scaled.
//!
//! A raw column is a level's indicator times either a local basis function or a *feature*: a
//! product of standardised variables and well-conditioned unpenalised functions. Every column of
//! the model is a combination of raw columns, so the data are compressed in these, once.

use super::spec::{Spec, Symbol, Term};
use crate::linalg::multifrontal::Nodes;

/// A level with no more raw columns than this is not worth treating as a band.
pub const SMALL_BLOCK: usize = 16;
/// Levels that are nested in others look filled and are not, so a mistake must stay cheap.
const LARGEST_WHOLE: usize = 160;

pub enum Content {
    Basis {
        curve: usize,
        by: Option<usize>,
    },
    /// The products of several curves' basis functions, with the last curve fastest.
    Product {
        margins: Vec<usize>,
        by: Option<usize>,
    },
    Features(Vec<Vec<Symbol>>),
    Response,
}

impl Content {
    /// Of basis functions: the last curve, any before it, and the variable that multiplies them.
    #[inline(always)]
    pub fn curves(&self) -> Option<(usize, &[usize], Option<usize>)> {
        match self {
            Self::Basis { curve, by } => Some((*curve, &[], *by)),
            Self::Product { margins, by } => margins
                .split_last()
                .map(|(last, others)| (*last, others, *by)),
            _ => None,
        }
    }
}

/// `levels * size` consecutive raw columns, level by level.
pub struct Block {
    pub start: usize,
    pub group: Option<usize>,
    pub levels: usize,
    pub size: usize,
    /// One row fills a run of `width` of them at each of these offsets from its first.
    pub strips: Vec<usize>,
    pub width: usize,
    /// How many of those are not [`DerivedColumn`]; they come first.
    pub direct: usize,
    /// Whether it is one dense node, which every row is taken to meet.
    pub whole: bool,
    pub content: Content,
}

/// A feature that is an unpenalised function of a curve with a block of its own. It is a fixed
/// combination of that block's columns, so passes over the rows need not evaluate it.
pub struct DerivedColumn<'a> {
    pub column: usize,
    pub start: usize,
    pub coefficients: &'a [f64],
}

/// `value = centre + spread * standardised`.
#[derive(Clone, Copy)]
pub struct Scaling {
    pub centre: f64,
    pub spread: f64,
}

impl Scaling {
    pub const NONE: Self = Self {
        centre: 0.0,
        spread: 1.0,
    };

    /// Mean and mean absolute deviation; the latter is one for a constant. They only have to be
    /// typical, so a sample of a long vector serves unless it is constant.
    pub fn of(values: &[f64]) -> Self {
        let sampled = |step: usize| {
            let sample = values.iter().step_by(step);
            let count = sample.len() as f64;
            // Relative to the first value, so that a constant is centred exactly.
            let centre =
                values[0] + sample.clone().map(|value| value - values[0]).sum::<f64>() / count;
            let spread = sample.map(|value| (value - centre).abs()).sum::<f64>() / count;
            (spread > 0.0).then_some(Self { centre, spread })
        };
        let constant = Self {
            centre: values[0],
            spread: 1.0,
        };
        sampled((values.len() / 4096) | 1)
            .or_else(|| sampled(1))
            .unwrap_or(constant)
    }
}

/// A product of symbols as (feature, coefficient) pairs, the highest feature last.
pub type Expansion = Vec<(Vec<Symbol>, f64)>;

pub struct Design<'a> {
    pub spec: Spec<'a>,
    /// The curve terms' blocks in their order, then features by group, then the response.
    pub blocks: Vec<Block>,
    pub scalings: Vec<Scaling>,
}

impl<'a> Design<'a> {
    pub fn new(spec: Spec<'a>) -> Self {
        let mut products: Vec<(Option<usize>, &[Symbol])> = vec![(None, &[])];
        products.extend(
            spec.fixed
                .iter()
                .map(|column| (column.group, &column.symbols[..])),
        );
        let mut contents = Vec::new();
        for term in &spec.terms {
            match term {
                Term::Curve(term) => {
                    let (curve, by) = (term.curve, term.by);
                    contents.push((term.group, Content::Basis { curve, by }));
                }
                Term::Surface(term) => {
                    let (margins, by) = (term.margins.clone(), term.by);
                    contents.push((term.group, Content::Product { margins, by }));
                }
                Term::Effects { group, columns } => {
                    products.extend(columns.iter().map(|symbols| (Some(*group), &symbols[..])));
                }
            }
        }
        products.sort_unstable_by(|a, b| b.0.cmp(&a.0).then(a.1.cmp(b.1)));
        products.dedup();

        let used = |variable| {
            products
                .iter()
                .any(|p| p.1.contains(&Symbol::Variable(variable)))
        };
        let scalings: Vec<Scaling> = (spec.frame.variables.iter().enumerate())
            .map(|(index, values)| {
                if used(index) && !spec.scales_errors(index) {
                    Scaling::of(values)
                } else {
                    Scaling::NONE
                }
            })
            .collect();
        for same_group in products.chunk_by(|a, b| a.0 == b.0) {
            let expansions = same_group
                .iter()
                .flat_map(|p| expand(&spec, &scalings, p.1));
            let mut features: Vec<Vec<Symbol>> = expansions.map(|piece| piece.0).collect();
            features.sort_unstable();
            features.dedup();
            features.sort_by_key(|feature| source(&spec, same_group[0].0, feature).is_some());
            contents.push((same_group[0].0, Content::Features(features)));
        }
        contents.push((None, Content::Response));

        let mut start = 0;
        let place = |(group, content): (Option<usize>, Content)| {
            let mut strips = vec![0];
            let (size, width) = match &content {
                Content::Product { margins, .. } => {
                    let mut bases = margins
                        .iter()
                        .rev()
                        .map(|&curve| &spec.curves[curve].0.basis);
                    let (mut size, width) = bases
                        .next()
                        .map_or((1, 1), |last| (last.size(), last.width()));
                    for basis in bases {
                        let shifted = |k: usize| strips.iter().map(move |strip| k * size + strip);
                        strips = (0..basis.width()).flat_map(shifted).collect();
                        size *= basis.size();
                    }
                    (size, width)
                }
                Content::Basis { curve, .. } => {
                    let basis = &spec.curves[*curve].0.basis;
                    (basis.size(), basis.width())
                }
                Content::Features(features) => (features.len(), features.len()),
                Content::Response => (1, 1),
            };
            let levels = spec.levels_of(group);
            start += levels * size;
            let derived = match &content {
                Content::Features(all) => {
                    all.iter().filter_map(|f| source(&spec, group, f)).count()
                }
                _ => 0,
            };
            Block {
                start: start - levels * size,
                group,
                levels,
                size,
                strips,
                width,
                direct: width - derived,
                whole: levels == 1 && size <= SMALL_BLOCK.max(width),
                content,
            }
        };
        let mut blocks: Vec<Block> = contents.into_iter().map(place).collect();
        mark_filled(&spec, &mut blocks);
        Self {
            spec,
            blocks,
            scalings,
        }
    }

    /// The number of raw columns; the last is the response.
    pub fn ncols(&self) -> usize {
        self.blocks.last().map_or(0, |response| response.start + 1)
    }

    /// The number of random effects.
    pub fn effect_count(&self) -> usize {
        let spec = &self.spec;
        let size = |term: &Term| match term {
            Term::Curve(term) => spec.curves[term.curve].0.map.ncols(),
            Term::Surface(term) => term.surface.map.ncols(),
            Term::Effects { columns, .. } => columns.len(),
        };
        spec.terms
            .iter()
            .map(|term| spec.free_levels(term) * size(term))
            .sum()
    }

    /// The raw column that is one in every row.
    pub fn constant(&self) -> usize {
        self.blocks[self.blocks.len() - 2].start
    }

    pub fn derived(&self) -> Vec<DerivedColumn<'_>> {
        let block = &self.blocks[self.blocks.len() - 2];
        let Content::Features(features) = &block.content else {
            return Vec::new();
        };
        let describe = |(place, feature): (usize, &Vec<Symbol>)| {
            let (own, curve, index) = source(&self.spec, None, feature)?;
            let null = &self.spec.curves[curve].0.null;
            Some(DerivedColumn {
                column: block.start + place,
                start: self.blocks[own].start,
                coefficients: &null.as_slice()[index * null.nrows()..][..null.nrows()],
            })
        };
        features.iter().enumerate().filter_map(describe).collect()
    }

    /// The block of features of `group`, and a product as (place in a level, coefficient) pairs.
    pub fn expand(&self, group: Option<usize>, symbols: &[Symbol]) -> (&Block, Vec<(usize, f64)>) {
        let mut blocks = self.blocks.iter().filter_map(|block| match &block.content {
            Content::Features(features) if block.group == group => Some((block, features)),
            _ => None,
        });
        let (block, features) = blocks.next().expect("every product has a block");
        let pieces = expand(&self.spec, &self.scalings, symbols).into_iter();
        let locate = |(feature, value)| {
            (
                features
                    .iter()
                    .take_while(|&other| *other != feature)
                    .count(),
                value,
            )
        };
        (block, pieces.map(locate).collect())
    }

    pub fn nodes(&self) -> Nodes {
        let mut nodes = Nodes::default();
        for block in &self.blocks {
            match () {
                _ if block.whole => nodes.push(None, block.span()),
                _ if block.is_banded() => nodes.push_bands(block.levels, block.size, block.width),
                _ => nodes.push_blocks(std::iter::repeat_n(block.size, block.levels)),
            }
        }
        nodes.separable = self.is_separable();
        nodes
    }

    /// Whether all that is sparse belongs to the levels of one group, with at most one band each.
    pub fn is_separable(&self) -> bool {
        let mut sparse = self.blocks.iter().filter(|block| !block.whole);
        let (group, bands) = (
            sparse.clone().next().map(|block| block.group),
            sparse.clone().filter(|block| block.is_banded()).count(),
        );
        bands <= 1 && sparse.all(|block| Some(block.group) == group && block.strips.len() == 1)
    }

    /// The level of a raw column, unless its block is whole.
    pub fn level_of(&self, raw: usize) -> Option<usize> {
        let block = &self.blocks[self.blocks.partition_point(|block| block.start <= raw) - 1];
        (!block.whole).then(|| (raw - block.start) / block.size)
    }
}

impl Block {
    pub fn span(&self) -> usize {
        self.levels * self.size
    }

    pub fn is_banded(&self) -> bool {
        !self.whole && self.size > SMALL_BLOCK.max(self.width)
    }
}

/// Marks as whole the blocks that eliminating the larger ones would fill anyway, which spares the
/// search for their pattern. The answer does not depend on this.
fn mark_filled(spec: &Spec, blocks: &mut [Block]) {
    let rows = spec.frame.nrows;
    let argument = |block: &Block| match block.content {
        Content::Basis { curve, .. } => Some(spec.curves[curve].1),
        _ => None,
    };
    let mut order: Vec<usize> = (0..blocks.len()).filter(|&i| !blocks[i].whole).collect();
    order.sort_by_key(|&i| std::cmp::Reverse(blocks[i].span()));
    for (rank, &index) in order.iter().enumerate().skip(1) {
        let block = &blocks[index];
        let fills = |larger: &Block| {
            let alongside = argument(block).is_some()
                && argument(block) == argument(larger)
                && larger.is_banded();
            let nested = block.group.is_some() && block.group == larger.group;
            let reach = if larger.is_banded() {
                larger.width
            } else {
                larger.size
            };
            let met = rows * reach / larger.span() * block.width;
            !nested
                && if alongside {
                    block.span() <= 2 * (larger.levels + 2) * larger.width
                } else {
                    2 * met >= block.span()
                }
        };
        let mut larger = order[..rank].iter().map(|&i| &blocks[i]);
        blocks[index].whole =
            block.span() <= LARGEST_WHOLE && larger.all(|other| other.whole || fills(other));
    }
}

/// For a derived feature: the block that it combines, its curve, and which function it is.
fn source(spec: &Spec, group: Option<usize>, feature: &[Symbol]) -> Option<(usize, usize, usize)> {
    let (None, &[Symbol::Unpenalised { curve, index }]) = (group, feature) else {
        return None;
    };
    let mut terms = spec.terms.iter().filter_map(|term| match term {
        Term::Curve(term) => Some(Some((term.curve, term.group, term.by))),
        Term::Surface(_) => Some(None),
        Term::Effects { .. } => None,
    });
    Some((
        terms.position(|term| term == Some((curve, None, None)))?,
        curve,
        index,
    ))
}

fn expand(spec: &Spec, scalings: &[Scaling], symbols: &[Symbol]) -> Expansion {
    let mut product: Expansion = vec![(Vec::new(), 1.0)];
    for &symbol in symbols {
        let factor: Vec<(Option<Symbol>, f64)> = match symbol {
            Symbol::Variable(variable) => {
                let Scaling { centre, spread } = scalings[variable];
                vec![(None, centre), (Some(symbol), spread)]
            }
            Symbol::Unpenalised { curve, index } => {
                let shape = &spec.curves[curve].0;
                let piece = |lower: usize| {
                    let function = Symbol::Unpenalised {
                        curve,
                        index: lower,
                    };
                    let varies = lower > 0 || !shape.has_constant;
                    (varies.then_some(function), shape.reported[(lower, index)])
                };
                (0..=index).map(piece).collect()
            }
        };
        let times = |(feature, value): &(Vec<Symbol>, f64)| {
            let pieces = factor.iter().map(|(extra, weight)| {
                let mut feature: Vec<Symbol> = feature.iter().chain(extra).copied().collect();
                feature.sort_unstable();
                (feature, value * weight)
            });
            pieces.collect::<Expansion>()
        };
        product = product.iter().flat_map(times).collect();
    }
    product
}
