//! `clld demo`.

use cll_host::demo::{self, Attacks, Observation};

use crate::{Result, list, print, table};

pub(crate) fn run() -> Result {
    print("Alice, Bob and Mallory share a switch, in namespaces of this process.")?;
    let (mut as_expected, mut printed) = (true, Ok(()));
    demo::run(|observation| {
        let text = match observation {
            Observation::Plain(attacks) => {
                as_expected &= attacks.was_read && attacks.was_diverted;
                format!("\nOn the plain LAN\n{}", describe(&attacks))
            }
            Observation::Protected(attacks) => {
                as_expected &= attacks.captured > 0 && !attacks.was_read && !attacks.was_diverted;
                format!("\nWith clld on Alice and Bob\n{}", describe(&attacks))
            }
            Observation::RoundTrips { first, later, .. } => {
                let [first, later] = [first, later].map(|time| time.as_secs_f64() * 1e3);
                format!(
                    "\nSpeed, with both hosts and the switch on this machine\n  \
                     handshake   {first:.2} ms for the first round trip, then {later:.2} ms"
                )
            }
            Observation::Throughput { bytes, time, cipher, .. } => {
                let rate = bytes as f64 * 8e-6 / time.as_secs_f64();
                format!("  throughput  {rate:.0} Mbit/s in one TCP stream, with {cipher}")
            }
            _ => return,
        };
        if printed.is_ok() {
            printed = print(&text);
        }
    })?;
    if !as_expected {
        return Err("the attacks should have succeeded on the plain LAN, and only there".into());
    }
    printed
}

fn describe(attacks: &Attacks) -> String {
    let verdict = |succeeded| if succeeded { "SUCCEEDS" } else { "FAILS" };
    let types: Vec<_> =
        attacks.ethertypes.iter().map(|ethertype| format!("{ethertype:#06x}")).collect();
    let printable = |&byte: &u8| if matches!(byte, b' '..=b'~') { char::from(byte) } else { '.' };
    let sample: String = attacks.sample.iter().take(60).map(printable).collect();
    let next = if attacks.was_diverted { "goes to Mallory" } else { "does not go to Mallory" };
    table(&[
        ("message", format!("Alice sends {:?}, and Bob receives it", attacks.message)),
        ("eavesdropping", verdict(attacks.was_read).to_owned()),
        ("", format!("frames captured: {}, of EtherType {}", attacks.captured, list(&types))),
        ("", format!("Mallory reads: {sample}")),
        ("forged ARP", verdict(attacks.was_diverted).to_owned()),
        (
            "",
            format!(
                "forged replies: {}; Alice takes Bob to be {}",
                attacks.forgeries, attacks.resolves_to
            ),
        ),
        ("", format!("her next message {next}")),
    ])
}
