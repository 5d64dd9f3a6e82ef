//! The main kernel's grid, in 64 bits so that one too large can be seen to be.

use tensile_core::Split;

use super::workspace::product;
use crate::{catalogue::Record, request::Task};

#[derive(Clone, Copy, Debug)]
pub(super) struct Grid {
    /// Tiles along m and n.
    pub tiles: [u64; 2],
    /// Work groups along x, y and z.
    pub groups: [u64; 3],
    /// The work groups that x stands for; more than are launched if they are persistent.
    pub span: u64,
    /// Work groups per cluster.
    pub cluster: u32,
    /// The slices of k.
    pub slices: u32,
}

impl Grid {
    #[inline]
    pub fn new(record: &Record, task: &Task<'_>) -> Self {
        let (mapping, [m, n, batch, k]) = (&record.mapping, task.sizes());
        let tiles = [m.div_ceil(mapping.macro_tile[0].into()), n.div_ceil(mapping.macro_tile[1].into())];
        let (slices, units) = (u64::from(mapping.slices), u64::from(task.hardware.cu_count.max(1)));
        let resident = |span: u64| match mapping.persistent {
            0 => span,
            per_unit @ 1.. => units * per_unit as u64,
            _ => units.saturating_mul(((span / units).saturating_mul(5) / 8).max(1)),
        };
        if let Some(extensions) = &record.extensions {
            let [along_m, along_n, along_k] = extensions.cluster.map(u64::from);
            let cluster = extensions.cluster.iter().product();
            let size = u64::from(cluster);
            let unsplit = product([tiles[0].div_ceil(along_m), tiles[1].div_ceil(along_n), batch, size]);
            let turns = k.div_ceil(mapping.depth.into()) / along_k;
            let slices = match extensions.fill {
                0 => mapping.slices,
                per_unit => Split::filling(mapping.slices, units * u64::from(per_unit), unsplit, turns),
            };
            let span = unsplit.saturating_mul(slices.into());
            let all = (resident(span) / size).max(1) * size;
            let groups = [if extensions.stream_k { all } else { span.min(all) }, 1, 1];
            return Self { tiles, groups, span, cluster, slices };
        }
        let plane = product([tiles[0], tiles[1], slices]);
        let (span, groups) = if mapping.stream_k > 0 {
            (plane.saturating_mul(batch), [units, 1, 1])
        } else if mapping.persistent == 0 {
            (tiles[0], [tiles[0], tiles[1].saturating_mul(slices), batch])
        } else {
            let (span, z) =
                if mapping.persistent_along_batch { (plane.saturating_mul(batch), 1) } else { (plane, batch) };
            (span, [span.min(resident(span)), 1, z])
        };
        Self { tiles, groups, span, cluster: 1, slices: mapping.slices }
    }
}

/// The multiplier and shift with which AMD's kernels divide by `divisor`. Bit 31 of the shift says that the
/// multiplier has a 33rd bit.
pub(super) fn magic(divisor: u64) -> [u64; 2] {
    let d = u128::from(divisor as u32);
    if d == 0 {
        return [0; 2];
    }
    let critical = (1 << 32) - 1 - (1 << 32) % d;
    let exact = |&p: &u32| 1u128 << p > critical * (d - 1 - ((1 << p) - 1) % d);
    let p = (32..64).find(exact).unwrap_or(64);
    let multiplier = (1u128 << p).div_ceil(d);
    [(multiplier as u32).into(), u64::from(p - 32) | u64::from(multiplier >> 32 != 0) << 31]
}

#[cfg(test)]
mod tests {
    use super::magic;

    #[test]
    fn magic_numbers_divide_every_dividend() {
        let mut random = fastrand::Rng::with_seed(1);
        let edges = [1, 2, 3, 7, 641, 1 << 31, u64::from(u32::MAX)];
        for divisor in
            edges.into_iter().chain((0..2000).map(|_| fastrand::Rng::with_seed(random.u64(..)).u64(1..1 << 20)))
        {
            let [low, shift] = magic(divisor);
            let multiplier = u128::from(low | (shift >> 31) << 32);
            for dividend in [0, divisor - 1, divisor, u64::from(u32::MAX), u64::from(u32::MAX) / divisor * divisor - 1]
            {
                let quotient = (u128::from(dividend) * multiplier) >> (32 + (shift & 63));
                assert_eq!(quotient, (dividend / divisor).into(), "{dividend} / {divisor}");
            }
        }
    }
}
