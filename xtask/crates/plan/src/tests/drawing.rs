use std::collections::HashSet;

use xtask_model::{Draw, DrawnPoint};

use super::world::World;
use crate::draw::{points, shrink, size_of};

const SHAPES: &str = "m = '1..300', n = '1..64', dtype = ['f32', 'i8']";

fn draw(axes: &str, count: u32) -> Draw {
    let suite = format!("[[test]]\nname = 't'\nrun = 'true'\nrows_from = {{ draw = {{ {axes} }}, count = {count} }}");
    World::new("", &suite).suites.suites[0].tests[0].draw().unwrap().clone()
}

/// The smallest point and the number of trials, from the smallest of `drawn` that fails.
fn shrunk(draw: &Draw, drawn: Vec<DrawnPoint>, fails: fn(&[i64]) -> bool) -> (DrawnPoint, usize) {
    let failed = drawn.into_iter().filter(|point| fails(point));
    let start = failed.min_by(|one, other| size_of(draw, one).total_cmp(&size_of(draw, other))).unwrap();
    let mut tried = HashSet::new();
    let smallest = shrink(draw, start, &mut |point| {
        assert!(draw.axes.iter().zip(point).all(|(axis, value)| (axis.low..=axis.high).contains(value)), "{point:?}");
        assert!(tried.insert(point.clone()), "{point:?} is tried twice");
        Some(fails(point))
    });
    (smallest, tried.len())
}

#[test]
fn rows_follow_from_the_seed_and_favour_edges() {
    let shapes = draw(SHAPES, 1000);
    let drawn = points(&shapes, "t", 1);
    assert_eq!(drawn, points(&shapes, "t", 1));
    assert_ne!(drawn, points(&shapes, "t", 2));
    assert_eq!(drawn[..30], points(&draw(SHAPES, 30), "t", 1));
    assert_eq!(HashSet::<&DrawnPoint>::from_iter(&drawn).len(), 1000);
    // They are a twelfth of the range.
    let is_edge = |m: i64| m == 300 || [m - 1, m, m + 1].iter().any(|near| near.count_ones() == 1);
    assert!(drawn.iter().filter(|point| is_edge(point[0])).count() > 400);
    assert_eq!(HashSet::<DrawnPoint>::from_iter(points(&draw("m = '-2..2', k = [1, 2]", 100), "t", 0)).len(), 10);
    assert_eq!(points(&draw("m = '7..7'", 100), "t", 0), [[7]]);
}

#[test]
fn an_id_is_read_back_only_if_it_is_in_the_ranges_and_spelt_as_drawn() {
    let shapes = draw("m = '-5..300', shape = [[1], [1, 2], 'a]'], k = '0..9'", 200);
    for point in points(&shapes, "t", 0) {
        assert_eq!(shapes.parse(&format!("{}]::name", shapes.row(&point).id.unwrap())), Some(point));
    }
    assert_eq!(shapes.written_row(&[-3, 1, 9]), "{ m = -3, shape = [1, 2], k = 9 }");
    for id in ["m:301,shape:1,k:0]", "m:01,shape:1,k:0]", "m:1,shape:2,k:0]", "m:1,shape:1]", "m:1,shape:1,k:0]x", ""] {
        assert_eq!(shapes.parse(id), None, "{id}");
    }
}

#[test]
fn a_fault_that_needs_39_by_3_shrinks_to_that_within_60_runs_whatever_the_seed() {
    for count in [3, 30, 100] {
        let shapes = draw(SHAPES, count);
        for seed in 0..500 {
            let (smallest, trials) = shrunk(&shapes, points(&shapes, "t", seed), |it| it[0] >= 39 && it[1] >= 3);
            // The first and the last case are each run once more.
            assert!(smallest == [39, 3, 0] && trials + 2 <= 60, "seed {seed}: {smallest:?} in {trials}");
        }
    }
}

#[test]
fn faults_that_come_and_go_along_a_range_shrink_too() {
    let shapes = draw(SHAPES, 300);
    let check = |fails: fn(&[i64]) -> bool, expected: [i64; 3]| {
        for seed in 0..50 {
            let (smallest, trials) = shrunk(&shapes, points(&shapes, "t", seed), fails);
            assert!(smallest == expected && trials + 2 <= 100, "seed {seed}: {smallest:?} in {trials}");
        }
    };
    check(|it| it[0] > 32 && it[0] % 8 == 7 && it[2] == 1, [39, 1, 1]);
    check(|it| it[0] > 32 && it[0] % 32 != 0, [33, 1, 0]);
    check(|it| it[0] >= 39 && it[0] % 3 == 0, [39, 1, 0]);
    check(|it| it[0] >= 16 && it[0].count_ones() == 1, [16, 1, 0]);
    check(|it| it[0] > it[1] && it[1] > 4, [6, 5, 0]);
    assert_eq!(shrunk(&shapes, vec![vec![60, 60, 1]], |it| it[0] == it[1] && it[0] > 8).0, [9, 9, 0]);
}

#[test]
fn numbers_shrink_towards_zero_and_a_vast_range_costs_few_runs() {
    let wide = draw("a = '-1000000000000000000..1000000000000000000', b = '-90..-10'", 30);
    let (smallest, trials) = shrunk(&wide, points(&wide, "t", 0)[..2].to_vec(), |it| it[0] < -200);
    assert!(smallest == [-201, -10] && trials < 60, "{smallest:?} in {trials}");
}
