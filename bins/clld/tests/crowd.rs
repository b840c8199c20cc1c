//! Fifty real daemons on one switch. They have the machine to themselves, in a test of their own.

use std::time::Duration;

use cll_lab::lan::connect_all_pairs;

#[test]
fn fifty_daemons_all_reach_each_other() {
    let run = connect_all_pairs(env!("CARGO_BIN_EXE_clld"), 50, Duration::from_secs(20));
    for status in run.statuses {
        let peers = status["peers"].as_array().unwrap();
        assert_eq!(peers.iter().filter(|peer| peer["state"] == "established").count(), 49);
        assert_eq!(status["flood"]["counts"]["alerts_sent"], 0, "a crowd is no attack");
    }
}
