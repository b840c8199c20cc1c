//! A thousand simulated hosts start together behind 1% storm control, each with ten peers.

use std::time::Duration;

use cll_lab::campus;
use cll_proto::Config;

fn main() {
    let outcome = campus::start_together(1000, 10, &Config::default(), Duration::from_secs(30));
    println!("{outcome:?}");
}
