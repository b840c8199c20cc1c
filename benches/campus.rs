//! A thousand simulated hosts start together behind 1% storm control, each with ten peers.

use std::time::Duration;

use cll_lab::campus;
use cll_proto::Config;

fn main() {
    for version in [2, 1] {
        let mut config = Config::default();
        config.max_protocol = version;
        let outcome = campus::start_together(1000, 10, &config, Duration::from_secs(30));
        println!("version {version}: {outcome:?}");
    }
}
