//! Revoking, agreeing and shrinking while ranks die.

use std::panic::catch_unwind;

use weft_sim::recovery::{Holders, Outcome, Plan, Step, Strike, Victims, run};
use weft_sim::wire::Pace;

fn checked(plan: &Plan) -> Outcome {
    catch_unwind(|| run(plan)).unwrap_or_else(|_| panic!("this failed: {plan:?}"))
}

#[test]
fn the_seeds_pass() {
    let deaths = Vec::from_iter((0..2000).map(|seed| checked(&Plan::of_seed(seed)).deaths));
    assert!(deaths.iter().filter(|&&count| count > 0).count() > 1000, "few seeds kill");
    assert!(deaths.iter().any(|&count| count >= 128), "no seed kills a full host");
}

#[test]
fn a_message_is_not_fetched_for_a_lane_that_is_closed() {
    checked(&Plan::of_seed(10442));
}

#[test]
fn a_seed_replays_exactly() {
    for plan in (0..50).map(Plan::of_seed) {
        assert_eq!(run(&plan), run(&plan), "{plan:?}");
    }
}

/// Runs `plan`, and again with each rank dying at each later moment, down to `more` further deaths.
fn kill_everywhere(plan: &mut Plan, more: usize) {
    let moments = checked(plan).moments;
    let first = plan.strikes.last().map_or(0, |strike| strike.after);
    for after in (first..=moments).filter(|_| more > 0) {
        for rank in 0..plan.jobs.ranks {
            plan.strikes.push(Strike { step: 0, after, victims: Victims::Ranks(rank..rank + 1) });
            kill_everywhere(plan, more - 1);
            plan.strikes.pop();
        }
    }
}

fn small(seed: u64, ranks: usize, steps: &[Step]) -> Plan {
    let pace = [Pace::Random, Pace::Uneven][seed as usize % 2];
    Plan { lateness: 6, ..Plan::new(seed, ranks, pace, steps) }
}

fn kill_one_in_each_call(ranks: usize) {
    let steps = [Step::Revoke(usize::MAX), Step::Agree(2), Step::Shrink, Step::Settle];
    let plan = small(ranks as u64, ranks, &steps);
    kill_everywhere(&mut Plan { first_group: Some(ranks / 2), ..plan.clone() }, 1);
    kill_everywhere(&mut Plan { finalizes: true, ..plan }, 1);
}

#[test]
fn any_rank_may_die_at_any_moment() {
    (2..=5).for_each(kill_one_in_each_call);
}

#[test]
fn any_two_ranks_may_die_at_any_moments() {
    for (seed, step) in
        [(0, Step::Shrink), (1, Step::Shrink), (2, Step::AwaitRevocation(usize::MAX))]
    {
        kill_everywhere(&mut Plan { finalizes: seed > 0, ..small(seed, 4, &[step]) }, 2);
    }
}

#[test]
#[cfg(feature = "long")]
fn more_ranks_may_die_at_any_moments() {
    (6..=9).for_each(kill_one_in_each_call);
    for (ranks, deaths) in [(4, 3), (5, 3), (6, 2), (7, 2), (8, 2)] {
        kill_everywhere(&mut Plan { finalizes: true, ..small(1, ranks, &[Step::Shrink]) }, deaths);
    }
}

/// With the number of doublings in each size.
fn in_lockstep(
    step: Step,
    victims: impl Fn(usize) -> Vec<(usize, Victims)>,
) -> [(usize, Outcome); 3] {
    [4, 7, 10].map(|levels| {
        let strike = |(after, victims)| Strike { step: 0, after, victims };
        let strikes = victims(1 << levels).into_iter().map(strike).collect();
        let plan = Plan {
            strikes,
            finalizes: step == Step::Shrink,
            ..Plan::new(0, 1 << levels, Pace::Lockstep, &[step])
        };
        (levels, checked(&plan))
    })
}

fn most_frames(outcome: &Outcome) -> usize {
    outcome.frames.iter().copied().max().unwrap()
}

#[test]
fn shrinking_takes_two_steps_for_each_doubling() {
    for (levels, outcome) in in_lockstep(Step::Shrink, |_| Vec::new()) {
        assert_eq!((outcome.rounds_to_return, most_frames(&outcome)), (2 * levels, levels));
    }
}

#[test]
fn deaths_in_its_midst_add_few_steps() {
    // An eighth of the ranks, across the two halves of the tree, and then two roots in a row.
    let victims = |ranks: usize| {
        let host = Victims::Ranks(ranks * 7 / 16..ranks * 9 / 16);
        vec![(ranks / 2, host), (ranks, Victims::Root), (0, Victims::Decider)]
    };
    for (levels, outcome) in in_lockstep(Step::Shrink, victims) {
        assert_eq!(outcome.deaths, (1 << levels) / 8 + 2);
        assert!(
            outcome.rounds_to_return <= 2 * levels + 8,
            "{levels}: {}",
            outcome.rounds_to_return
        );
        assert!(most_frames(&outcome) <= 4 * levels, "{levels}: {}", most_frames(&outcome));
    }
}

#[test]
fn a_revocation_takes_few_steps_and_frames_whoever_begins_it() {
    for one_in in [1, usize::MAX] {
        for (levels, outcome) in in_lockstep(Step::AwaitRevocation(one_in), |_| Vec::new()) {
            let Outcome { rounds_to_return, rounds_to_rest, .. } = outcome;
            assert!(rounds_to_return <= levels, "{levels}: {rounds_to_return}");
            assert!(rounds_to_rest <= 3 * levels + 2, "{levels}: {rounds_to_rest}");
            assert!(most_frames(&outcome) <= 3 * levels + 1, "{levels}: {}", most_frames(&outcome));
        }
    }
}

#[test]
fn ranks_that_never_made_the_communicator_are_passed_once() {
    for (levels, outcome) in in_lockstep(Step::RevokeDuplicate(Holders::UpperHalf), |_| Vec::new())
    {
        let frames: usize = outcome.frames.iter().sum();
        assert!(frames <= (2 * levels + 6) << levels, "{levels}: {frames}");
        assert!(outcome.rounds_to_rest <= 6 * levels, "{levels}: {}", outcome.rounds_to_rest);
    }
}

#[test]
fn old_decisions_are_forgotten() {
    for step in [Step::Agree(3), Step::Shrink] {
        let outcome = checked(&Plan::new(0, 6, Pace::Random, &[step; 200]));
        assert!(outcome.most_kept <= 12, "{step:?} keeps {}", outcome.most_kept);
    }
}
