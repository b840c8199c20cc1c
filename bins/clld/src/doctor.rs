//! `clld doctor`.

use std::net::IpAddr;

use cll_host::{Finding, Paths, Verdict};

use crate::{Result, print};

pub(crate) fn run(
    paths: &Paths,
    interface: Option<&str>,
    peer: Option<IpAddr>,
    json: bool,
) -> Result {
    let findings = match peer {
        Some(peer) => cll_host::doctor_with_peer(paths, interface, peer),
        None => cll_host::doctor(paths, interface),
    };
    let problems = findings.iter().filter(|finding| finding.verdict == Verdict::Problem).count();
    if json {
        let report = serde_json::json!({ "problems": problems, "findings": findings });
        print(&serde_json::to_string_pretty(&report)?)?;
    } else {
        print(findings.iter().map(describe).collect::<Vec<_>>().join("\n"))?;
    }
    match problems {
        0 => Ok(()),
        1 => Err("found a problem".into()),
        _ => Err(format!("found {problems} problems").into()),
    }
}

fn describe(finding: &Finding) -> String {
    let verdict = match finding.verdict {
        Verdict::Ok => "ok",
        Verdict::Problem => "PROBLEM",
        _ => "note",
    };
    format!("{verdict:7}  {:11}  {}", finding.check, finding.message)
}
