//! The order of turns, and the work that is demanded.

use std::time::Duration;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);
const WORK: Work = Work::from_hashes(100);

/// Ten handshakes at once. Its interval is so long that only the test moves time.
fn scheduler(share: u8) -> Arc<Scheduler> {
    let mut config = GateConfig { share, queue_timeout: 24 * HOUR, ..Default::default() };
    (config.load.low, config.load.high, config.load.interval) = (2, 10, HOUR);
    config.load.min_work = WORK;
    Scheduler::new(Arc::new(config)).unwrap()
}

fn join(scheduler: &Arc<Scheduler>, class: Class, count: usize) -> Vec<Turn> {
    (0..count).map(|_| scheduler.join(Instant::now(), class, WORK)).collect()
}

fn granted(turns: &[Turn]) -> usize {
    turns.iter().filter(|turn| !turn.is_empty()).count()
}

#[test]
fn puzzles_start_at_one_threshold_follow_the_load_and_stop_at_the_other() {
    let (scheduler, start) = (scheduler(20), Instant::now() + HOUR / 2);
    let work_after = |hours| scheduler.load(start + hours * HOUR).work;
    let mut turns = join(&scheduler, Class::Solved, 9);
    assert_eq!(work_after(0), None);
    turns.extend(join(&scheduler, Class::Solved, 1));
    assert_eq!((work_after(0), work_after(1)), (Some(WORK), Some(WORK.doubled())));
    turns.truncate(3);
    assert_eq!(work_after(9), Some(WORK.doubled()));
    turns.truncate(2);
    assert_eq!(work_after(18), None);
}

#[test]
fn a_flood_that_does_not_solve_yields_all_but_its_share_to_solvers_and_raises_no_work() {
    let scheduler = scheduler(20);
    let mut flood = join(&scheduler, Class::Unproven, 100);
    assert_eq!(granted(&flood), 10);
    let solvers = join(&scheduler, Class::Solved, 3);
    for hours in 0..3 {
        assert_eq!(scheduler.offer(Instant::now() + hours * HOUR, 1).unwrap_err(), WORK);
    }
    flood.drain(..10);
    assert_eq!((granted(&solvers), granted(&flood)), (3, 7));
}

#[test]
fn a_stock_of_cheap_solutions_raises_the_work_once_and_then_waits_behind_it() {
    let (scheduler, start) = (scheduler(20), Instant::now() + HOUR / 2);
    let mut flood = join(&scheduler, Class::Solved, 100);
    for hours in 1..9 {
        assert_eq!(scheduler.load(start + hours * HOUR).work, Some(WORK.doubled()));
    }
    let honest = scheduler.join(Instant::now(), Class::Solved, WORK.doubled());
    flood.remove(0);
    assert_eq!(granted(&[honest]), 1);
}

#[test]
fn a_flood_that_solves_leaves_the_others_their_share() {
    let scheduler = scheduler(30);
    let mut flood = join(&scheduler, Class::Solved, 100);
    let stock = join(&scheduler, Class::Unproven, 10);
    flood.drain(..10);
    assert_eq!((granted(&stock), granted(&flood)), (3, 7));
}

#[test]
fn with_no_share_they_are_refused_under_load_only() {
    let scheduler = scheduler(0);
    let _turns: Vec<_> =
        (0..10).map(|_| scheduler.join_unproven(Instant::now(), 1).unwrap()).collect();
    assert_eq!(scheduler.join_unproven(Instant::now(), 1).unwrap_err(), Refusal::PuzzleRequired);
}

#[test]
fn the_listed_do_not_wait_and_the_authenticated_go_first() {
    let scheduler = scheduler(20);
    let mut busy = join(&scheduler, Class::Solved, 10);
    let classes = [Class::Unproven, Class::Solved, Class::Authenticated];
    let waiting = classes.map(|class| join(&scheduler, class, 1));
    assert_eq!(granted(&join(&scheduler, Class::Listed, 3)), 3);
    busy.pop();
    assert_eq!(waiting.each_ref().map(|turns| granted(turns)), [0, 0, 1]);
}

#[test]
fn those_that_give_up_leave_nothing_behind() {
    let scheduler = scheduler(20);
    let busy = join(&scheduler, Class::Solved, 10);
    drop(join(&scheduler, Class::Solved, 5000));
    assert_eq!(scheduler.load(Instant::now()).queued, 1024);
    drop(busy);
    let load = scheduler.load(Instant::now());
    assert_eq!((load.committed, load.queued), (0, 0));
}
