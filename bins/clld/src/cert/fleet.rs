//! `clld cert invite`, `policy` and `serve`, and `clld join`.

use std::{path::Path, time::Duration};

use cll_ca::{Invitation, Registrar, Roster, Token, file_names::POLICY};
use cll_host::Paths;
use cll_pki::{files, rfc3339};
use cll_support::print;
use serde_json::{Value, json};

use super::{
    cli::{CaFolder, Invite, Serve},
    warn,
};
use crate::{Result, list, log_to_stderr};

pub(super) fn invite(request: Invite) -> Result {
    let mut invitations = match &request.from {
        Some(file) => {
            let roster = Roster::load(file, request.prefix)?;
            warn(roster.warnings());
            roster.into_invitations()?
        }
        None => {
            let mut one = Invitation::default();
            (one.name, one.mac) = (request.name.unwrap_or_default(), request.mac);
            (one.addresses, one.floating) = (request.ip, request.floating);
            (one.is_router, one.is_dhcp_client) = (request.router, request.dhcp);
            vec![one]
        }
    };
    invitations.iter_mut().for_each(|one| one.groups.clone_from(&request.group));
    let mut ca = request.ca.open()?;
    let (tokens, expires) = ca.invite(&invitations, request.expires_in)?;
    warn(ca.warnings());

    let (expires, rows) = (rfc3339(expires), invitations.iter().map(|one| &one.name).zip(&tokens));
    if request.json {
        let as_json = |(name, token): (_, &Token)| json!({"name": name, "token": token.to_string(), "expires": expires});
        let all: Value = rows.map(as_json).collect();
        return print(format_args!("{:#}", if request.from.is_some() { &all } else { &all[0] }));
    }
    for (name, token) in rows {
        print(format!("On {name:?}: clld join --interface NAME --token {token}"))?;
    }
    print(format!("A token is good once, until {expires}. Keep it secret until it is used."))
}

pub(super) fn policy(ca: &CaFolder, file: &Path) -> Result {
    let settings = files::read_text(file)?;
    let lan = cll_host::check_policy(&settings)
        .map_err(|error| format!("{}: {error}", file.display()))?;
    let mut open = ca.open()?;
    let number = open.sign_policy(&lan, &settings)?.number();
    warn(open.warnings());
    print(format!(
        "{} is policy number {number}, for the hosts with lan = {lan:?}. An issuer with this folder \
         passes it on. Otherwise copy it to the issuer's folder, or to any host's and run `clld \
         reload` there.",
        ca.folder.join(POLICY).display()
    ))
}

pub(super) fn serve(request: &Serve) -> Result {
    log_to_stderr();
    let registrar = Registrar::new(request.ca.open()?, request.valid_for, request.grace)?;
    // Each certificate is on the disk before it is sent, so any signal may end the process.
    Ok(cll_host::serve_issuer(&request.folder.paths(), &request.ca.folder, registrar)?)
}

pub(crate) fn join(paths: &Paths, interface: &str, token: &str, patience: Duration) -> Result {
    let token = if token == "-" {
        std::io::stdin().lines().next().transpose()?.unwrap_or_default()
    } else {
        token.to_owned()
    };
    let host = cll_host::join(paths, interface, &token.parse()?, patience)?;
    let groups = if host.groups().is_empty() {
        String::new()
    } else {
        format!(" in {}", list(host.groups()))
    };
    print(format!(
        "Joined as {:?}{groups}. The certificate lasts until {}, and clld renews it. Next: `clld \
         setup --interface {interface}`, or `clld run`.",
        host.name(),
        rfc3339(host.not_after())
    ))
}
