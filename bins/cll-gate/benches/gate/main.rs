//! The papers' experiments, against nginx on loopback. Name the ones to run, or none for all.
//!
//! It needs `nginx`, `haproxy`, `openssl`, `prlimit` and `setpriv`, and `ulimit -n 16384`.

mod flood;
mod honest;
mod idle;
mod measure;
mod plot;
mod stalled;
mod table3;

use cll_lab::gate::Site;

const GATE: &str = env!("CARGO_BIN_EXE_cll-gate");

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|name| !name.starts_with('-')).collect();
    let all = ["honest", "flood", "solving-flood", "idle", "table3", "stalled"].map(String::from);
    for name in if names.is_empty() { &all[..] } else { &names[..] } {
        println!("\n== {name}");
        match name.as_str() {
            "flood" => flood::of_hellos().await,
            "solving-flood" => flood::of_solvers().await,
            "idle" => idle::run(&Site::start()).await,
            "honest" => honest::run(&Site::start()).await,
            "table3" => table3::run(&Site::start()).await,
            "stalled" => stalled::run(&Site::start()).await,
            _ => println!("there is no such experiment; there are {}", all.join(", ")),
        }
    }
}
