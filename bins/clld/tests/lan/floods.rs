//! One short flood on a real kernel. The benchmark has the timing.

use cll_lab::flood::{Aim, Siege, Style};

use crate::*;

#[test]
fn each_defence_connects_under_a_flood_within_the_budget_and_says_so() {
    for (defence, evidence) in [("counter-flooding", "bursts"), ("puzzles", "puzzles_solved")] {
        let start = std::time::Instant::now();
        let mut siege = Siege::new(CLLD, defence, 1);
        siege.flood(Aim::Responder(ip(2)), Style::Different, 3000);
        siege.responder.daemon.wait_for("under a flood of handshakes");
        wait_until("the initiator overhears it", || {
            siege.initiators[0].status()["flood"]["overheard"] == true
        });
        assert!(siege.cold_handshake(PATIENCE).is_some(), "{defence}");

        assert!(siege.initiators[0].status()["flood"]["counts"][evidence].as_u64() > Some(0));
        let victim = siege.responder.status();
        assert_eq!(victim["flood"]["attacked"], true);
        assert!(
            victim["flood"]["cpu_seconds"].as_f64()
                < Some(0.25 * start.elapsed().as_secs_f64() + 0.05)
        );
    }
}
