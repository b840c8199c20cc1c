//! Rules that name the raw interface no longer see the host's traffic, which passes the TAP.

use cll_linux::{Firewall, Link};

use crate::findings::{Finding, Kind};

/// Further rules are only counted.
const MAX_NAMED: usize = 32;

/// A finding for each firewall or routing rule that selects `link`, and has no copy for `tap`.
pub(crate) fn stale_rules(firewall: &mut Firewall, link: &Link, tap: &Link) -> Vec<Finding> {
    let rules = match firewall.stale_rules(link, tap) {
        Ok(rules) => rules,
        Err(error) => return vec![Kind::FirewallUnreadable.note(error)],
    };
    let (old, new) = (&link.name, &tap.name);
    let named = rules.iter().take(MAX_NAMED).map(|rule| {
        format!(
            "{rule} names {old}, so this firewall or routing rule does not apply to traffic on \
             {new}; write it for {new} too"
        )
    });
    let more = rules.len().checked_sub(MAX_NAMED).filter(|&more| more > 0);
    let counted = more.map(|more| format!("{more} more firewall rules name {old} and not {new}"));
    named.chain(counted).map(|message| Kind::StaleRule.problem(message)).collect()
}
