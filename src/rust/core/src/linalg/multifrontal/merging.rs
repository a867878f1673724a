//! Merges fronts into their parents, where the zeros that this stores cost less than moving the
//! separator would. Levels that meet at random leave hundreds of wide fronts of one pivot each.

use super::structure::Supernode;

/// No narrower front is worth looking at.
const WIDE: usize = 128;

/// The order of the nodes and the fronts, after merging.
pub(super) fn merged(
    order: Vec<usize>,
    mut fronts: Vec<Supernode>,
) -> (Vec<usize>, Vec<Supernode>) {
    if fronts.iter().all(|front| front.separator_columns < WIDE) {
        return (order, fronts);
    }
    // From the root down, the front that takes the node at each place.
    let mut owner = vec![0; order.len()];
    for index in (0..fronts.len()).rev() {
        let (front, mut target) = (&fronts[index], index);
        let (places, pivots, alone) = (front.first..front.end, front.pivot_columns, front.work());
        if let Some(&next) = front
            .separator
            .front()
            .filter(|_| front.separator_columns >= WIDE)
        {
            let parent = &mut fronts[owner[next]];
            if parent.work_with(pivots) < parent.work() + alone {
                parent.pivot_columns += pivots;
                target = owner[next];
            }
        }
        owner[places].fill(target);
    }
    let mut places: Vec<usize> = (0..order.len()).collect();
    places.sort_by_key(|&place| owner[place]);
    let mut moved = vec![0; order.len()];
    places
        .iter()
        .enumerate()
        .for_each(|(new, &old)| moved[old] = new);
    let (mut kept, mut first) = (Vec::new(), 0);
    for (index, mut front) in fronts.into_iter().enumerate() {
        if owner[front.first] == index {
            (front.first, front.end) = (first, moved[front.end - 1] + 1);
            front
                .separator
                .iter_mut()
                .for_each(|place| *place = moved[*place]);
            front.separator.make_contiguous().sort_unstable();
            first = front.end;
            kept.push(front);
        }
    }
    (places.into_iter().map(|place| order[place]).collect(), kept)
}
